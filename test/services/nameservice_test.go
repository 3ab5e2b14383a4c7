package services_test

import (
	"bytes"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/colinmarc/hdfs/v2"

	"github.com/drover/drover/test/harness"
	"github.com/drover/drover/test/services/hadoop"
)

const blockSize = 1 << 20

// A nameservice is an HDFS of two namenodes and three datanodes, which one test may break. It is
// hdfs://pair to that test, and to a Drover cluster beside it.
type nameservice struct {
	*harness.Cluster
	namenodes map[string]*namenode // "a", which is active at first, and "b"
	datanodes []*javaDaemon
	admin     hadoop.Site // reaches the namenodes directly
}

// A namenode is reached through a relay, by clients and datanodes alike.
type namenode struct {
	javaDaemon
	address string
	relay   *relay
}

type javaDaemon struct {
	site    hadoop.Site
	class   string
	cmd     *exec.Cmd
	process *harness.Process
}

func startNameservice(t *testing.T) *nameservice {
	prefix := os.Getenv("DROVER_TEST_HADOOP")
	if prefix == "" {
		t.Skip("DROVER_TEST_HADOOP is not set; make test-services installs Hadoop and sets it")
	}
	n := &nameservice{Cluster: harness.New(t, harness.Config{Jobtrackers: 1, Trackers: 1}), namenodes: map[string]*namenode{}}
	common := map[string]string{
		"fs.defaultFS":                    "hdfs://pair",
		"dfs.nameservices":                "pair",
		"dfs.ha.namenodes.pair":           "a,b",
		"dfs.namenode.shared.edits.dir":   "file://" + filepath.Join(n.Dir, "edits"),
		"dfs.ha.standby.checkpoints":      "false",
		"dfs.namenode.safemode.extension": "0",
		"dfs.heartbeat.interval":          "1",
		"dfs.blocksize":                   fmt.Sprint(blockSize),
		// Otherwise a namenode may pass over a datanode for being busier than the others.
		"dfs.namenode.replication.considerLoad": "false",
	}
	direct, relayed := map[string]string{}, map[string]string{}
	for _, id := range []string{"a", "b"} {
		address := harness.ReserveAddr(t)
		n.namenodes[id] = &namenode{address: address, relay: newRelay(t, address)}
		key := "dfs.namenode.rpc-address.pair." + id
		direct[key], relayed[key] = address, n.namenodes[id].relay.address
	}
	site := func(name string, settings ...map[string]string) hadoop.Site {
		return hadoop.NewSite(t, prefix, filepath.Join(n.Dir, name), settings...)
	}
	n.admin = site("admin", common, direct)
	t.Setenv("HADOOP_CONF_DIR", site("client", common, relayed).Conf)

	for id, nn := range n.namenodes {
		nn.javaDaemon = javaDaemon{class: "server.namenode.NameNode", site: site(id, common, direct, map[string]string{"dfs.ha.namenode.id": id})}
	}
	a, b := n.namenodes["a"], n.namenodes["b"]
	n.run(t, a.site.Command(a.class, "-format", "-nonInteractive"))
	harness.Must(t, os.CopyFS(b.site.Data, os.DirFS(a.site.Data)))
	n.startNamenodes(t, a, b)
	for i := range 3 {
		// The last one names the others by their host names, and they name it by its IP address.
		naming := map[string]string{"dfs.datanode.use.datanode.hostname": fmt.Sprint(i == 2)}
		datanode := &javaDaemon{class: "server.datanode.DataNode", site: site(fmt.Sprint("datanode", i), common, relayed, naming)}
		n.start(datanode)
		n.datanodes = append(n.datanodes, datanode)
	}
	n.makeActive(t, "a")
	n.StartAll()
	return n
}

func (n *nameservice) start(d *javaDaemon) {
	command := d.site.Command(d.class)
	d.cmd = exec.Command(command[0], command[1:]...)
	d.process = n.Spawn(d.cmd)
}

