package attach

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/storage"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// tarOf takes entries such as "dir/", "file=text", "program=#!", "link -> target" and
// "hard => target".
func tarOf(t testing.TB, entries ...string) []byte {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, entry := range entries {
		header, text := &tar.Header{Name: entry, Typeflag: tar.TypeDir, Mode: 0o400}, ""
		if name, target, ok := strings.Cut(entry, " -> "); ok {
			header.Name, header.Linkname, header.Typeflag = name, target, tar.TypeSymlink
		} else if name, target, ok := strings.Cut(entry, " => "); ok {
			header.Name, header.Linkname, header.Typeflag = name, target, tar.TypeLink
		} else if header.Name, text, ok = strings.Cut(entry, "="); ok {
			header.Typeflag, header.Size = tar.TypeReg, int64(len(text))
		} else if entry == "fifo" {
			header.Typeflag = tar.TypeFifo
		}
		if strings.HasPrefix(text, "#!") {
			header.Mode = 0o4700
		}
		must(t, w.WriteHeader(header))
		_, err := io.WriteString(w, text)
		must(t, err)
	}
	must(t, w.Close())
	return archive.Bytes()
}

// pack is tarOf for any packing.
func pack(t testing.TB, packing model.Attachment_Packing, entries ...string) []byte {
	plain := tarOf(t, entries...)
	var packed bytes.Buffer
	switch packing {
	case model.Attachment_TAR_GZIP:
		w := gzip.NewWriter(&packed)
		_, err := w.Write(plain)
		must(t, errors.Join(err, w.Close()))
	case model.Attachment_ZIP:
		r, w := tar.NewReader(bytes.NewReader(plain)), zip.NewWriter(&packed)
		for entry, err := r.Next(); err == nil; entry, err = r.Next() {
			header := &zip.FileHeader{Name: entry.Name}
			header.SetMode(entry.FileInfo().Mode())
			file, err := w.CreateHeader(header)
			must(t, err)
			_, err = io.Copy(file, io.MultiReader(r, strings.NewReader(entry.Linkname)))
			must(t, err)
		}
		must(t, w.Close())
	default:
		return plain
	}
	return packed.Bytes()
}

var packings = []model.Attachment_Packing{model.Attachment_ZIP, model.Attachment_TAR, model.Attachment_TAR_GZIP}

// contents describes a folder as tarOf takes it, with a star after each executable file.
func contents(t testing.TB, dir string) (entries []string) {
	must(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err != nil || path == dir {
			return err
		}
		name := strings.TrimPrefix(path, dir+"/")
		switch info.Mode().Type() {
		case fs.ModeDir:
			name += "/"
		case fs.ModeSymlink:
			target, _ := os.Readlink(path)
			name += " -> " + target
		default:
			text, _ := os.ReadFile(path)
			if name += "=" + string(text); info.Mode()&0o100 != 0 {
				name += "*"
			}
		}
		if info.Mode()&fs.ModeSetuid != 0 {
			t.Errorf("%s is setuid", name)
		}
		entries = append(entries, name)
		return nil
	}))
	return entries
}

