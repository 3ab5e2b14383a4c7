package usercmd

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/drover/drover/cmd/drover/internal/cli/base"
	"github.com/drover/drover/cmd/drover/internal/cli/flagvalue"
	"github.com/drover/drover/cmd/drover/internal/present"
)

const accountHelp = `With a Unix account, a user's tasks run as that account, with its groups and its home. It
must exist on the trackers, and be no system account or other user's. Without one, their
tasks run under a private uid, which can use only files that are open to all.`

type userUpdate struct{ account flagvalue.NonEmpty }

func (u *userUpdate) Define() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "update NAME",
		Short:   "Change the Unix account of a user's tasks",
		Long:    "Change who a user's tasks run as, from their next attempt on. NAME may be admin.\n\n" + accountHelp,
		Example: "  drover user update ann --account ann\n  drover user update ann --account none",
	}
	cmd.Flags().Var(&u.account, "account", "the Unix account's `NAME`, or none")
	return cmd
}

func (u *userUpdate) Run(ctx context.Context, c *base.Connection, args []string) error {
	if u.account == "" {
		return errors.New("nothing to change; give --account NAME, or --account none")
	}
	account := accountName(u.account)
	uid, err := c.SetAccount(ctx, args[0], account)
	if err == nil {
		c.Screen.Say("from now on the tasks of %s run as %s, on the trackers that accept it; `drover job why` names any that do not", args[0], cmp.Or(present.RunsAs(account, uid), "a private uid"))
	}
	return err
}

// accountName returns the value of --account, or "" for none.
func accountName(flag flagvalue.NonEmpty) string {
	return present.When(!strings.EqualFold(string(flag), "none"), string(flag))
}
