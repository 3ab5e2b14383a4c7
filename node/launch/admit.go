package launch

import (
	"context"
	"errors"
	"os/exec"
	"strconv"
	"strings"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/client"
	"github.com/drover/drover/node/internal/jobfiles/outdir"
)

// admitTasks opens a claimed output folder on a file system to the Unix users that a user's tasks
// may run as. An empty name means the caller. After an error the claim has been given up.
func (l Launcher) admitTasks(ctx context.Context, output *model.Output, name string) (err error) {
	if !strings.HasPrefix(output.Url, "file:") {
		return nil
	}
	defer func() {
		if err != nil {
			l.discard(ctx, output)
		}
	}()
	tasks, err := l.Client.TaskIdentities(ctx, name)
	if errors.Is(err, client.ErrNoAnswer) {
		return err
	} else if err != nil {
		return nil // the cluster is too old to tell, or will refuse the job too and say why
	}
	// The account is nearly always the caller's own. If it is another, this machine may know its uid.
	// Unlike os/user in a static binary, id also asks LDAP.
	if tasks.Account != "" {
		printed, _ := exec.CommandContext(ctx, "id", "-u", "--", tasks.Account).Output()
		if uid, err := strconv.ParseUint(strings.TrimSpace(string(printed)), 10, 32); err == nil {
			tasks.Uids = append(tasks.Uids, uint32(uid))
		}
	}
	dir, err := outdir.Open(output)
	if err != nil {
		return err
	}
	defer dir.Close()
	dir.Admit(tasks.Uids)
	return nil
}