func wantContents(t *testing.T, dir string, want ...string) {
	t.Helper()
	if diff := cmp.Diff(want, contents(t, dir)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

// prepareShipped unpacks an archive as "lib", in a new folder.
func prepareShipped(t *testing.T, packing model.Attachment_Packing, archive []byte) (dir string, err error) {
	shipped, dir := t.TempDir(), t.TempDir()
	must(t, os.WriteFile(filepath.Join(shipped, "hidden"), archive, 0o600))
	return dir, Prepare(t.Context(), []*model.Attachment{{Name: []byte("lib"), Packing: packing, Source: &model.Attachment_Shipped{Shipped: []byte("hidden")}}}, shipped, dir)
}

func wantRefusal(t *testing.T, packing model.Attachment_Packing, archive []byte, words string) {
	t.Helper()
	dir, err := prepareShipped(t, packing, archive)
	if err == nil || !strings.Contains(err.Error(), words) || !strings.Contains(err.Error(), `"lib"`) {
		t.Errorf("%v: got %v, want an error with the name and %q", packing, err, words)
	}
	wantContents(t, dir)
}

func TestUnpack(t *testing.T) {
	for _, packing := range packings {
		dir, err := prepareShipped(t, packing, pack(t, packing,
			"./", "a/early -> ../bin/run", "./bin/run=#!", "bin/", "empty/", "twice=old", "twice=new", "was -> twice", "was=file", "dangling -> /usr/bin/x"))
		must(t, err)
		wantContents(t, dir+"/lib", "a/", "a/early -> ../bin/run", "bin/", "bin/run=#!*", "dangling -> /usr/bin/x", "empty/", "twice=new", "was=file")
	}
	dir, err := prepareShipped(t, model.Attachment_TAR, tarOf(t, "a=#!", "a => a", "d/b => ./a", "l -> a", "m => l"))
	must(t, err)
	wantContents(t, dir+"/lib", "a=#!*", "d/", "d/b=#!*", "l -> a", "m -> a")
}

func TestZipWithoutModesIsExecutable(t *testing.T) {
	var archive bytes.Buffer
	w := zip.NewWriter(&archive)
	_, err := w.Create("run")
	must(t, errors.Join(err, w.Close()))
	dir, err := prepareShipped(t, model.Attachment_ZIP, archive.Bytes())
	must(t, err)
	wantContents(t, dir, "lib/", "lib/run=*")
}

func TestArchiveStaysInside(t *testing.T) {
	outside := t.TempDir()
	for _, packing := range packings {
		for _, entries := range [][]string{
			{"../x=x"}, {"a/../../x=x"}, {outside + "/x=x"},
		} {
			wantRefusal(t, packing, pack(t, packing, entries...), "leads out")
		}
		for _, target := range []string{outside, "..", "d"} {
			wantRefusal(t, packing, pack(t, packing, "d/", "l -> "+target, "l/x=x"), "also has a folder")
		}
		wantRefusal(t, packing, pack(t, packing, "fifo"), "pipe")
	}
	wantRefusal(t, model.Attachment_TAR, tarOf(t, "h => ../x"), "leads out")
	wantContents(t, outside)
}

func TestCorruptArchiveNamesItself(t *testing.T) {
	for _, packing := range packings {
		whole := pack(t, packing, "file="+strings.Repeat(rand.Text(), 100))
		wantRefusal(t, packing, whole[:len(whole)/2], "corrupt")
		wantRefusal(t, packing, []byte("plain text"), "corrupt")
		if at, ok := map[model.Attachment_Packing]int{model.Attachment_ZIP: 100, model.Attachment_TAR_GZIP: len(whole) - 5}[packing]; ok {
			whole[at]++ // Only the checksum tells.
			wantRefusal(t, packing, whole, "corrupt")
		}
	}
}

func TestLimits(t *testing.T) {
	var bomb bytes.Buffer
	must(t, tar.NewWriter(&bomb).WriteHeader(&tar.Header{Name: "huge", Size: 1 << 40}))
	wantRefusal(t, model.Attachment_TAR, bomb.Bytes(), "limit of 1.0 GiB")
	for _, packing := range packings {
		half := strings.Repeat("x", 500)
		for _, entries := range [][]string{{"a=" + half, "b=" + half}, {"a/", "b/", "c/", "d/"}, {"a/b/c/d="}} {
			err := unpack(t.Context(), packing, bytes.NewReader(pack(t, packing, entries...)), t.TempDir()+"/lib", limits{bytes: 1000, entries: 3})
			if err == nil || !strings.Contains(err.Error(), "limit") {
				t.Errorf("%v of %.9q: %v", packing, entries, err)
			}
		}
	}
}

func TestDiskErrorKeepsItsErrno(t *testing.T) {
	_, err := prepareShipped(t, model.Attachment_TAR, tarOf(t, strings.Repeat("x", 300)+"=x"))
	if !errors.Is(err, syscall.ENAMETOOLONG) {
		t.Errorf("got %v", err)
	}
}

func byURL(name, url string, packing model.Attachment_Packing) *model.Attachment {
	return &model.Attachment{Name: []byte(name), Packing: packing, Source: &model.Attachment_Url{Url: url}}
}

func TestFetch(t *testing.T) {
	for kind, base := range map[string]string{"file": "file://" + t.TempDir(), "hdfs": os.Getenv("DROVER_TEST_HDFS"), "s3": os.Getenv("DROVER_TEST_S3")} {
		t.Run(kind, func(t *testing.T) {
			if base == "" {
				t.Skip("make test-services starts a server")
			}
			store, err := storage.Open(base + "/" + rand.Text())
			must(t, err)
			defer store.Close()
			for name, data := range map[string][]byte{"d/50%": []byte("a"), "d/sub/b": nil, "z": pack(t, model.Attachment_ZIP, "x=x")} {
				_, err := store.Write(t.Context(), name, func(w io.Writer) error { _, err := w.Write(data); return err })
				must(t, err)
			}
			dir := t.TempDir()
			for range 2 {
				must(t, Prepare(t.Context(), []*model.Attachment{
					byURL("file", store.URL("d/50%"), model.Attachment_PLAIN), byURL("folder", store.URL("d"), model.Attachment_PLAIN), byURL("zip", store.URL("z"), model.Attachment_ZIP),
				}, "", dir))
				wantContents(t, dir, "file=a*", "folder/", "folder/50%=a*", "folder/sub/", "folder/sub/b=*", "zip/", "zip/x=x")
			}
			if err := Prepare(t.Context(), []*model.Attachment{byURL("x", store.URL("gone"), model.Attachment_PLAIN)}, "", dir); !errors.Is(err, fs.ErrNotExist) {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestFolderThatLinksToItself(t *testing.T) {
	source, dir := t.TempDir(), t.TempDir()
	must(t, os.Symlink(".", source+"/again"))
	if err := Prepare(t.Context(), []*model.Attachment{byURL("x", "file://"+source, model.Attachment_PLAIN)}, "", dir); err == nil || !strings.Contains(err.Error(), "circle") {
		t.Errorf("got %v", err)
	}
	wantContents(t, dir)
}

func FuzzUnpackArchive(f *testing.F) {
	for _, packing := range packings {
		f.Add(int32(packing), pack(f, packing, "d/a=#!", "d/l -> ../d", "m -> d/l/..", "e/"))
	}
	f.Add(int32(model.Attachment_TAR), tarOf(f, "a=x", "b => a"))
	f.Fuzz(func(t *testing.T, packing int32, archive []byte) {
		outer, err := filepath.EvalSymlinks(t.TempDir())
		must(t, err)
		_ = unpack(t.Context(), model.Attachment_Packing(packing), bytes.NewReader(archive), outer+"/lib", limits{bytes: 1 << 20, entries: 100})
		if beside, _ := os.ReadDir(outer); len(beside) != 1 {
			t.Fatalf("it wrote outside its folder: %v", beside)
		}
	})
}

// Each system call on a path allocates that path, so allocations count the calls.
func TestUnpackCostsTheSameAtAnyDepth(t *testing.T) {
	cost := func(depth int) float64 {
		var entries []string
		for level := range depth {
			entries = append(entries, strings.Repeat("d/", level+1))
		}
		for level := depth; level > 0; level-- {
			entries = append(entries, strings.Repeat("d/", level)+"f=text")
		}
		archive := tarOf(t, entries...)
		return testing.AllocsPerRun(1, func() { must(t, Unpack(bytes.NewReader(archive), t.TempDir())) })
	}
	if shallow, deep := cost(10), cost(100); deep > 12*shallow {
		t.Errorf("ten times the depth takes %.0f allocations instead of %.0f", deep, shallow)
	}
}
