package dist

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/drover/drover/test/harness"
)

// A service is what Compose makes of one in its file.
type service struct {
	Entrypoint, Command, Profiles []string
	Environment                   map[string]string
	User                          string
	Volumes                       []struct {
		Source, Target string
		ReadOnly       bool `json:"read_only"`
	}
}

// An image is what the Dockerfile's last stage says.
type image struct {
	setup, user string
	entrypoint  []string
}

// TestCompose runs the services as plain processes. Each has its own address, user
// and volumes, and the files of the image come from the package.
func TestCompose(t *testing.T) {
	distFolder(t)
	t.Parallel()
	file := source(t, "deploy/compose.yaml")
	var project struct{ Services map[string]service }
	harness.Must(t, json.Unmarshal([]byte(run(t, ".", "docker-compose", "--file", file, "--profile", "*", "config", "--format", "json")), &project))
	image := readImage(t)

	script := []string{
		`dpkg-deb --fsys-tarfile "$DEB" | tar -x -C /usr/local/bin --strip-components 3 ./usr/bin/drover`,
		shellWords(t, "cp", source(t, "deploy/systemd/setup.sh"), "/run/setup.sh"),
		strings.ReplaceAll(image.setup, "/tmp/", "/run/"),
		"mkdir /run/volumes",
	}
	names := slices.Sorted(maps.Keys(project.Services))
	for i, name := range names {
		script = append(script, fmt.Sprintf("echo 127.0.1.%d %s >>/etc/hosts", i+1, name))
	}
	keys := image.start(t, project.Services["keys"])
	script = append(script, keys, keys) // it runs at every `up`
	for _, name := range names {
		if s := project.Services[name]; name != "keys" && len(s.Profiles) == 0 {
			script = append(script, image.start(t, s)+" >&2 &")
		}
	}

	example := regexp.MustCompile(`docker compose run --rm client (.*)`).FindStringSubmatch(read(t, file))
	if example == nil {
		t.Fatal("the file shows no job")
	}
	client := project.Services["client"]
	for _, command := range []string{"cluster wait --jobtrackers 3 --trackers 2 --timeout 1m", example[1], "run --scratch -- id -u"} {
		client.Command = strings.Fields(command)
		script = append(script, image.start(t, client))
	}
	expect(t, "the jobs' output", onNewMachine(t, strings.Join(script, "\n")), "task 1\ntask 2\ntask 3\n2100000000")
}

func readImage(t *testing.T) image {
	t.Helper()
	last := map[string]string{}
	for line := range strings.Lines(read(t, source(t, "deploy/Dockerfile"))) {
		instruction, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
		last[instruction] = rest
	}
	i := image{setup: last["RUN"], user: last["USER"]}
	harness.Must(t, json.Unmarshal([]byte(last["ENTRYPOINT"]), &i.entrypoint))
	return i
}

// start returns the shell command that runs a service.
func (i image) start(t *testing.T, s service) string {
	t.Helper()
	var steps []string
	for _, v := range s.Volumes {
		volume, mode := "/run/volumes/"+v.Source, "rw"
		if v.ReadOnly {
			mode = "ro"
		}
		// A new volume takes its owner and mode from the image's folder.
		steps = append(steps, fmt.Sprintf("mkdir -p %[1]s; [ -e %[2]s ] || cp -a %[1]s %[2]s; mount --bind -o %[3]s %[2]s %[1]s", v.Target, volume, mode))
	}

	user := cmp.Or(s.User, i.user)
	command := []string{"exec", "setpriv", "--reuid", user, "--regid", user, "--init-groups", "--no-new-privs", "env"}
	for name, value := range s.Environment {
		command = append(command, name+"="+value)
	}
	if s.Entrypoint == nil {
		s.Entrypoint = i.entrypoint
	}
	steps = append(steps, shellWords(t, slices.Concat(command, s.Entrypoint, s.Command)...))
	return shellWords(t, "unshare", "--mount", "bash", "-ec", strings.Join(steps, "; "))
}
