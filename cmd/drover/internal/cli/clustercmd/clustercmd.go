// Package clustercmd holds the commands that administer the cluster: `drover cluster`, and
// `drover init`, which makes its keys.
package clustercmd

import (
	"github.com/spf13/cobra"

	"github.com/drover/drover/cmd/drover/internal/cli/base"
)

// New returns `drover cluster`, with its subcommands.
func New(s *base.Session) *cobra.Command {
	return base.Group(&cobra.Command{Use: "cluster", Short: "Show, configure, back up and repair the cluster", Example: "  drover cluster status"},
		s.Remote(new(clusterStatus)), s.Remote(new(clusterWait)), s.Remote(new(clusterEvents)), s.Remote(new(clusterCheck)),
		s.Remote(clusterTransfer{}), s.Remote(new(clusterOkToStop)), s.Remote(clusterRemove{}),
		s.Leaf(new(clusterBackup)), s.Remote(clusterRestore{}), s.Leaf(new(clusterRecover)),
		base.Group(&cobra.Command{Use: "config", Short: "Show and change the cluster's settings", Example: "  drover cluster config list"},
			s.Remote(new(configList)), s.Remote(new(configGet)), s.Remote(configSet{}), s.Remote(configUnset{})),
		base.Group(&cobra.Command{Use: "safemode", Short: "Pause and resume the whole cluster", Long: safeModeHelp, Example: "  drover cluster safemode enter"},
			s.Remote(safeModeSet{on: true}), s.Remote(safeModeSet{on: false}), s.Remote(new(safeModeGet))),
	)
}
