package flagvalue

import (
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"google.golang.org/protobuf/proto"

	"github.com/drover/drover/fsm/model"
)

func TestControlFlagsHoldOnlyWhatWasGiven(t *testing.T) {
	parse := func(line string) (*model.Controls, error) {
		var controls Controls
		flags := pflag.NewFlagSet("", pflag.ContinueOnError)
		controls.Bind(flags)
		err := flags.Parse(strings.Fields(line))
		return controls.Change(), err
	}
	for line, want := range map[string]*model.Controls{
		"":                                 nil,
		"--priority Very-High":             {Priority: new(model.Priority_VERY_HIGH)},
		"--priority very_low":              {Priority: new(model.Priority_VERY_LOW)},
		"--priority NORMAL":                {Priority: new(model.Priority_NORMAL)},
		"--max-running 3 --max-fails None": {MaxRunning: new(uint32(3)), MaxFails: new(uint32(0))},
		"--time-limit 1m --memory 0":       {TimeLimitMs: new(int64(60_000)), MemoryBytes: new(uint64(0))},
		"--cpus 2 --gpus 1 --memory 2GiB":  {Cpus: new(uint32(2)), Gpus: new(uint32(1)), MemoryBytes: new(uint64(2 << 30))},
	} {
		if got, err := parse(line); err != nil || !proto.Equal(got, want) {
			t.Errorf("%s: got %v, want %v: %v", line, got, want, err)
		}
	}
	for _, line := range []string{"--priority 0", "--max-running -1", "--time-limit 60", "--time-limit 1us", "--memory 4096", "--gpus 257", "--cpus="} {
		if got, err := parse(line); err == nil {
			t.Errorf("%s: got %v, want an error", line, got)
		}
	}
}

func TestFlagValues(t *testing.T) {
	const refused = ""
	for _, tc := range []struct {
		value      pflag.Value
		text, want string
	}{
		{new(Duration), "1m30s", "1m30s"},
		{new(Duration), "30", refused},
		{new(Duration), "0", refused},
		{new(Duration), "-1s", refused},
		{new(Size), "32MiB", "32MiB"},
		{new(Size), "64 kib", "64KiB"},
		{new(Size), "1024", refused},
		{new(Size), "1,5MiB", refused},
		{new(Size), "0B", refused},
		{new(Size), "9EiB", refused},
		{&Count{Max: 10}, "010", "10"},
		{&Count{Max: 10}, "11", refused},
		{&Count{Min: 1, Max: 10}, "0", refused},
		{new(List), "a:1, b:2,\r\n", "a:1,b:2"},
		{new(List), " , ", refused},
		{new(NonEmpty), "", refused},
		{&Choice{Among: "rerun|fail"}, "FAIL", "fail"},
		{&Choice{Among: "rerun|fail"}, "retry", refused},
		{new(LogLevel), "Debug", "debug"},
		{new(LogLevel), "loud", refused},
	} {
		err := tc.value.Set(tc.text)
		if got := tc.value.String(); (err != nil) != (tc.want == refused) || err == nil && got != tc.want {
			t.Errorf("%T.Set(%q) = %v, giving %q; want %q", tc.value, tc.text, err, got, tc.want)
		}
	}
}
