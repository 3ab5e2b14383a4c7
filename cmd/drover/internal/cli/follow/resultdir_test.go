package follow

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/drover/drover/node/client"
)

func TestSaveFiles(t *testing.T) {
	file := func(name string) *tar.Header { return &tar.Header{Name: name, Mode: 0o4755, Size: 3} }
	link := func(name, to string) *tar.Header {
		return &tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: to}
	}
	base := t.TempDir()
	for name, tc := range map[string]struct {
		entries []*tar.Header
		cut     int
		broken  error
		want    string
		wantErr error
	}{
		"sound": {
			entries: []*tar.Header{{Typeflag: tar.TypeDir, Name: "a/"}, file("a/run"), link("b", "a/run")},
			want:    "00007 d, 00007/a d, 00007/a/run -, 00007/b L",
		},
		"dots":                {entries: []*tar.Header{file("ok"), file("../../x")}, wantErr: errUnsaved},
		"another task's":      {entries: []*tar.Header{file("../part-00008")}, wantErr: errUnsaved},
		"absolute":            {entries: []*tar.Header{file(filepath.Join(base, "x"))}, wantErr: errUnsaved},
		"through a link":      {entries: []*tar.Header{link("up", "../.."), file("up/x")}, wantErr: errUnsaved},
		"onto a link":         {entries: []*tar.Header{link("x", "../../x"), file("x")}, wantErr: errUnsaved},
		"a hard link":         {entries: []*tar.Header{{Typeflag: tar.TypeLink, Name: "x", Linkname: "../y"}}, wantErr: errUnsaved},
		"cut short":           {entries: []*tar.Header{file("x")}, cut: 513, wantErr: errUnsaved},
		"its tracker is gone": {entries: []*tar.Header{file("x"), file("y")}, cut: 1024, broken: client.ErrOutputLost, wantErr: client.ErrOutputLost},
	} {
		t.Run(name, func(t *testing.T) {
			var packed bytes.Buffer
			archive := tar.NewWriter(&packed)
			for _, header := range tc.entries {
				err := archive.WriteHeader(header)
				if _, writeErr := archive.Write(make([]byte, header.Size)); err != nil || writeErr != nil {
					t.Fatal(err, writeErr)
				}
			}
			to := filepath.Join(base, "to")
			dir, err := NewResultDir(to)
			if err = errors.Join(err, archive.Close()); err != nil {
				t.Fatal(err)
			}
			defer os.RemoveAll(to)
			defer dir.Close()
			if tc.cut > 0 {
				packed.Truncate(tc.cut)
			}

			err = dir.saveFiles(7, func(w io.Writer) error {
				_, err := packed.WriteTo(w)
				return errors.Join(err, tc.broken)
			})
			if !errors.Is(err, tc.wantErr) {
				t.Errorf("got error %v, want %v", err, tc.wantErr)
			}
			var got []string
			err = filepath.Walk(base, func(path string, info fs.FileInfo, err error) error {
				if err == nil && path != base && path != to {
					// A mode's string has a letter for each special bit before the nine of its permissions.
					mode := info.Mode().String()
					got = append(got, strings.TrimPrefix(path, to+"/")+" "+mode[:len(mode)-9])
				}
				return err
			})
			if diff := cmp.Diff(tc.want, strings.Join(got, ", ")); diff != "" || err != nil {
				t.Errorf("%v (-want +got):\n%s", err, diff)
			}
		})
	}
}
