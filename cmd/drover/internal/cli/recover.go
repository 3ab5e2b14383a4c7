package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/drover/drover/node"
)

type clusterRecover struct{ data word }

func (r *clusterRecover) define() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "recover --data DIR",
		Short: "Make a cluster of one from a survivor, after the quorum is lost for good",
		Long: `Make a cluster of one from the data of a stopped jobtracker. This is for when most
jobtrackers are gone for good, and it cannot be undone. If they can be brought back,
do that instead, and nothing is lost.

Stop every jobtracker that is left, and run this on one of them, as the owner of its
--data. It needs no key and no network. To choose among survivors, run it on a copy of
each one's data, and take the one with the highest log entry.

What is lost is whatever had not reached this jobtracker: nothing if it led or was
caught up, and otherwise the latest submits, results, kills and changes to settings
and users, even those that were confirmed. Tasks whose results are lost run again.
A change that had reached it but was never confirmed takes effect.

Started again, it leads alone, in safe mode. It refuses its old peers until their
--data is emptied. It may have missed a revocation, so until you leave safe mode it
accepts only the keys from "drover init": have admin.key at hand.

Its data is written in this release's format, so an older release cannot open it.`,
		Example: "  drover cluster recover --data /var/lib/drover/jobtracker",
		PreRunE: fromEnvironment,
	}
	cmd.Flags().Var(&r.data, "data", "the stopped jobtracker's `DIR` (else DROVER_DATA)")
	return cmd
}

func (r *clusterRecover) run(_ context.Context, s *session, _ []string) error {
	if r.data == "" {
		return errors.New("--data is missing; give it, or DROVER_DATA, the folder of the stopped jobtracker that survives")
	}
	recovered, err := node.Recover(string(r.data))
	if err != nil {
		return err
	}
	s.screen.Say(`%s is now a cluster of one, with %s in memory, %d of them unfinished, as of log entry %d
  whatever had not reached it is lost, and tasks whose results are lost will run again
  users' keys are refused until you leave safe mode, so give --key admin.key below. Next:
  1. start %[1]s as before; it leads, in safe mode
  2. empty the --data of every other jobtracker, and start it with %[1]s in its --join
  3. drover job list; drover user list     make any lost kill, submit or revoke again
  4. drover cluster safemode leave`, recovered.Name, plural(recovered.Jobs, "job"), recovered.UnfinishedJobs, recovered.Index)
	return nil
}
