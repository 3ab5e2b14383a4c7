package outdir

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/colinmarc/hdfs/v2"

	"github.com/drover/drover/fsm/model"
)

func TestClaimRefusesWhatExists(t *testing.T) {
	eachStore(t, func(t *testing.T, newURL func() string) {
		own := temporary + "/drover-" + strings.Repeat("A", 26)
		for _, contents := range []files{
			{"out": "a file"}, {"out/part-0": "x"}, {"out/" + temporary: ""}, {"out/" + temporary + "/0/x": "Hadoop's"},
			{"out/" + own: "a file"}, {"out/" + own + "/x": "", "out/.hidden": ""}, nil,
		} {
			parent := openFolder(t, newURL())
			if write(t, parent, contents); contents == nil {
				write(t, parent, files{"x": ""})
				must(t, parent.MakeDir(t.Context(), "out", fs.ModePerm))
			}
			before := read(t, parent.URL(""))
			_, err := Claim(t.Context(), parent.URL("out"))
			wantError(t, err, ErrExists, "50% out/out")
			wantFiles(t, parent.URL(""), before)
		}
	})
}

func TestClaimOfADanglingLink(t *testing.T) {
	link := filepath.Join(t.TempDir(), "out")
	must(t, os.Symlink("nowhere", link))
	_, err := Claim(t.Context(), "file://"+link)
	wantError(t, err, ErrExists)
}

func TestJobAfterAKilledOne(t *testing.T) {
	eachStore(t, func(t *testing.T, newURL func() string) {
		url := newURL()
		killed := claim(t, url)
		succeed(t, killed, "r0", files{"part-0": "old"})
		must(t, finishedJob(t, url).Publish(t.Context(), winners, true))
		must(t, killed.Discard(t.Context()))
		wantFiles(t, url, published)
		wantGone(t, url+"/"+temporary)
	})
}

func TestDiscard(t *testing.T) {
	eachStore(t, func(t *testing.T, newURL func() string) {
		url := newURL()
		d := finishedJob(t, url)
		must(t, d.Discard(t.Context()))
		wantGone(t, url)

		// An empty directory that the user has made since is not the job's.
		must(t, d.out.MakeDir(t.Context(), "", fs.ModePerm))
		counted, taken := stepwise(d, func(int) error { return nil })
		if must(t, counted.Discard(t.Context())); taken.steps != 1 {
			t.Errorf("with nothing to do it took %d steps", taken.steps)
		}
		wantError(t, d.End(t.Context(), "r0", false), fs.ErrInvalid)
		_, err := d.out.Stat(t.Context(), "")
		must(t, err)
	})
}

func TestAttempts(t *testing.T) {
	eachStore(t, func(t *testing.T, newURL func() string) {
		url := newURL()
		d := claim(t, url)
		write(t, begin(t, d, "failed"), files{"part-0": "half"})
		must(t, d.End(t.Context(), "failed", false))
		write(t, begin(t, d, "late"), files{"stale": ""})
		late := begin(t, d, "late")
		wantFiles(t, url, files{d.marker: ""})

		must(t, d.Discard(t.Context()))
		_, err := d.Begin(t.Context(), "later")
		cause := "not the same store"
		if strings.HasPrefix(url, "file:") {
			cause = "not shared"
		}
		wantError(t, err, fs.ErrInvalid, "cannot see the output directory", "50% out", cause)
		wantGone(t, url)
		write(t, late, files{"sub/part-0": "late"})
		wantError(t, d.End(t.Context(), "late", true), fs.ErrInvalid, "the job is over")
		wantGone(t, url)
	})
}

func TestDirectoriesFollowTheUmaskOrTheTeam(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o027))
	for parentMode, want := range map[fs.FileMode]fs.FileMode{0o777 | fs.ModeSticky: 0o750, 0o777: 0o750, 0o775: 0o750, 0o770 | fs.ModeSetgid: 0o770 | fs.ModeSetgid} {
		dir := t.TempDir()
		if os.Geteuid() == 0 {
			must(t, os.Chown(dir, 1234, 5678))
		}
		must(t, os.Chmod(dir, parentMode))
		succeed(t, claim(t, "file://"+dir+"/new/out"), "r0", files{"side/deep/x": ""})
		top := openFolder(t, "file://"+dir)
		parent, err := top.Stat(t.Context(), "")
		must(t, err)
		entries, err := top.Tree(t.Context(), "")
		if must(t, err); len(entries) != 9 {
			t.Fatalf("found %v", entries)
		}
		for _, e := range entries {
			if e.IsDir && (e.Mode != want || want&fs.ModeSetgid != 0 && e.Group != parent.Group) {
				t.Errorf("below %v, %s is %v %s:%s", parentMode, e.Name, e.Mode, e.Owner, e.Group)
			}
		}
	}
}

// As in /tmp, the parent is open to all but sticky.
func TestOutputInHDFSIsClosedToOtherUsers(t *testing.T) {
	base := os.Getenv("DROVER_TEST_HDFS")
	if base == "" {
		t.Skip("DROVER_TEST_HDFS is not set; make test-services starts a server and sets it")
	}
	root, name := split(base + "/" + filepath.Base(filepath.Dir(t.TempDir())))
	admin, err := hdfs.NewClient(hdfs.ClientOptions{Addresses: []string{strings.Trim(strings.TrimPrefix(root, "hdfs:"), "/")}, User: os.Getenv("HADOOP_USER_NAME")})
	must(t, err)
	defer admin.Close()
	must(t, admin.MkdirAll("/"+name, 0o755))
	must(t, admin.Chmod("/"+name, 0o1777))
	as := func(user string) { t.Setenv("HADOOP_USER_NAME", user) }
	url := root + name + "/out"

	as("alice")
	d := claim(t, url)
	succeed(t, d, "r0", files{"part-0": "zero", "side/deep/x": ""})
	as("bob")
	_, err = d.Begin(t.Context(), "r1")
	wantError(t, err, fs.ErrPermission)
	as("alice")
	must(t, d.Publish(t.Context(), []Winner{{"r0", "part-0"}}, true))
	as("bob")
	wantError(t, d.out.RemoveAll(t.Context(), "side/deep/x"), fs.ErrPermission)
	as("alice")
	wantFiles(t, url, files{"part-0": "zero", "side/deep/x": "", success: ""})
	must(t, d.out.RemoveAll(t.Context(), ""))
	wantGone(t, url)
}

func TestValidate(t *testing.T) {
	must(t, Validate(&model.Output{Url: "s3://bucket/a%20b", Staging: "drover-A"}))
	for output, words := range map[*model.Output]string{
		nil:                                     "staging",
		{Url: "file:///out", Staging: ".."}:     "staging",
		{Url: "file:///out", Staging: "a/b"}:    "staging",
		{Url: "out", Staging: "s"}:              "absolute",
		{Url: "s3a://bucket/out", Staging: "s"}: "write s3://bucket/out",
		{Url: "file:///a/../out", Staging: "s"}: "write file:///out",
		{Url: "s3://bucket/", Staging: "s"}:     "root",
		{Url: "file:///a%00", Staging: "s"}:     "NUL",
		{Url: "file:///" + strings.Repeat("x", maxURLBytes), Staging: "s"}: "limit",
	} {
		if err := Validate(output); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("%.60v: got %v, want an error with %q", output, err, words)
		}
	}
}
