package clustercmd

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/drover/drover/cmd/drover/internal/cli/base"
	"github.com/drover/drover/cmd/drover/internal/hadoop"
	"github.com/drover/drover/cmd/drover/internal/present"
	"github.com/drover/drover/cmd/drover/internal/screen"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
)

type configList struct{ base.JSONFlag }

func (l *configList) Define() *cobra.Command {
	return l.WithJSON(&cobra.Command{
		Use:     "list",
		Short:   "List the settings, with their defaults, ranges and meanings",
		Example: "  drover cluster config list\n  drover cluster config list --json | jq '.[] | select(.value != .default)'",
	})
}

func (l *configList) Run(ctx context.Context, c *base.Connection, _ []string) error {
	settings, err := c.Settings(ctx)
	if err != nil {
		return err
	}
	if l.JSON {
		return screen.JSON(c.Screen, present.Each(settings, newSettingJSON))
	}
	table := screen.NewTable(c.Screen, "KEY", "VALUE", "DEFAULT", "RANGE", "HELP")
	for _, s := range settings {
		table.Row(s.Key, s.Value, s.Default, cmp.Or(s.Range, s.Type), s.Help)
	}
	table.End()
	return nil
}

type configGet struct{ base.JSONFlag }

func (g *configGet) Define() *cobra.Command {
	return g.WithJSON(&cobra.Command{
		Use:     "get KEY",
		Short:   "Print a setting's value",
		Example: "  drover cluster config get retire.after",
	})
}

func (g *configGet) Run(ctx context.Context, c *base.Connection, args []string) error {
	asked := hadoop.FindSetting(args[0])
	setting, err := c.Setting(ctx, asked.Key)
	if err != nil {
		return err
	}
	if g.JSON {
		return screen.JSON(c.Screen, newSettingJSON(setting))
	}
	fmt.Fprintln(c.Screen, screen.Escape(asked.Format(setting.Value)))
	return nil
}

type configSet struct{}

func (configSet) Define() *cobra.Command {
	return &cobra.Command{
		Use:         "set KEY VALUE",
		Short:       "Change a setting",
		Long:        "Change a setting for the whole cluster. It takes effect within a second. A value\nthat is out of range changes nothing. The keys of Hadoop's JobTracker, such as\nmapred.tasktracker.expiry.interval, are taken too, in their old units.",
		Example:     "  drover cluster config set retire.after 2h\n  drover cluster config set output.max-bytes 50GiB",
		Annotations: map[string]string{base.DashedOperands: ""},
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 2 && args[1] == "" { // the setting decides whether it can be empty
				args = []string{args[0], "VALUE"}
			}
			return base.CheckOperands(cmd, args)
		},
	}
}

func (configSet) Run(ctx context.Context, c *base.Connection, args []string) error {
	asked := hadoop.FindSetting(args[0])
	value, err := asked.Parse(args[1])
	if err != nil {
		return err
	}
	// A misspelt host would exclude nobody, or everybody, so we say which trackers a list of
	// hosts excludes. A key that this build does not know is left for the cluster to check.
	known, _ := model.LookupSetting(asked.Key)
	var trackers []*api.Tracker
	if known.Type == "hosts" {
		if trackers, err = c.Trackers(ctx); err != nil {
			return err
		}
	}
	setting, err := c.Set(ctx, asked.Key, value)
	if err != nil {
		return err
	}
	sayValue(c, setting)
	switch known.Type {
	case "hosts":
		sayExcluded(c, known.Key, value, trackers)
	case "caps", "weights":
		sayUnknownUsers(ctx, c, known.Key, value)
	}
	return nil
}

// sayUnknownUsers names those in a list of caps or weights who have no key. A misspelt name would have no effect.
func sayUnknownUsers(ctx context.Context, c *base.Connection, key, value string) {
	users, err := c.Users(ctx)
	if err != nil { // the setting has been changed, and this is only a hint
		return
	}
	settings := model.NewSettings(maps.All(map[string]string{key: value}))
	known := append(present.Each(users, (*api.User).GetName), model.FoundingAdmin)
	named := slices.Concat(slices.Collect(maps.Keys(settings.UserMaxSlots)), slices.Collect(maps.Keys(settings.UserMaxGPUs)))
	named = slices.AppendSeq(slices.DeleteFunc(named, func(name string) bool { return name == "*" }), maps.Keys(settings.UserWeights))
	if unknown := slices.DeleteFunc(named, func(name string) bool { return slices.Contains(known, name) }); len(unknown) > 0 {
		slices.Sort(unknown)
		c.Screen.Say("no user is called %.500s yet; `drover user list` shows their names, whose capitals count", strings.Join(unknown, " or "))
	}
}

func sayExcluded(c *base.Connection, key, value string, trackers []*api.Tracker) {
	settings := model.NewSettings(maps.All(map[string]string{key: value}))
	trackers = slices.DeleteFunc(trackers, (*api.Tracker).Lost)
	var names []string
	for _, t := range trackers {
		if settings.Bars(&model.Tracker{Host: t.Host, Address: t.Address}) != "" {
			names = append(names, t.Name)
		}
	}
	if len(names) == 0 {
		c.Screen.Say("that shuts out none of the present trackers, whose hosts `drover tracker list` shows")
	} else {
		c.Screen.Say("that shuts out %d of %s: %.500s", len(names), present.Plural(len(trackers), "tracker"), strings.Join(names, ", "))
	}
}

type configUnset struct{}

func (configUnset) Define() *cobra.Command {
	return &cobra.Command{
		Use:     "unset KEY",
		Short:   "Reset a setting to its default",
		Example: "  drover cluster config unset history.dir",
	}
}

func (configUnset) Run(ctx context.Context, c *base.Connection, args []string) error {
	setting, err := c.Unset(ctx, hadoop.FindSetting(args[0]).Key)
	if err == nil {
		sayValue(c, setting)
	}
	return err
}

func sayValue(c *base.Connection, setting *api.Setting) {
	c.Screen.Say("%s is now %s", setting.Key, cmp.Or(screen.Escape(setting.Value), "unset"))
}
