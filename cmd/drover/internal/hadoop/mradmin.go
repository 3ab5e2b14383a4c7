package hadoop

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/drover/drover/cluster/pkg/wait"
	"github.com/drover/drover/node/storage"
)

const rightsComeFromKeys = "a key's role gives its rights, and `drover user` changes those at once"

var adminOptions = []option{
	{usage: "-safemode enter|leave|get|wait", run: (*tool).safeMode},
	{usage: "-refreshNodes", run: (*tool).refreshNodes},

	{usage: "-refreshQueues", instead: "there are no queues"},
	{usage: "-refreshServiceAcl", instead: rightsComeFromKeys},
	{usage: "-refreshUserToGroupsMappings", instead: rightsComeFromKeys},
	{usage: "-refreshSuperUserGroupsConfiguration", instead: rightsComeFromKeys},
}

func (t *tool) safeMode(ctx context.Context, args []string) error {
	action := strings.ToLower(args[0])
	if action == "enter" || action == "leave" {
		if _, err := t.SetSafeMode(ctx, action == "enter"); err != nil {
			return err
		}
	}
	for {
		switch mode, err := t.SafeMode(ctx); {
		case err != nil:
			return err
		case !mode.On:
			t.printf("Safe mode is OFF")
			return nil
		case action != "wait":
			t.printf("Safe mode is ON")
			return nil
		}
		if !wait.For(ctx, 250*time.Millisecond) {
			return ctx.Err()
		}
	}
}

// refreshNodes copies the files of hosts that this machine's configuration names into
// the cluster's settings. It changes neither unless it can read both.
func (t *tool) refreshNodes(ctx context.Context, _ []string) error {
	conf, err := storage.HadoopConf()
	if err != nil {
		return err
	}
	var changes [][2]string
	for _, setting := range oldSettings {
		for _, name := range setting.names {
			if path := conf[name]; setting.form == hostsFile && path != "" {
				hosts, err := readHosts(path)
				if err != nil {
					return fmt.Errorf("%s: %w", name, err)
				}
				changes = append(changes, [2]string{setting.Key, hosts})
			}
		}
	}
	if changes == nil {
		t.out.Say("HADOOP_CONF_DIR names no file in mapred.hosts or mapred.hosts.exclude, so the settings hosts.include and hosts.exclude stand")
		// Writing the same value back changes nothing, but fails for a caller who is not an
		// admin, as a real refresh would.
		excluded, err := t.Setting(ctx, "hosts.exclude")
		if err != nil {
			return err
		}
		changes = [][2]string{{excluded.Key, excluded.Value}}
	}
	for _, change := range changes {
		setting, err := t.Set(ctx, change[0], change[1])
		if err != nil {
			return err
		}
		t.printf("%s is now %q", setting.Key, setting.Value)
	}
	return nil
}
