package hadoopxml

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
)

func configuration(body string) *fstest.MapFile {
	return &fstest.MapFile{Data: []byte(`<configuration xmlns:xi="http://www.w3.org/2001/XInclude">` + body + `</configuration>`)}
}

func TestRead(t *testing.T) {
	const (
		a = `<property><name>a</name><value>1</value><description>no setting</description></property>`
		z = `<property name="z" value="9"/>`
	)
	for _, c := range []struct{ name, body, want, wantErr string }{
		{name: "nested", body: `<configuration>` + a + `</configuration>` + z, want: "a=1 z=9"},
		{name: "include in its place", body: a + `<xi:include href="more/outer.xml"/>` + z, want: "a=1 b=2 z=9"},
		{name: "file URL", body: `<xi:include href="file://DIR/more/inner.xml"/>`, want: "b=2"},
		{name: "twice", body: `<xi:include href="more/inner.xml"/><xi:include href="DIR/more/inner.xml"/>`, want: "b=2 b=2"},
		{name: "fallback", body: `<xi:include href="gone.xml"><xi:fallback>` + a + `</xi:fallback></xi:include>`, want: "a=1"},
		{name: "unused fallback", body: `<xi:include href="more/inner.xml"><xi:fallback>` + a + `</xi:fallback></xi:include>`, want: "b=2"},
		{name: "missing", body: `<xi:include href="gone.xml"/>`, wantErr: "includes gone.xml: open"},
		{name: "no configuration", body: `<xi:include href="page.xml"><xi:fallback/></xi:include>`, wantErr: "includes page.xml: it begins with <html>"},
		{name: "circle", body: `<xi:include href="site.xml"/>`, wantErr: "includes itself"},
		{name: "remote", body: `<xi:include href="http://127.0.0.1:1/site.xml"/>`, wantErr: "no local file"},
	} {
		t.Run(c.name, func(t *testing.T) {
			dir := t.TempDir()
			if err := os.CopyFS(dir, fstest.MapFS{
				"site.xml":       configuration(strings.ReplaceAll(c.body, "DIR", dir)),
				"more/outer.xml": configuration(`<xi:include href="inner.xml"/>`),
				"more/inner.xml": {Data: []byte(`<property name="b" value="2"/>`)},
				"page.xml":       {Data: []byte(`<html/>`)},
			}); err != nil {
				t.Fatal(err)
			}
			var got []string
			err := Read(filepath.Join(dir, "site.xml"), func(name, value string) { got = append(got, name+"="+value) })
			if c.wantErr == "" && (err != nil || strings.Join(got, " ") != c.want) {
				t.Errorf("got %q, %v; want %s", got, err, c.want)
			}
			if c.wantErr != "" && (err == nil || !strings.Contains(err.Error(), c.wantErr) || errors.Is(err, fs.ErrNotExist)) {
				t.Errorf("got %v; want an error that says %q, and does not pass for a missing site.xml", err, c.wantErr)
			}
		})
	}
}
