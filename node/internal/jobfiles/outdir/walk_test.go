package outdir

import (
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/drover/drover/node/internal/jobfiles/outage"
)

// plant makes files in a folder. "-> x" stands for a link, in which "@" is the folder.
func plant(t *testing.T, dir string, all files) {
	t.Helper()
	for name, text := range all {
		name = filepath.Join(dir, name)
		must(t, os.MkdirAll(filepath.Dir(name), 0o700))
		if target, isLink := strings.CutPrefix(text, "-> "); isLink {
			must(t, os.Symlink(strings.ReplaceAll(target, "@", dir), name))
		} else {
			must(t, os.WriteFile(name, []byte(text), 0o600))
		}
	}
}

// planted is the inverse of plant, but for "@".
func planted(t *testing.T, dir string) files {
	t.Helper()
	found := files{}
	must(t, filepath.WalkDir(dir, func(name string, entry fs.DirEntry, err error) error {
		must(t, err)
		if target, err := os.Readlink(name); err == nil {
			found[name[len(dir)+1:]] = "-> " + target
		} else if !entry.IsDir() {
			text, err := os.ReadFile(name)
			must(t, err)
			found[name[len(dir)+1:]] = string(text)
		}
		return nil
	}))
	return found
}

// stageFrom stages the folder work/out of a machine, where all of work is transient.
func stageFrom(t *testing.T, d *Dir, machine string) error {
	tree := &Tree{Dir: machine + "/work/out", Title: "$DROVER_OUT", Transient: []string{machine + "/work"}}
	return d.Stage(t.Context(), new(outage.Waiter), "won", 1, io.NewSectionReader(strings.NewReader(""), 0, 0), tree)
}

func TestNoPublishedLinkLeadsIntoTransientFolders(t *testing.T) {
	eachStore(t, func(t *testing.T, newURL func() string) {
		machine, d := t.TempDir(), claim(t, newURL())
		plant(t, machine, files{
			"shared/data": "data", "short": "-> @/work", "work/cwd/result": "result", "work/cwd/away": "-> @/shared/data",
			"work/cwd/dir/a": "a", "work/cwd/dir/sub/within": "-> ../a", "work/cwd/dir/beyond": "-> ../result",

			"work/out/own": "own", "work/out/sub/within": "-> ../own", "work/out/shared": "-> @/shared/data",
			"work/out/absolute": "-> @/work/cwd/result", "work/out/relative": "-> ../cwd/result", "work/out/short": "-> @/short/cwd/result",
			"work/out/itself": "-> @/work/out/own", "work/out/through": "-> @/work/cwd/away",
			"work/out/dir": "-> @/work/cwd/dir", "work/out/back": "-> dir/../result",
		})
		must(t, stageFrom(t, d, machine))
		must(t, os.RemoveAll(machine+"/work"))
		must(t, d.Publish(t.Context(), []Winner{{"won", PartOf(1)}}, true))

		want := files{
			"own": "own", "sub/within": "own", "shared": "data", "absolute": "result", "relative": "result", "short": "result",
			"itself": "own", "through": "data", "dir/a": "a", "dir/sub/within": "a", "dir/beyond": "result", "back": "result",
		}
		wantFiles(t, d.out.URL("00001"), want)
		if local, isLocal := d.localPath("00001"); isLocal {
			want["sub/within"], want["dir/sub/within"], want["shared"] = "-> ../own", "-> ../a", "-> "+machine+"/shared/data"
			if diff := cmp.Diff(want, planted(t, local)); diff != "" {
				t.Errorf("the links that were kept (-want +got):\n%s", diff)
			}
		}
	})
}

func TestLinksThatCannotBeCopiedAreRefused(t *testing.T) {
	for target, want := range map[string]string{
		"@/work/out":       `the link "a" in $DROVER_OUT leads in a circle`,
		"..":               `the link "a" in $DROVER_OUT leads in a circle`,
		"@/work/loop":      `the link "a" in $DROVER_OUT leads in a circle`,
		"@/work/out/a":     `the link "a" in $DROVER_OUT leads in a circle`,
		"@/work/unwritten": `"a" in $DROVER_OUT is a link that cannot be kept as one, and leads to nothing`,
	} {
		machine, d := t.TempDir(), claim(t, "file://"+t.TempDir()+"/out")
		plant(t, machine, files{"work/out/a": "-> " + target, "work/loop/again": "-> @/work/loop"})
		wantError(t, stageFrom(t, d, machine), fs.ErrInvalid, want)
		wantFiles(t, d.out.URL(""), files{d.marker: ""})
	}
}

func TestAMapsLinksAreResolvedInPlace(t *testing.T) {
	out, scratch := t.TempDir()+"/out", t.TempDir()
	d := claim(t, "file://"+out)
	begin(t, d, "m0")
	plant(t, scratch, files{"dir/a": "a", "dir/b": "-> a"})
	plant(t, filepath.Join(out, d.staging, "m0"), files{
		"own": "own", "within": "-> own", "itself": "-> @/own", "sub/file": "-> " + scratch + "/dir/a", "dir": "-> " + scratch + "/dir",
	})
	must(t, d.ResolveLinks(t.Context(), new(outage.Waiter), "m0", scratch))
	must(t, d.End(t.Context(), "m0", true))
	must(t, d.Publish(t.Context(), []Winner{{Attempt: "m0"}}, true))
	want := files{success: "", "own": "own", "within": "-> own", "itself": "own", "sub/file": "a", "dir/a": "a", "dir/b": "-> a"}
	if diff := cmp.Diff(want, planted(t, out)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

// Each system call on a path allocates that path, so allocations count the calls.
func TestStagingCostsTheSameAtAnyDepth(t *testing.T) {
	cost := func(depth int) float64 {
		machine, left := t.TempDir(), files{}
		for level := range depth {
			left["work/out/"+strings.Repeat("d/", level)+"f"] = ""
		}
		plant(t, machine, left)
		return testing.AllocsPerRun(1, func() {
			d := claim(t, "file://"+t.TempDir()+"/out")
			must(t, stageFrom(t, d, machine))
			must(t, d.Publish(t.Context(), []Winner{{"won", PartOf(1)}}, true))
		})
	}
	if shallow, deep := cost(10), cost(100); deep > 11*shallow {
		t.Errorf("ten times the depth takes %.0f allocations instead of %.0f", deep, shallow)
	}
}
