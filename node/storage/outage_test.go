package storage

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/url"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// A relay passes connections to a server, and can play that server frozen or down.
type relay struct {
	address string
	frozen  sync.RWMutex // locked while nothing passes
	down    atomic.Bool  // hangs up on everyone
	cutAt   atomic.Int64 // if not 0, hangs up once a connection has carried so much
	before  atomic.Value // a func([]byte) that sees what is about to pass
}

func newRelay(t *testing.T, server string) *relay {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	r := &relay{address: listener.Addr().String()}
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", server)
			if err != nil {
				near.Close()
				continue
			}
			go r.pass(near, far)
			go r.pass(far, near)
		}
	}()
	return r
}

func (r *relay) pass(to, from net.Conn) {
	defer to.Close()
	buffer := make([]byte, bufferSize)
	for passed := int64(0); r.cutAt.Load() == 0 || passed < r.cutAt.Load(); {
		n, err := from.Read(buffer)
		r.frozen.RLock()
		down := r.down.Load()
		r.frozen.RUnlock()
		if err != nil || down {
			return
		}
		if before, ok := r.before.Load().(func([]byte)); ok {
			before(buffer[:n])
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
		passed += int64(n)
	}
}

func (r *relay) freeze(t *testing.T) (thaw func()) {
	r.frozen.Lock()
	thaw = sync.OnceFunc(r.frozen.Unlock)
	t.Cleanup(thaw)
	return thaw
}

func mustParse(t *testing.T, rawURL string) *url.URL {
	t.Helper()
	u, err := url.Parse(rawURL)
	if err != nil {
		t.Fatal(err)
	}
	return u
}

// behindRelay returns a new Folder whose namenode or S3 server is behind a relay.
func behindRelay(t *testing.T, kind string) (*Folder, *relay) {
	u := mustParse(t, newURL(t, kind))
	if kind == "hdfs" {
		r := newRelay(t, u.Host)
		u.Host = r.address
		return mustOpen(t, u.String()), r
	}
	endpoint := mustParse(t, os.Getenv("AWS_ENDPOINT_URL"))
	if endpoint.Scheme != "http" {
		t.Skip("a relay needs an AWS_ENDPOINT_URL with plain HTTP")
	}
	r := newRelay(t, endpoint.Host)
	t.Setenv("AWS_ENDPOINT_URL", "http://"+r.address)
	return mustOpen(t, u.String()), r
}

// failTogether makes calls at once, and returns their errors.
func failTogether(t *testing.T, timeout time.Duration, calls map[string]func(context.Context) error) (errs []error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), timeout)
	defer cancel()
	ended := make(chan error, len(calls))
	for _, call := range calls {
		go func() { ended <- call(ctx) }()
	}
	for range calls {
		select {
		case err := <-ended:
			errs = append(errs, err)
		case <-time.After(timeout + patience):
			t.Fatal("a call has outlasted its context")
		}
	}
	return errs
}

func TestOutage(t *testing.T) {
	for _, kind := range []string{"hdfs", "s3"} {
		t.Run(kind, func(t *testing.T) {
			f, server := behindRelay(t, kind)
			mustWrite(t, f, "kept", []byte("kept"))
			works := func() {
				t.Helper()
				wantFile(t, f, "kept", []byte("kept"))
				mustWrite(t, f, "new", []byte("new"))
			}

			thaw := server.freeze(t)
			calls := everyCall(f, "f")
			calls["large write"] = func(ctx context.Context) error {
				_, err := f.Write(ctx, "f", content(noise(large)))
				return err
			}
			for _, err := range failTogether(t, 200*time.Millisecond, calls) {
				wantError(t, err, context.DeadlineExceeded, f.URL("f"), "check that")
			}
			thaw()
			works()

			server.down.Store(true)
			for _, err := range failTogether(t, patience, calls) {
				wantError(t, err, nil, f.URL("f"), "check that")
				if errors.Is(err, fs.ErrNotExist) || errors.Is(err, context.DeadlineExceeded) || !errors.As(err, new(*UnavailableError)) {
					t.Errorf("%q hides that the server is down", err)
				}
			}
			server.down.Store(false)
			works()
		})
	}
}

