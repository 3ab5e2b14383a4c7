package storage

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"testing"
)

// setHadoopConf takes names and values in turn, and returns the file that holds them.
func setHadoopConf(t *testing.T, properties ...string) string {
	text := "\ufeff<?xml version=\"1.0\"?>\r\n<configuration>\r\n"
	for pair := range slices.Chunk(properties, 2) {
		text += fmt.Sprintf("<property><name>%s</name><value>%s</value></property>\r\n", pair[0], pair[1])
	}
	name := filepath.Join(t.TempDir(), "core-site.xml")
	writeLocal(t, name, text+"</configuration>\r\n")
	t.Setenv("HADOOP_CONF_DIR", filepath.Dir(name))
	return name
}

func TestNamenodeAddresses(t *testing.T) {
	t.Setenv("HADOOP_USER_NAME", "alice")
	for _, c := range []struct {
		host       string
		properties []string
		want       string
	}{
		{"nn:1", []string{"fs.defaultFS", "hdfs://other:2"}, "[nn:1]"},
		{"nn", nil, "[nn:8020]"},
		{"[::1]", nil, "[[::1]:8020]"},
		{"", []string{"fs.defaultFS", "\n  hdfs://nn/\n"}, "[nn:8020]"},
		{"", []string{" fs.default.name ", "hdfs://nn:1"}, "[nn:1]"},
		{"ns", []string{"dfs.nameservices", "ns", "dfs.namenode.rpc-address.ns", " nn:1\n"}, "[nn:1]"},
	} {
		setHadoopConf(t, c.properties...)
		if options, err := hdfsOptions(c.host); err != nil || fmt.Sprint(options.Addresses) != c.want || options.User != "alice" {
			t.Errorf("%q with %q: got %s as %q, %v; want %s", c.host, c.properties, options.Addresses, options.User, err, c.want)
		}
	}
}

func TestHadoopConfFollowsIncludes(t *testing.T) {
	included := setHadoopConf(t, "fs.trash.interval", "60")
	writeLocal(t, setHadoopConf(t), `<configuration><include xmlns="http://www.w3.org/2001/XInclude" href="`+included+`"/></configuration>`)
	if conf, err := HadoopConf(); err != nil || conf["fs.trash.interval"] != "60" {
		t.Errorf("got %v, %v; want the included setting", conf, err)
	}
}

func TestBadHadoopConf(t *testing.T) {
	f := mustOpen(t, "hdfs:///a")
	refused := func(words string) {
		t.Helper()
		for _, call := range everyCall(f, "f") {
			wantError(t, call(t.Context()), fs.ErrInvalid, "hdfs:///a/f", words)
		}
	}
	t.Setenv("HADOOP_CONF_DIR", "")
	refused("hdfs://host:port/path")
	setHadoopConf(t, "fs.defaultFS", "s3a://bucket")
	refused("s3a://bucket")
	name := setHadoopConf(t, "hadoop.security.authentication", "kerberos")
	refused("Kerberos")
	writeLocal(t, name, "<configuration>")
	refused(filepath.Dir(name))
}

func TestHDFSPermission(t *testing.T) {
	f := mustOpen(t, newURL(t, "hdfs"))
	mustWrite(t, f, "f", []byte("x"))
	t.Setenv("HADOOP_USER_NAME", "stranger")
	wantFile(t, f, "f", []byte("x"))
	for _, op := range []string{"write", "remove"} {
		wantError(t, everyCall(f, "f")[op](t.Context()), fs.ErrPermission, "HADOOP_USER_NAME")
	}
	if _, err := f.Stat(t.Context(), "missing/below"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing file gave %v", err)
	}
}
