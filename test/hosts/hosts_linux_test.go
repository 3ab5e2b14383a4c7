package hosts

import (
	"flag"
	"os"
	"strings"
	"testing"
)

func TestDocs(t *testing.T) {
	dist := os.Getenv("DROVER_TEST_DIST")
	if dist == "" {
		t.Skip("DROVER_TEST_DIST is unset; run `make test-services`")
	} else if os.Geteuid() != 0 {
		t.Fatal("this test makes namespaces, and so needs root")
	}
	m := readManual(t, "deploy.md", "operations.md")
	t.Cleanup(func() {
		isWhole := !strings.Contains(flag.Lookup("test.run").Value.String(), "/") && flag.Lookup("test.skip").Value.String() == ""
		if unused := m.unusedBlocks(); isWhole && !t.Failed() && len(unused) > 0 {
			t.Errorf("no test runs %s", strings.Join(unused, ", "))
		}
	})

	t.Run("archive", func(t *testing.T) {
		t.Parallel()
		o := newOperator(t, newSite(t, dist, 3), m)
		deploy(o, fromArchive)
		o.step("first job", firstJob)
		o.step("failover", failover)
		o.step("people", people)
		o.step("upgrade", func(o operator) { upgrade(o, fromArchive) })
		o.step("renew keys", renewKeys)
		o.step("replace", replace)
		o.step("drain", drain)
		o.step("exclude", exclude)
		o.step("safe mode", safeMode)
		o.step("full jobtracker", fullJobtracker)
		o.step("full tracker", fullTracker)
		o.step("lost quorum", lostQuorum)
		o.step("restore", restore)
	})
	t.Run("deb", func(t *testing.T) {
		t.Parallel()
		o := newOperator(t, newSite(t, dist, 5), m)
		deploy(o.with(one+" hosts=node1"), fromDeb)
		o.step("grow", grow)
		o.step("upgrade", func(o operator) { upgrade(o, fromDeb) })
		o.step("shrink", shrink)
	})
}
