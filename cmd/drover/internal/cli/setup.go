package cli

import (
	"context"
	"fmt"
	"path/filepath"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/drover/drover/cluster/identity"
	"github.com/drover/drover/cmd/drover/internal/cli/screen"
	"github.com/drover/drover/fsm/model"
)

type initCommand struct{}

func (initCommand) define() *cobra.Command {
	return &cobra.Command{
		Use:   "init DIR",
		Short: "Make the keys of a new cluster",
		Long: `Make the keys of a new cluster in DIR: jobtracker.key, tasktracker.key, admin.key,
and the certificate of their authority as ca.pem. Nothing is overwritten.`,
		Example: "  drover init keys",
		Args:    operands("DIR"),
	}
}

func (initCommand) run(_ context.Context, s *session, args []string) error {
	if err := identity.Init(args[0]); err != nil {
		return err
	}
	key := func(role identity.Role) string { return shellWord(filepath.Join(args[0], role.File())) }
	s.screen.Say(`wrote a new cluster's keys; keep them secret. Next:
  on three machines:  drover jobtracker --data DIR --join A:7420,B:7420,C:7420 --key %s
  on every worker:    drover tasktracker --data DIR --join A:7420,B:7420,C:7420 --key %s
  for yourself:       export DROVER_ADDR=A:7420,B:7420,C:7420 DROVER_KEY=%s`,
		key(identity.Jobtracker), key(identity.Tasktracker), key(identity.Admin))
	return nil
}

type versionCommand struct{ jsonFlag }

func (v *versionCommand) define() *cobra.Command {
	return v.withJSON(&cobra.Command{Use: "version", Short: "Print Drover's version", Example: "  drover version"})
}

func (v *versionCommand) run(_ context.Context, s *session, _ []string) error {
	version := versionJSON{s.Version, model.Format, runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
	if v.json {
		return screen.JSON(s.screen.Stdout(), version)
	}
	_, err := fmt.Fprintf(s.screen.Stdout(), "drover %s (%s, %s)\n", version.Version, version.Go, version.Platform)
	return err
}
