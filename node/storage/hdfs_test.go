package storage

import (
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"

	"github.com/colinmarc/hdfs/v2"
)

// erasureCoding stands in for a namenode of Hadoop 3, which test/services lacks. It passes calls to
// a real namenode, and adds an erasure coding policy to the status of every file and directory.
func erasureCoding(t *testing.T, namenode string) (address string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	serve := func(client net.Conn) {
		defer client.Close()
		server, err := net.Dial("tcp", namenode)
		if err != nil {
			return
		}
		defer server.Close()
		_, _ = io.CopyN(server, client, preambleSize)
		requests := io.TeeReader(client, server)
		_, _ = readPacket(requests) // names the user, and has no response
		for {
			request, err := readPacket(requests)
			if err != nil {
				return
			}
			response, err := readPacket(server)
			if err != nil {
				return
			}
			const status, ecPolicy, idOne = 1, 17, "\x20\x01"
			if request.method() == "getFileInfo" && response.exception() == "" && len(response.body()) > 0 {
				response[1] = protoMessage{}.with(status, response.body().bytes(status).with(ecPolicy, protoMessage(idOne)))
			}
			_, _ = client.Write(response.encode())
		}
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go serve(client)
		}
	}()
	return listener.Addr().String()
}

func TestErasureCodingIsRefusedByName(t *testing.T) {
	u := mustParse(t, newURL(t, "hdfs"))
	replicated := mustOpen(t, u.String())
	mustWrite(t, replicated, "f", []byte("old"))
	u.Host = erasureCoding(t, u.Host)
	f := mustOpen(t, u.String())

	for _, op := range []string{"read", "write"} {
		err := everyCall(f, "f")[op](t.Context())
		wantError(t, err, errors.ErrUnsupported, f.URL("f"), "erasure-coded", "replicated")
		if errors.As(err, new(*UnavailableError)) {
			t.Errorf("%q is taken for an outage", err)
		}
	}
	wantFile(t, replicated, "f", []byte("old"))
	if left := unfinished(t, replicated); left != nil {
		t.Errorf("the write has left %v", left)
	}

	// What does not touch the data works.
	wantList(t, f, "", Entry{Name: "f", Size: 3})
	mustRemove(t, f, "f")
}

func TestAReplacedFileInHDFSHasItsOwnACLAndNotItsFolders(t *testing.T) {
	f := mustOpen(t, newURL(t, "hdfs"))
	store := f.store.(*hdfsStore)
	client, done, err := store.connect(t.Context(), "")
	must(t, err)
	defer done()
	names := []string{"listed", "plain"}
	for _, name := range names {
		mustWrite(t, f, name, []byte("old"))
		must(t, client.Chmod(store.path(name), 0o640))
	}
	must(t, client.ModifyAclEntries(store.path("listed"), []hdfs.AclEntry{{Name: "ann", Permissions: 6}, {Type: hdfs.AclGroupEntry}}))
	must(t, client.ModifyAclEntries(store.root, []hdfs.AclEntry{{Scope: hdfs.AclDefaultScope, Name: "bob", Permissions: 6}}))

	for _, name := range names {
		want, err := client.GetAclStatus(store.path(name))
		must(t, err)
		old, err := f.Stat(t.Context(), name)
		must(t, err)
		_, err = f.Replace(t.Context(), name, old, func(io.Writer) error { return nil })
		must(t, err)
		if got, err := client.GetAclStatus(store.path(name)); !reflect.DeepEqual(got, want) {
			t.Errorf("%s has the access %+v, %v; want %+v", name, got, err, want)
		}
	}
}

func TestWebPortInPlaceOfTheNamenodes(t *testing.T) {
	t.Setenv("HADOOP_CONF_DIR", "")
	t.Setenv("HADOOP_USER_NAME", "alice")
	web := httptest.NewUnstartedServer(nil)
	web.Config.ConnState = func(conn net.Conn, state http.ConnState) {
		if state == http.StateNew { // a request in Hadoop's protocol need not contain the end of a line
			_, _ = io.WriteString(conn, "HTTP/1.1 400 Bad Request\r\n\r\n")
		}
	}
	web.Start()
	defer web.Close()
	_, err := mustOpen(t, strings.Replace(web.URL, "http", "hdfs", 1)+"/a").Stat(t.Context(), "f")
	wantError(t, err, nil, errNotRPC.Error(), "RPC port")
}
