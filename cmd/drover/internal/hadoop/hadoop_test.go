package hadoop

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
)

func TestNegativeCountersComeLastInTheirGroup(t *testing.T) {
	got := formatCounters([]*api.Counter{{Group: "A", Name: "down", Value: -1}, {Group: "A", Name: "up", Value: 2}, {Group: "B\x1b", Name: "x\n"}})
	if want := "Counters: 3\n\tA\n\t\tup=2\n\t\tdown=-1\n\tB\\x1b\n\t\tx\\n=0"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestACommentInAHostsFileEndsWithItsLine(t *testing.T) {
	path := filepath.Join(t.TempDir(), "excludes")
	for _, end := range []string{"\n", "\r\n", "\r"} {
		if err := os.WriteFile(path, []byte("old1 # sold"+end+"old2"+end), 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := readHosts(path); got != "old1,old2" || err != nil {
			t.Errorf("with %q: got %q, %v", end, got, err)
		}
	}
}

func TestEveryOldSettingComesBackAsItWasGiven(t *testing.T) {
	t.Setenv("HADOOP_CONF_DIR", "")
	values := map[string]string{"duration": "7200", "count": "7", "boolean": "false", "url": "file:///history", "hosts": "a,b"}
	for _, old := range oldSettings {
		setting, err := model.LookupSetting(old.Key)
		if err != nil {
			t.Fatal(err)
		}
		given := values[setting.Type]
		value, err := FindSetting(old.names[0]).Parse(given)
		if err != nil || setting.Check(value) != nil || old.Format(value) != given {
			t.Errorf("%s=%s becomes %s=%s, which reads as %s: %v", old.names[0], given, old.Key, value, old.Format(value), err)
		}
	}
}
