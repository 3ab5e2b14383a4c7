package clustercmd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"

	"github.com/drover/drover/cluster/pkg/fileutil"
	"github.com/drover/drover/cmd/drover/internal/cli/base"
	"github.com/drover/drover/cmd/drover/internal/cli/flagvalue"
	"github.com/drover/drover/cmd/drover/internal/present"
	"github.com/drover/drover/node"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/client"
)

type clusterBackup struct {
	base.ConnectFlags
	verify bool
}

func (b *clusterBackup) Define() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Save the cluster's state and history to a file",
		Long: `Save the jobs, settings, users and built-in history to FILE, while the cluster runs.
An older backup there is replaced once the new one is whole and on disk; any other file
is refused. FILE holds the jobs' commands, environments and shipped files, so only you
can read it.

It does not hold the keys, without which it cannot be restored: keep the folder that
"drover init" wrote. Nor does it hold the logs and long output on the trackers, or the
records in a history.dir.

With --verify, FILE is only read, and no cluster or key is needed. The exit code is 1 if
it is cut short or damaged, or if this release could not load it.`,
		Example: `  drover cluster backup "drover-$(date +%F).backup"
  drover cluster backup --verify drover-2026-12-25.backup`,
	}
	cmd.Flags().BoolVar(&b.verify, "verify", false, "check the backup in FILE, and take none")
	b.Bind(cmd)
	return cmd
}

func (b *clusterBackup) Run(ctx context.Context, s *base.Session, args []string) error {
	if b.verify {
		return s.Interruptibly(ctx, func() error { return verifyBackup(s, args[0]) })
	}
	return b.Use(ctx, s, func(c *base.Connection) error { return takeBackup(ctx, c, args[0]) })
}

func verifyBackup(s *base.Session, name string) error {
	file, err := openBackup(name)
	if err != nil {
		return err
	}
	defer file.Close()
	summary, err := node.VerifyBackup(file)
	if err != nil {
		return base.ExitWith(base.ExitFailed, "%s: %v", name, err)
	}
	s.Screen.Say("%s is a whole backup of %s: %s", name, present.LocalTime(summary.TakenMs), describeBackup(summary))
	return nil
}

func openBackup(name string) (file *os.File, err error) {
	if err = base.RequireFile(name); err == nil {
		file, err = os.Open(name)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read the backup: %w", err)
	}
	return file, nil
}

func takeBackup(ctx context.Context, c *base.Connection, name string) error {
	path, err := backupTarget(name)
	if err != nil {
		return err
	}
	file, err := renameio.TempFile(filepath.Dir(path), path)
	if err != nil {
		return fmt.Errorf("cannot write %s: %w; name a file in a folder that you can write to", name, fileutil.WithoutPath(err))
	}
	defer file.Cleanup() //nolint:errcheck // there is already an error to report, or nothing to clean

	summary, err := c.Backup(ctx, file)
	var info fs.FileInfo
	if err == nil {
		info, err = file.Stat()
	}
	if err == nil {
		err = file.CloseAtomicallyReplace()
	}
	if err != nil {
		return fmt.Errorf("%s was not written: %w", name, fileutil.WithoutPath(err))
	}
	if err := fileutil.SyncDir(filepath.Dir(path)); err != nil {
		return fmt.Errorf("%s was written, but may not survive a power cut: %w", name, err)
	}
	c.Screen.Say("wrote %s (%s): %s", name, present.Size(uint64(info.Size())), describeBackup(summary))
	if summary.LostRecords > 0 {
		c.Screen.Say("it has only the status of %s, of which no jobtracker has an undamaged record; keep your older backups", present.Plural(summary.LostRecords, "job"))
	}
	return nil
}

// backupTarget returns the path to rename a backup to. A rename would replace a
// link or a device instead of writing through it.
func backupTarget(name string) (string, error) {
	if name == "-" {
		return "", errors.New("a backup cannot go to stdout, since it starts over after a failover; name a file")
	}
	if _, err := os.Lstat(name); errors.Is(err, fs.ErrNotExist) {
		return name, nil
	}
	if err := base.RequireFile(name); err != nil {
		return "", fmt.Errorf("cannot write the backup: %w", err)
	}
	old, err := os.Open(name)
	if err != nil {
		return "", fmt.Errorf("cannot write the backup: %w", err)
	}
	defer old.Close()
	// Refuse to replace anything but a backup: a slip in tab completion could otherwise
	// overwrite the keys that a restore needs.
	if start, err := io.ReadAll(io.LimitReader(old, int64(len(api.BackupMagic)))); err != nil || string(start) != api.BackupMagic[:len(start)] {
		return "", fmt.Errorf("%s exists and is not a backup, so it was left as it is; name another file, or delete it", name)
	}
	return filepath.EvalSymlinks(name)
}

