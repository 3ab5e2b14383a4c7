package clustercmd

import (
	"context"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/drover/drover/cluster/identity"
	"github.com/drover/drover/cmd/drover/internal/cli/base"
	"github.com/drover/drover/cmd/drover/internal/present"
)

// Init is `drover init`.
type Init struct{ renew bool }

// Define implements [base.Command].
func (i *Init) Define() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "init DIR",
		Short: "Make the keys of a new cluster, or renew them",
		Long: `Make the keys of a new cluster in DIR: jobtracker.key, tasktracker.key, admin.key,
and the certificate of their authority as ca.pem. Nothing is overwritten. Keep DIR
safe: these keys cannot be revoked, and a backup cannot be restored without them.

--renew replaces those files with fresh ones from the same authority, even if they have
expired. Old and new keys work together, so the daemons can restart one at a time.`,
		Example: "  drover init keys\n  drover init keys --renew",
	}
	cmd.Flags().BoolVar(&i.renew, "renew", false, "replace the keys in DIR with fresh ones for the same cluster")
	return cmd
}

// Run implements [base.Command].
func (i *Init) Run(_ context.Context, s *base.Session, args []string) error {
	dir := args[0]
	write, next := identity.Init, `wrote a new cluster's keys; keep them secret. Next:
  on three machines:  drover jobtracker --data DIR --join A:7420,B:7420,C:7420 --key %s
  on every worker:    drover tasktracker --data DIR --join A:7420,B:7420,C:7420 --key %s
  for yourself:       drover login A:7420,B:7420,C:7420 %s`
	if i.renew {
		write, next = identity.Renew, `renewed the keys; the old ones work until they expire. Next:
  on each jobtracker in turn:  install %s, restart it, and run drover cluster wait
  on every worker:             install %s, and restart it
  for yourself:                drover login A:7420,B:7420,C:7420 %s`
	}
	if err := write(dir); err != nil {
		return err
	}
	key := func(role identity.Role) string { return present.ShellWord(filepath.Join(dir, role.File())) }
	s.Screen.Say(next, key(identity.Jobtracker), key(identity.Tasktracker), key(identity.Admin))
	return nil
}
