package cli

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	"github.com/drover/drover/cmd/drover/internal/cli/base"
	"github.com/drover/drover/cmd/drover/internal/present"
	"github.com/drover/drover/node/jobspec/streamjob"
)

func allCommands() *cobra.Command {
	root := commandTree(new(base.Session))
	root.InitDefaultHelpCmd()
	return root
}

// invocations returns the arguments of each drover in a shell script. Every
// variable is 7.
func invocations(t *testing.T, script string) (all [][]string) {
	t.Helper()
	file, err := syntax.NewParser().Parse(strings.NewReader(script), "")
	if err != nil {
		t.Fatal(err)
	}
	for node := range syntax.Preorder(file) {
		call, ok := node.(*syntax.CallExpr)
		if !ok || len(call.Args) == 0 || call.Args[0].Lit() != "drover" {
			continue
		}
		all = append(all, present.Each(call.Args[1:], func(word *syntax.Word) string {
			arg, err := expand.Literal(&expand.Config{Env: expand.FuncEnviron(func(string) string { return "7" })}, word)
			if err != nil { // a command substitution
				return "7"
			}
			return arg
		}))
	}
	return all
}

func TestEveryHelpHasAnExampleThatParses(t *testing.T) {
	eachCommand(allCommands(), func(cmd *cobra.Command) {
		shown := false
		for _, args := range invocations(t, cmd.Example) {
			used, rest, err := allCommands().Find(args)
			if err == nil && used.Name() == "streaming" {
				if rest, err = base.TakeFlags(used.Flags(), rest); err == nil {
					_, err = streamjob.Parse(rest)
				}
			} else if err == nil {
				err = errors.Join(used.ParseFlags(rest), used.ValidateArgs(used.Flags().Args()))
			}
			if err != nil || used.HasSubCommands() {
				t.Errorf("the example drover %q does not parse: %v", args, err)
				continue
			}
			shown = shown || strings.HasPrefix(used.CommandPath(), cmd.CommandPath())
		}
		if !shown || !strings.Contains(cmd.UsageString(), cmd.Example) {
			t.Errorf("the help of `%s` has no example of it", cmd.CommandPath())
		}
	})
}

func TestEveryDaemonFlagHasItsVariable(t *testing.T) {
	values := map[string]string{"bool": "true", "DURATION": "7s", "SIZE": "17MiB", "LEVEL": "trace", "N": "7", "string": "x", "LIST": "x,y"}
	for _, name := range []string{"jobtracker", "tasktracker", "dev"} {
		cmd, _, err := allCommands().Find([]string{name})
		if err != nil {
			t.Fatal(err)
		}
		want, got := map[string]string{}, map[string]string{}
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			want[flag.Name] = values[flag.Value.Type()]
			t.Setenv("DROVER_"+strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_")), want[flag.Name])
		})
		want["data"] = "the flag wins"
		if err := errors.Join(cmd.ParseFlags([]string{"--data", want["data"]}), cmd.PreRunE(cmd, nil)); err != nil {
			t.Fatal(err)
		}
		cmd.Flags().VisitAll(func(flag *pflag.Flag) { got[flag.Name] = flag.Value.String() })
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestInterruptGetsPastABlockedRead(t *testing.T) {
	stdin, typist, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer stdin.Close()
	defer typist.Close()
	ctx, interrupt := context.WithCancel(t.Context())
	interrupt()
	args := []string{"run", "--local", "--each-line", "-", "echo"}
	if code := Run(ctx, base.Process{Args: args, Stdin: stdin, Stdout: os.Stdout, Stderr: os.Stderr}); code != base.ExitInterrupted {
		t.Errorf("exit code %d", code)
	}
}
