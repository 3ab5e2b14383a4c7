package executor

import (
	"slices"
	"testing"
	"time"

	"github.com/drover/drover/fsm/model"
)

func bash(text string) *model.JobSpec { return commandJob("bash", "-c", text) }

func TestHelpersAreWaitedForAndStraysAreEnded(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		script string
		ended  []string
	}{
		"a slow filter of stdout":            {script: `exec > >(sleep 1; cat); echo whole`},
		"a pipeline in a substitution":       {script: `echo whole > >(sort | (sleep 1; cat))`},
		"a helper that has closed its input": {script: `echo whole > >(read -r line; sleep 0.4; exec <&-; sleep 1; echo "$line")`},
		"a named pipe":                       {script: `mkfifo p; (sleep 1; cat) <p & echo whole >p`},
		"a stray that holds the pipe open":   {script: `exec > >(sort); sleep 300 & echo whole`, ended: []string{"sleep"}},
		"a stray beside a log":               {script: `exec > >(tee "$DROVER_OUT/log"); sleep 300 & echo whole`, ended: []string{"sleep"}},
		"a stray that reads its own child":   {script: `(: "$(exec sleep 300)") & echo whole`, ended: []string{"bash", "sleep"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			result := newRig(t, Config{}).run(bash(c.script)).ends(model.Result_SUCCEEDED)
			if string(result.Stdout) != "whole\n" || !slices.Equal(result.Leftovers, c.ended) {
				t.Errorf("got %v", result)
			}
		})
	}
}

func TestEndingAWriterOfResultsFailsTheAttempt(t *testing.T) {
	t.Parallel()
	for _, script := range []string{`sleep 300 >"$DROVER_OUT/f" &`, `sleep 300 | cat | gzip >"$DROVER_OUT/f" &`} {
		newRig(t, Config{}).run(bash(script)).ends(model.Result_FAILED, `"sleep" was still writing its results`)
	}
}

func TestHelperIsNamedWhileItIsAwaitedAndFailsTheAttemptIfItIsIdle(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{IdleLimit: 2 * time.Second})
	a := r.run(bash(`echo > >(exec sleep 300)`))
	eventually(t, "the wait is reported", func() bool { return r.Progress(a.id).GetWaitsFor() == `"sleep", which its command left reading a pipe` })
	a.ends(model.Result_FAILED, `"sleep"`, "did nothing for 2s")
}
