package hadoop

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/drover/drover/cmd/drover/internal/screen"
	"github.com/drover/drover/node/client"
)

// An option is one thing that `hadoop job` or `hadoop mradmin` does.
type option struct {
	// usage is its name and its operands, of which those in brackets are optional.
	usage string
	run   func(t *tool, ctx context.Context, args []string) error
	// instead says why an option with no run is refused, and what to do.
	instead string
}

// A tool is one run of `hadoop job` or `hadoop mradmin`: a client, and the screen to print on.
type tool struct {
	*client.Client
	out *screen.Screen
}

func (t *tool) printf(format string, args ...any) { fmt.Fprintf(t.out, format+"\n", args...) }

func (f *Front) tool(ctx context.Context, command string, options []option, args []string) int {
	args, dial, err := f.Connect(args)
	if err != nil {
		return f.fail(exitTool, err)
	}
	if len(args) == 0 {
		return f.fail(exitTool, fmt.Errorf("give one of these:%s", listOptions(command, options)))
	}
	name, args := args[0], args[1:]
	if slices.Contains([]string{"-help", "--help", "-h"}, name) {
		return f.print("Usage:" + listOptions(command, options))
	}
	i := slices.IndexFunc(options, func(o option) bool { return strings.Fields(o.usage)[0] == name })
	if i < 0 {
		return f.fail(exitTool, fmt.Errorf("unknown option %.100q; give one of these:%s", name, listOptions(command, options)))
	}
	o := options[i]
	if o.run == nil {
		return f.fail(exitTool, fmt.Errorf("`hadoop %s %s` is not supported: %s", command, name, o.instead))
	}
	if !o.accepts(args) {
		return f.fail(exitTool, fmt.Errorf("usage: hadoop %s %s", command, o.usage))
	}

	cluster, err := dial(ctx)
	if err != nil {
		return f.fail(exitTool, err)
	}
	defer cluster.Close()
	return f.fail(exitTool, cmp.Or(o.run(&tool{cluster, f.Screen}, ctx, args), f.Screen.Flush()))
}

// accepts checks args against the option's usage. There an operand in lower case, such as
// map|reduce, lists the only values that are allowed.
func (o option) accepts(args []string) bool {
	operands := strings.Fields(o.usage)[1:]
	if len(args) > len(operands) || len(args) < len(operands)-strings.Count(o.usage, "[") {
		return false
	}
	for i, arg := range args {
		choices := strings.Trim(operands[i], "[]")
		if choices == strings.ToLower(choices) && !slices.Contains(strings.Split(choices, "|"), strings.ToLower(arg)) {
			return false
		}
	}
	return true
}

func listOptions(command string, options []option) string {
	var list strings.Builder
	for _, o := range options {
		if o.run != nil {
			fmt.Fprintf(&list, "\n  hadoop %s %s", command, o.usage)
		}
	}
	return list.String()
}