func (n *nameservice) startNamenodes(t *testing.T, namenodes ...*namenode) {
	for _, nn := range namenodes {
		n.start(&nn.javaDaemon)
	}
	for _, nn := range namenodes {
		harness.Eventually(t, func() error {
			if nn.process.Exited() {
				t.Fatalf("a namenode has exited: %s", nn.process.Wait().Stdout)
			}
			conn, err := net.Dial("tcp", nn.address)
			if err == nil {
				conn.Close()
			}
			return err
		})
	}
}

// kill may be called by any goroutine.
func (d *javaDaemon) kill(t *testing.T) {
	if err := d.cmd.Process.Kill(); err != nil {
		t.Error(err)
	}
	if _, err := d.process.Join(t.Context()); err != nil {
		t.Error(err)
	}
}

// replicas counts the complete blocks on each datanode's disk.
func (n *nameservice) replicas() (counts []int) {
	for _, d := range n.datanodes {
		found, _ := filepath.Glob(filepath.Join(d.site.Data, "dfs/data/current/*/current/finalized/*/*/*.meta"))
		counts = append(counts, len(found))
	}
	return counts
}

// isReceiving returns an error unless a datanode has data of at least so many unfinished blocks.
func (d *javaDaemon) isReceiving(blocks int) error {
	found, _ := filepath.Glob(filepath.Join(d.site.Data, "dfs/data/current/*/current/rbw/*[0-9]"))
	found = slices.DeleteFunc(found, func(name string) bool {
		info, err := os.Stat(name)
		return err != nil || info.Size() == 0
	})
	if len(found) < blocks {
		return fmt.Errorf("the datanode has data of %d unfinished blocks, not %d", len(found), blocks)
	}
	return nil
}

func (n *nameservice) run(t *testing.T, command []string) {
	t.Helper()
	if result := n.Spawn(exec.Command(command[0], command[1:]...)).Wait(); result.Code != 0 {
		t.Fatalf("%s\n%s", result, result.Stdout)
	}
}

// makeActive does not ask whether the other namenode is active, which may be dead.
func (n *nameservice) makeActive(t *testing.T, id string) {
	n.run(t, n.admin.Command("tools.DFSHAAdmin", "-transitionToActive", "--forceactive", id))
}

func (n *nameservice) makeStandby(t *testing.T, id string) {
	n.run(t, n.admin.Command("tools.DFSHAAdmin", "-transitionToStandby", id))
}

func (n *nameservice) safeMode(t *testing.T, id, action string) {
	n.run(t, n.admin.Command("tools.DFSAdmin", "-fs", "hdfs://"+n.namenodes[id].address, "-safemode", action))
}

// plainClient returns the library's own client, which hides no file and passes through no relay.
func (n *nameservice) plainClient(t *testing.T) *hdfs.Client {
	client, err := hdfs.NewClient(hdfs.ClientOptions{Addresses: []string{n.namenodes["a"].address, n.namenodes["b"].address}, User: hadoop.User})
	harness.Must(t, err)
	t.Cleanup(func() { client.Close() })
	return client
}

// A trigger runs a function just before a text passes to or from a namenode for the nth time.
type trigger struct {
	text string
	nth  int
	do   func()
}

// watch sets triggers, and returns a function that waits until all have fired. Until the last has,
// whatever contains held is delayed, unless that is empty.
func (n *nameservice) watch(t *testing.T, held string, triggers ...trigger) (wait func()) {
	var mu sync.Mutex
	done := make(chan struct{})
	before := func(data []byte) {
		mu.Lock()
		if len(triggers) > 0 && bytes.Contains(data, []byte(triggers[0].text)) {
			if triggers[0].nth--; triggers[0].nth == 0 {
				if do := triggers[0].do; do != nil {
					do()
				}
				if triggers = triggers[1:]; len(triggers) == 0 {
					close(done)
				}
			}
		}
		mu.Unlock()
		if held != "" && bytes.Contains(data, []byte(held)) {
			select {
			case <-done:
			case <-t.Context().Done():
			}
		}
	}
	for _, nn := range n.namenodes {
		nn.relay.before.Store(&before)
	}
	return func() {
		t.Helper()
		harness.Eventually(t, func() error {
			mu.Lock()
			defer mu.Unlock()
			if len(triggers) > 0 {
				return fmt.Errorf("%q has not passed often enough", triggers[0].text)
			}
			return nil
		})
	}
}