func TestARefusalIsNoOutage(t *testing.T) {
	for kind, variable := range map[string]string{"hdfs": "HADOOP_USER_NAME", "s3": "AWS_SECRET_ACCESS_KEY"} {
		t.Run(kind, func(t *testing.T) {
			url := newURL(t, kind)
			f := mustOpen(t, url)
			mustWrite(t, f, "file", nil)
			_, missing := f.Read(t.Context(), "missing", 0, -1)
			taken := f.MakeDir(t.Context(), "file", fs.ModePerm)
			t.Setenv(variable, "stranger")
			_, denied := mustOpen(t, url).Write(t.Context(), "new", content(nil))
			for _, err := range []error{missing, taken, denied} {
				if err == nil || errors.As(err, new(*UnavailableError)) {
					t.Errorf("got %v; want an error that is not worth waiting for", err)
				}
			}
		})
	}
}

func TestFreezeInMidWrite(t *testing.T) {
	for _, kind := range []string{"hdfs", "s3"} {
		t.Run(kind, func(t *testing.T) {
			f, server := behindRelay(t, kind)
			ctx, cancel := context.WithCancel(t.Context())
			var thaw func()
			_, err := f.Write(ctx, "f", func(w io.Writer) error {
				data := noise(large)
				_, _ = w.Write(data)
				thaw = server.freeze(t)
				time.AfterFunc(100*time.Millisecond, cancel)
				_, err := w.Write(data)
				return err
			})
			wantError(t, err, context.Canceled)
			thaw()
			eventually(t, "nothing is left", func() bool { return unfinished(t, f) == nil })
			wantList(t, f, "")
		})
	}
}

func TestS3ReadResumes(t *testing.T) {
	f, server := behindRelay(t, "s3")
	data := noise(5 << 20)
	mustWrite(t, f, "f", data)
	server.cutAt.Store(1 << 20)
	wantFile(t, f, "f", data)
	if got, err := readRange(t.Context(), f, "f", 7, 3<<20); err != nil || !bytes.Equal(got, data[7:][:3<<20]) {
		t.Errorf("a range gave %d bytes, %v", len(got), err)
	}

	r, err := f.Read(t.Context(), "f", 0, -1)
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	mustWrite(t, f, "f", []byte("new"))
	_, err = io.ReadAll(r)
	wantError(t, err, nil, "replaced")
}

func TestHDFSFileReplacedWhileOpening(t *testing.T) {
	f, namenode := behindRelay(t, "hdfs")
	mustWrite(t, f, "f", []byte("old"))
	data := noise(1 << 20)
	replace := sync.OnceFunc(func() {
		if _, err := f.Write(t.Context(), "f", content(data)); err != nil {
			t.Error(err)
		}
	})
	namenode.before.Store(func(request []byte) {
		if bytes.Contains(request, []byte("getBlockLocations")) {
			replace()
		}
	})
	wantFile(t, f, "f", data)
}

func TestFrozenNamenodeIsPassedOver(t *testing.T) {
	u := mustParse(t, newURL(t, "hdfs"))
	namenodes := []*relay{newRelay(t, u.Host), newRelay(t, u.Host)}
	setHadoopConf(t, "fs.defaultFS", "hdfs://pair", "dfs.nameservices", "pair", "dfs.ha.namenodes.pair", "a,b",
		"dfs.namenode.rpc-address.pair.a", namenodes[0].address, "dfs.namenode.rpc-address.pair.b", namenodes[1].address)
	for _, host := range []string{"", "pair"} {
		f := mustOpen(t, fmt.Sprint("hdfs://", host, u.Path))
		mustWrite(t, f, "f", nil)
		for _, namenode := range namenodes {
			thaw := namenode.freeze(t)
			eventually(t, "the other namenode answers", func() bool {
				ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
				defer cancel()
				_, err := f.Stat(ctx, "f")
				return err == nil
			})
			thaw()
			namenode.down.Store(true)
			eventually(t, "the other namenode answers", func() bool {
				_, err := f.Stat(t.Context(), "f")
				return err == nil
			})
			namenode.down.Store(false)
		}
	}
}
