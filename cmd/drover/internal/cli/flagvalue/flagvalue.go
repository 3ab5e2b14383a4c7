// Package flagvalue holds the types of the flags that commands share. Each refuses a value
// that could be misread, such as a duration without a unit, and says what to give instead.
package flagvalue

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/hashicorp/go-hclog"

	"github.com/drover/drover/cmd/drover/internal/present"
	"github.com/drover/drover/fsm/model"
)

// A Duration is a flag for a positive duration, which needs a unit.
type Duration time.Duration

// Set implements pflag.Value.
func (d *Duration) Set(text string) error {
	parsed, err := parseDuration(text)
	if err != nil || parsed <= 0 {
		return errors.New("give a positive duration with a unit, such as 500ms, 30s, 2h or 3d")
	}
	*d = Duration(parsed)
	return nil
}

func (d *Duration) String() string {
	if *d == 0 {
		return "0" // so that help shows no default
	}
	return time.Duration(*d).String()
}

// Type implements pflag.Value.
func (*Duration) Type() string { return "DURATION" }

// parseDuration is model.ParseDuration, but refuses a unit of M, which could mean months.
func parseDuration(text string) (time.Duration, error) {
	if strings.Contains(strings.ReplaceAll(text, "MS", "ms"), "M") {
		return 0, errors.New("the unit M could mean minutes or months")
	}
	return model.ParseDuration(text)
}

// A Size is a flag for a number of bytes, which needs a unit.
type Size int64

// Set implements pflag.Value.
func (s *Size) Set(text string) error {
	bytes, err := humanize.ParseBytes(text)
	// A comma could be a decimal point or a thousands separator, so we refuse it.
	if err != nil || bytes == 0 || bytes > math.MaxInt64 || !strings.ContainsFunc(text, unicode.IsLetter) || strings.Contains(text, ",") {
		return errors.New("give a positive size with a unit, such as 512KiB or 32MiB")
	}
	*s = Size(bytes)
	return nil
}

func (s *Size) String() string { return cmp.Or(present.Memory(uint64(*s)), "0") }

// Type implements pflag.Value.
func (*Size) Type() string { return "SIZE" }

// A Count is a flag for a decimal number within bounds.
type Count struct{ Value, Min, Max int }

// Set implements pflag.Value.
func (c *Count) Set(text string) error {
	value, err := strconv.Atoi(text)
	if err != nil || value < c.Min || value > c.Max {
		return fmt.Errorf("give a whole number from %d to %d", c.Min, c.Max)
	}
	c.Value = value
	return nil
}

func (c *Count) String() string { return strconv.Itoa(c.Value) }

// Type implements pflag.Value.
func (*Count) Type() string { return "N" }

// A List is a flag of values between commas. Giving it again adds to it.
type List []string

// Set implements pflag.Value.
func (l *List) Set(text string) error {
	values := strings.FieldsFunc(text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
	if len(values) == 0 {
		return errors.New("give one or more values, with commas between them")
	}
	*l = append(*l, values...)
	return nil
}

func (l *List) String() string { return strings.Join(*l, ",") }

// Type implements pflag.Value.
func (*List) Type() string { return "LIST" }

// A StateList is a list of jobs' or tasks' states.
type StateList []model.State

// StateNames lists the states, for help and for errors.
const StateNames = "pending, running, succeeded, failed or killed"

// Set implements pflag.Value.
func (s *StateList) Set(text string) error {
	var names List
	if err := names.Set(text); err != nil {
		return err
	}
	for _, name := range names {
		state, ok := model.State_value[strings.ToUpper(name)]
		if !ok {
			return fmt.Errorf("%q is not a state; give %s", name, StateNames)
		}
		*s = append(*s, model.State(state))
	}
	return nil
}

func (s *StateList) String() string {
	return strings.Join(present.Each(*s, func(state model.State) string { return present.Lower(state) }), ",")
}

// Type implements pflag.Value.
func (*StateList) Type() string { return "STATES" }

// A NonEmpty is a string flag that refuses an empty value, so it is empty only if it was left
// out. An empty value most often comes from an unset shell variable, and must not be taken for
// the default.
type NonEmpty string

// Set implements pflag.Value.
func (n *NonEmpty) Set(text string) error {
	if text == "" {
		return errors.New("give a value, or leave the flag out")
	}
	*n = NonEmpty(text)
	return nil
}

func (n *NonEmpty) String() string { return string(*n) }

// Type implements pflag.Value.
func (*NonEmpty) Type() string { return "string" }

// A Choice is a flag that takes one of a few words, in any letter case.
type Choice struct {
	Value string
	// Among lists the words as the help shows them, such as "csv|json|table".
	Among string
}

// Set implements pflag.Value.
func (c *Choice) Set(text string) error {
	words := strings.Split(c.Among, "|")
	if text = strings.ToLower(text); !slices.Contains(words, text) {
		return errors.New("give " + english.WordSeries(words, "or"))
	}
	c.Value = text
	return nil
}

func (c *Choice) String() string { return c.Value }

// Type implements pflag.Value.
func (c *Choice) Type() string { return c.Among }

// A LabelList is a flag for one KEY=VALUE. Giving it again adds to it.
type LabelList []string

// Set implements pflag.Value.
func (l *LabelList) Set(text string) error {
	if err := model.CheckLabel(text); err != nil {
		return err
	}
	*l = append(*l, text)
	return nil
}

func (l *LabelList) String() string { return (*List)(l).String() }

// Type implements pflag.Value.
func (*LabelList) Type() string { return "KEY=VALUE" }

// A JobIDList is a list of jobs' ids or numbers.
type JobIDList []model.JobID

// Set implements pflag.Value.
func (j *JobIDList) Set(text string) error {
	var names List
	if err := names.Set(text); err != nil {
		return err
	}
	for _, name := range names {
		id, err := model.ParseJobID(name)
		if err != nil {
			return err
		}
		*j = append(*j, id)
	}
	return nil
}

func (j *JobIDList) String() string {
	return present.Join(",", present.Each(*j, model.JobID.String)...)
}

// Type implements pflag.Value.
func (*JobIDList) Type() string { return "JOB" }

// A LogLevel is a flag for how much to log.
type LogLevel hclog.Level

// Set implements pflag.Value.
func (l *LogLevel) Set(text string) error {
	level := hclog.LevelFromString(text)
	if level == hclog.NoLevel {
		return errors.New("give trace, debug, info, warn, error or off")
	}
	*l = LogLevel(level)
	return nil
}

func (l *LogLevel) String() string { return hclog.Level(*l).String() }

// Type implements pflag.Value.
func (*LogLevel) Type() string { return "LEVEL" }