func describeBackup(b *api.BackupSummary) string {
	return fmt.Sprintf("%s in memory, %d of them unfinished, and %d in the history", present.Plural(b.Jobs, "job"), b.UnfinishedJobs, b.HistoryJobs)
}

type clusterRestore struct{}

func (clusterRestore) Define() *cobra.Command {
	return &cobra.Command{
		Use:   "restore FILE",
		Short: "Load a backup into a cluster that has no jobs",
		Long: `Load a backup into a cluster that has never had a job, and that was started with the
same keys as the one backed up. The leader needs disk for twice the file. A backup
that is cut short, damaged or from other keys is refused, and nothing changes.

All that happened after the backup is lost: later jobs are gone, tasks that ran since
run again, users added since are unknown, and revocations made since are forgotten.
The cluster is left in safe mode, so that you can put that right before anything runs.
Until you leave safe mode, only your own key and those from "drover init" work. The
command lists the users whose keys will work again after that.`,
		Example: "  drover cluster restore drover-2026-12-25.backup\n  drover cluster safemode leave",
	}
}

func (clusterRestore) Run(ctx context.Context, c *base.Connection, args []string) error {
	name := args[0]
	file, err := openBackup(name)
	if err != nil {
		return err
	}
	defer file.Close()

	summary, err := c.Restore(ctx, file)
	switch {
	case errors.Is(err, client.ErrRefused):
		return fmt.Errorf("%s was not restored, and nothing changed: %w", name, err)
	case errors.Is(err, client.ErrNoAnswer):
		return fmt.Errorf("%w\n  %s may or may not have been restored; `drover cluster events` tells", err, name)
	case err != nil:
		return err
	}
	returning := "no user's key will work again when you leave safe mode"
	if users := summary.ReturningUsers; len(users) > 0 {
		returning = "these users' keys are refused now, and will work again when you leave safe mode: " + strings.Join(users, ", ")
	}
	c.Screen.Say(`restored the backup of %s: %s
  %s
  the cluster is in safe mode, and tasks that ran after the backup will run again. Next:
  1. drover job list                 kill what must not run again
  2. drover user list                revoke and add again as you did after the backup
  3. drover tracker list             restart any tracker that is missing
  4. drover cluster safemode leave`, present.LocalTime(summary.TakenMs), describeBackup(summary), returning)
	return nil
}

type clusterRecover struct{ data flagvalue.NonEmpty }

func (r *clusterRecover) Define() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "recover --data DIR",
		Short: "Rebuild the cluster from one jobtracker, after most are lost for good",
		Long: `Make a cluster of one from the data of a stopped jobtracker. This is for when most
jobtrackers are gone for good, and it cannot be undone. If they can be brought back,
do that instead, and nothing is lost.

Stop every jobtracker that is left, and run this on one of them, as the owner of its
--data. It needs no key and no network. To choose among survivors, run it on a copy of
each one's data, and take the one with the highest log entry.

You lose the changes that had not reached this jobtracker. If it was the leader or was
caught up, that is none. Otherwise it is the latest submits, results, kills and changes to
settings and users, even those that were confirmed. Tasks whose results are lost run again.
A change that had reached it takes effect, even if it was never confirmed.

When you start it again, it is the leader and only member, in safe mode. It refuses the old
jobtrackers until their --data is emptied. It may have missed a revocation, so until you
leave safe mode it accepts only the keys from "drover init": have admin.key at hand.

Its data is written in this release's format, so an older release cannot open it.`,
		Example: "  drover cluster recover --data /var/lib/drover/jobtracker",
		PreRunE: base.FromEnvironment,
	}
	cmd.Flags().Var(&r.data, "data", "the stopped jobtracker's `DIR` (else DROVER_DATA)")
	return cmd
}

func (r *clusterRecover) Run(_ context.Context, s *base.Session, _ []string) error {
	if r.data == "" {
		return errors.New("--data is missing; give it, or DROVER_DATA, the folder of the stopped jobtracker that survives")
	}
	recovered, err := node.Recover(string(r.data))
	if err != nil {
		return err
	}
	s.Screen.Say(`%s is now a cluster of one, with %s in memory, %d of them unfinished, as of log entry %d
  whatever had not reached it is lost, and tasks whose results are lost will run again
  users' keys are refused until you leave safe mode, so give --key admin.key below. Next:
  1. start %[1]s as before; it leads, in safe mode
  2. empty the --data of every other jobtracker, and start it with %[1]s in its --join
  3. drover job list; drover user list     make any lost kill, submit or revoke again
  4. drover cluster safemode leave`, recovered.Name, present.Plural(recovered.Jobs, "job"), recovered.UnfinishedJobs, recovered.Index)
	return nil
}
