package base

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/drover/drover/fsm/model"
)

// Operands returns the names of the operands in cmd's usage line, for a command line that
// has n of them. A name in brackets is optional, and a last one that ends in dots is
// repeated as often as needed.
func Operands(cmd *cobra.Command, n int) (names []string) {
	for words := strings.Fields(cmd.Use)[1:]; len(words) > 0; words = words[1:] {
		if word := words[0]; strings.HasPrefix(word, "--") && word != "--" {
			words = words[1:] // a flag, and its value
		} else if word != "--" && word != "[flags]" {
			names = append(names, word)
		}
	}
	for len(names) > 0 && len(names) < n && strings.Contains(names[len(names)-1], "...") {
		names = append(names, names[len(names)-1])
	}
	return names
}

// CheckOperands checks a command's arguments against its usage line. It is the check of
// every command that sets no Args of its own.
func CheckOperands(cmd *cobra.Command, args []string) error {
	names := Operands(cmd, len(args))
	if len(args) > len(names) {
		return UsageError(cmd, "unexpected argument %q", args[len(names)])
	}
	for i, name := range names {
		if i == len(args) && strings.HasPrefix(name, "[") {
			break
		}
		if i == len(args) || args[i] == "" {
			return UsageError(cmd, "%s is missing", strings.Trim(name, "[]."))
		}
		if name == "JOB" {
			if _, err := model.ParseJobID(args[i]); err != nil {
				return err
			}
		}
	}
	return nil
}

// FromEnvironment gives each flag that was left out the value of its variable:
// DROVER_LOG_LEVEL for --log-level.
func FromEnvironment(cmd *cobra.Command, _ []string) error {
	var errs []error
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		variable := "DROVER_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		value := os.Getenv(variable)
		if flag.Changed || value == "" || flag.Name == "help" {
			return
		}
		if err := flag.Value.Set(value); err != nil {
			errs = append(errs, fmt.Errorf("invalid value %q in %s: %w", value, variable, err))
		}
	})
	return errors.Join(errs...)
}

// DashedOperands is the annotation of a command whose last operand may begin with a dash.
const DashedOperands = "dashed operands"

// ProtectOperand keeps cobra from taking an operand for a flag, as in `set retire.after -5s`.
// If the command has the annotation DashedOperands, it moves such an operand behind a "--".
func ProtectOperand(root *cobra.Command, args []string) []string {
	cmd, _, _ := root.Find(args) // cobra reports any error when it runs the command
	if _, ok := cmd.Annotations[DashedOperands]; !ok || slices.Contains(args, "--") {
		return args
	}
	for i := 0; i < len(args); i++ {
		if name, long := strings.CutPrefix(args[i], "--"); long {
			if cmd.Flags().Lookup(name) != nil {
				i++ // its value
			}
		} else if strings.HasPrefix(args[i], "-") && args[i] != "-h" {
			return slices.Concat(args[:i], args[i+1:], []string{"--", args[i]})
		}
	}
	return args
}

// TakeFlags is for a command line that mixes Drover's flags with Hadoop's options. It sets the
// flags that it finds, and returns the other arguments.
func TakeFlags(flags *pflag.FlagSet, args []string) (rest []string, _ error) {
	for i := 0; i < len(args); i++ {
		text, long := strings.CutPrefix(args[i], "--")
		name, value, joined := strings.Cut(text, "=")
		flag := flags.Lookup(name)
		switch {
		case !long || flag == nil || name == "help":
			rest = append(rest, args[i])
			continue
		case joined:
		case flag.NoOptDefVal != "":
			value = flag.NoOptDefVal
		case i+1 == len(args):
			return nil, fmt.Errorf("--%s lacks its value: give one after it", name)
		default:
			i++
			value = args[i]
		}
		if err := flags.Set(name, value); err != nil {
			return nil, err
		}
	}
	return rest, nil
}
