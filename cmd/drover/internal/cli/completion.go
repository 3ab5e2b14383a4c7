package cli

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/drover/drover/cmd/drover/internal/cli/base"
	"github.com/drover/drover/cmd/drover/internal/present"
	"github.com/drover/drover/cmd/drover/internal/screen"
)

type completionCommand struct{ cmd *cobra.Command }

func (c *completionCommand) Define() *cobra.Command {
	c.cmd = &cobra.Command{
		Use:   "completion bash|zsh|fish",
		Short: "Print a tab-completion script for your shell",
		Long: `Print a script that has your shell complete commands and flags, and the cluster's own
jobs, tasks, schedules, trackers, hosts, jobtrackers, users and settings. Bash needs its
bash-completion package, and zsh needs compinit.`,
		Example: `  # In ~/.bashrc:
  source <(drover completion bash)

  # In ~/.zshrc:
  source <(drover completion zsh)

  drover completion fish > ~/.config/fish/completions/drover.fish`,
	}
	return c.cmd
}

func (c *completionCommand) Run(_ context.Context, s *base.Session, args []string) error {
	switch root, out := c.cmd.Root(), s.Screen.Stdout(); strings.ToLower(args[0]) {
	case "bash":
		return root.GenBashCompletionV2(out, true)
	case "zsh":
		return root.GenZshCompletion(out)
	case "fish":
		return root.GenFishCompletion(out, true)
	default:
		return fmt.Errorf("there is no completion for the shell %q; give bash, zsh or fish", args[0])
	}
}

// addCompletions sets up the completion of a command's operands and flags. It chooses by the
// placeholders in the help, such as JOB or FILE, so that help and completion always agree.
func addCompletions(cmd *cobra.Command) {
	if cmd.HasSubCommands() {
		return
	}
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if placeholder, _ := pflag.UnquoteUsage(flag); placeholder != "" {
			_ = cmd.RegisterFlagCompletionFunc(flag.Name, completerOf(cmd, placeholder)) // it fails only for an unknown flag, or a second function
		}
	})
	cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		names := base.Operands(cmd, len(args)+1)
		if len(names) <= len(args) {
			return cobra.NoFileCompletions(cmd, args, typed)
		}
		return completerOf(cmd, strings.Trim(names[len(args)], "[]."))(cmd, args, typed)
	}
}

func completerOf(cmd *cobra.Command, placeholder string) cobra.CompletionFunc {
	switch placeholder {
	case "FILE", "PATH", "COMMAND", "ARG":
		return cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault)
	case "DIR":
		return cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs)
	}
	source := sourceOf(cmd, placeholder)
	if source == nil {
		return cobra.NoFileCompletions
	}
	return func(cmd *cobra.Command, args []string, typed string) (matches []cobra.Completion, _ cobra.ShellCompDirective) {
		for _, c := range source(request{cmd: cmd, args: args, typed: typed}) {
			if strings.HasPrefix(c.word, typed) && plainWord().MatchString(c.word) {
				matches = append(matches, strings.TrimSuffix(cobra.CompletionWithDesc(c.word, screen.Escape(present.Shorten(c.about, 60))), "\t"))
			}
		}
		return slices.Compact(matches), cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
	}
}

// completeTopics completes the names of commands, for help.
func completeTopics(cmd *cobra.Command, args []string, typed string) (matches []cobra.Completion, _ cobra.ShellCompDirective) {
	if parent, rest, err := cmd.Root().Find(args); err == nil && len(rest) == 0 {
		for _, topic := range parent.Commands() {
			if topic.IsAvailableCommand() && strings.HasPrefix(topic.Name(), typed) {
				matches = append(matches, cobra.CompletionWithDesc(topic.Name(), topic.Short))
			}
		}
	}
	return matches, cobra.ShellCompDirectiveNoFileComp
}

// plainWord matches words that have no special meaning to any shell. Names come from other
// users, so we offer only those that match.
var plainWord = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[\pL\pN_.,:/@+-]+$`) })
