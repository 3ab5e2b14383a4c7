package storage

import (
	"bytes"
	"context"
	"crypto/md5"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
)

// mockBucket returns a Folder on a mock server, for what SeaweedFS cannot be made to do.
func mockBucket(t *testing.T, handler http.HandlerFunc) *Folder {
	newCloud(t)
	setKeys(t, "id")
	t.Setenv("AWS_ENDPOINT_URL", serve(t, handler))
	f := openBucket(t)
	f.swept = time.Now()
	return f
}

// stallingBucket is mockBucket for a handler that stalls. The handler must work when it is asked again.
func stallingBucket(t *testing.T, handler func(w http.ResponseWriter, r *http.Request, stall func())) *Folder {
	f := mockBucket(t, func(w http.ResponseWriter, r *http.Request) {
		handler(w, r, func() {
			w.(http.Flusher).Flush()
			<-t.Context().Done()
		})
	})
	f.store.(*s3Store).silence = 500 * time.Millisecond
	return f
}

func TestS3StalledDownload(t *testing.T) {
	const text = "0123456789"
	var tries atomic.Int32
	f := stallingBucket(t, func(w http.ResponseWriter, r *http.Request, stall func()) {
		w.Header().Set("ETag", `"v1"`)
		switch tries.Add(1) {
		case 1: // before the first byte
			stall()
		case 2:
			fmt.Fprint(w, text[:4])
			stall()
		default:
			http.ServeContent(w, r, "", time.Time{}, strings.NewReader(text))
		}
	})
	wantFile(t, f, "f", []byte(text))
}

func TestS3BrokenListing(t *testing.T) {
	const first = "<ListBucketResult><Contents><Key>a</Key></Contents>"
	var tries atomic.Int32
	f := stallingBucket(t, func(w http.ResponseWriter, _ *http.Request, stall func()) {
		fmt.Fprint(w, first)
		switch tries.Add(1) {
		case 1:
			stall()
		case 2:
			w.(http.Flusher).Flush()
			panic(http.ErrAbortHandler)
		default:
			fmt.Fprint(w, "<Contents><Key>b</Key></Contents></ListBucketResult>")
		}
	})
	wantList(t, f, "", Entry{Name: "a"}, Entry{Name: "b"})

	for _, rest := range []string{"", "<IsTruncated>true</IsTruncated></ListBucketResult>"} {
		f = mockBucket(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, first, rest) })
		if entries, err := f.List(t.Context(), ""); err == nil {
			t.Errorf("a listing that ends in %q passed for whole: %v", rest, entries)
		}
	}
}

func TestS3StalledUpload(t *testing.T) {
	data := noise(8<<20 - 1) // more than the sockets hold
	var tries atomic.Int32
	var stored atomic.Bool
	f := stallingBucket(t, func(_ http.ResponseWriter, r *http.Request, _ func()) {
		if tries.Add(1) == 1 {
			<-t.Context().Done()
		} else if got, _ := io.ReadAll(r.Body); bytes.Equal(got, data) {
			stored.Store(true)
		}
	})
	if mustWrite(t, f, "f", data); !stored.Load() {
		t.Error("the server did not get the file")
	}
}

func TestSilentS3IsUnavailable(t *testing.T) {
	f := stallingBucket(t, func(_ http.ResponseWriter, _ *http.Request, stall func()) { stall() })
	short, cancel := context.WithTimeout(t.Context(), time.Millisecond)
	defer cancel()
	f.store.(*s3Store).silence = 20 * time.Millisecond
	for _, ctx := range []context.Context{short, t.Context()} {
		if _, err := f.Read(ctx, "f", 0, -1); !errors.As(err, new(*UnavailableError)) {
			t.Errorf("got %v; want an error that is worth waiting for", err)
		}
	}
}

func TestSlowUploadIsNoStall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		defer near.Close()
		conn := idleTimeoutConn{near, s3Silence}
		answered := make(chan error)
		go func() {
			_, err := conn.Read(make([]byte, 1))
			answered <- err
		}()
		go func() { _, _ = io.Copy(io.Discard, far) }()
		for range 10 {
			time.Sleep(s3Silence - time.Second) // on the fake clock
			_, err := conn.Write([]byte("x"))
			must(t, err)
		}
		sent := time.Now()
		if err := <-answered; !errors.Is(err, os.ErrDeadlineExceeded) || time.Since(sent) != s3Silence {
			t.Errorf("got %v, %v after the last byte", err, time.Since(sent))
		}
	})
}

func TestS3RegionLookup(t *testing.T) {
	for name, answer := range map[string]http.HandlerFunc{
		"location": func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprint(w, "<LocationConstraint>far</LocationConstraint>")
		},
		"header": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set(regionHeader, "far")
			w.WriteHeader(http.StatusForbidden)
		},
		"text of an error": func(w http.ResponseWriter, _ *http.Request) {
			refuse(w, http.StatusBadRequest, "<Error><Code>AuthorizationHeaderMalformed</Code><Region>far</Region></Error>")
		},
	} {
		t.Run(name, func(t *testing.T) {
			var lookups atomic.Int32
			f := mockBucket(t, func(w http.ResponseWriter, r *http.Request) {
				if !r.URL.Query().Has("location") {
					if _, region := signer(r); region != "far" {
						t.Errorf("signed for the region %q", region)
					}
					return
				}
				switch lookups.Add(1) {
				case 1:
					w.WriteHeader(http.StatusServiceUnavailable)
				case 2:
					panic(http.ErrAbortHandler)
				default:
					answer(w, r)
				}
			})
			t.Setenv("AWS_REGION", "")
			mustRemove(t, f, "f")
			if mustRemove(t, f, "f"); lookups.Load() != 3 {
				t.Errorf("asked %d times, want 3", lookups.Load())
			}
		})
	}
}

type httpClientFunc func(*http.Request) (*http.Response, error)

func (f httpClientFunc) Do(r *http.Request) (*http.Response, error) { return f(r) }

// Nothing is sent here. Amazon answers with a redirect if it is asked in the wrong region.
func TestS3Hosts(t *testing.T) {
	for endpoint, want := range map[string]string{
		"":                                   "HEAD bucket.s3.us-east-1.amazonaws.com/",
		"https://s3.amazonaws.com":           "HEAD bucket.s3.us-east-1.amazonaws.com/",
		"https://s3-eu-west-1.amazonaws.com": "HEAD bucket.s3.eu-west-1.amazonaws.com/",
		"https://oss.aliyuncs.com":           "GET bucket.oss.aliyuncs.com/",
		"https://s3.dualstack.eu-west-1.amazonaws.com": "GET bucket.s3.dualstack.eu-west-1.amazonaws.com/",
		"https://s3-lab.eu-west-1.elb.amazonaws.com":   "GET s3-lab.eu-west-1.elb.amazonaws.com/bucket",
		"http://ec2-lab.compute-1.amazonaws.com:9000":  "GET ec2-lab.compute-1.amazonaws.com:9000/bucket",
		"https://store.example:9000/":                  "GET store.example:9000/bucket",
	} {
		f := mockBucket(t, nil)
		t.Setenv("AWS_REGION", "")
		t.Setenv("AWS_ENDPOINT_URL", endpoint)
		client, err := f.store.(*s3Store).configure(t.Context())
		must(t, err)
		var got string
		client.Client = s3.New(client.Options(), func(o *s3.Options) {
			o.HTTPClient = httpClientFunc(func(r *http.Request) (*http.Response, error) {
				got = r.Method + " " + r.URL.Host + r.URL.Path
				return &http.Response{StatusCode: http.StatusMovedPermanently, Header: http.Header{regionHeader: {"ap-south-1"}}, Body: http.NoBody}, nil
			})
		})
		if region, err := client.findRegion(t.Context(), "bucket"); got != want || region != "ap-south-1" {
			t.Errorf("%q: asked %q, want %q; found %q, %v", endpoint, got, want, region, err)
		}
	}
}

// The mock is as strict as a bucket with Object Lock, and knows as little as an old server.
func TestS3RequestsSuitAnyServer(t *testing.T) {
	var checked atomic.Int32
	f := mockBucket(t, nil)
	// Only with TLS would the library send a checksum as a trailer.
	endpoint, bundle := serveTLS(t, func(w http.ResponseWriter, r *http.Request) {
		query := r.URL.Query()
		sent := strings.ToLower(fmt.Sprint(r.Header, query))
		for _, novelty := range []string{"checksum", "trailer", "aws-chunked", "accept-encoding", "100-continue", "x-id"} {
			if strings.Contains(sent, novelty) {
				t.Errorf("%s %s has %s", r.Method, r.URL, novelty)
			}
		}
		if body, _ := io.ReadAll(r.Body); r.Method == http.MethodPut || query.Has("delete") {
			checked.Add(1)
			if sum := md5.Sum(body); r.Header.Get("Content-MD5") != base64.StdEncoding.EncodeToString(sum[:]) {
				t.Errorf("%s %s has the checksum %q", r.Method, r.URL, r.Header.Get("Content-MD5"))
			}
		}
		switch {
		case r.Method == http.MethodHead:
			w.WriteHeader(http.StatusNotFound)
		case query.Has("uploads"):
			fmt.Fprint(w, "<InitiateMultipartUploadResult><UploadId>1</UploadId></InitiateMultipartUploadResult>")
		case r.Method == http.MethodPost && query.Has("uploadId"):
			fmt.Fprint(w, "<CompleteMultipartUploadResult><ETag>tag</ETag></CompleteMultipartUploadResult>")
		case query.Has("list-type"):
			fmt.Fprint(w, "<ListBucketResult><Contents><Key>dir/f</Key></Contents></ListBucketResult>")
		}
	})
	t.Setenv("AWS_ENDPOINT_URL", endpoint)
	t.Setenv("AWS_CA_BUNDLE", bundle)
	for _, size := range []int{0, 10, 8<<20 + 1} {
		mustWrite(t, f, "dir/f", noise(size))
	}
	must(t, f.RemoveAll(t.Context(), "dir"))
	if checked.Load() != 6 {
		t.Errorf("%d requests had a checksum; want two files, a note, two parts and a delete", checked.Load())
	}
}

func TestS3ObjectLock(t *testing.T) {
	f := mustOpen(t, newURL(t, "s3"))
	client, err := f.store.(*s3Store).connect(t.Context(), "")
	must(t, err)
	bucket := fmt.Sprint("locked-", time.Now().UnixNano())
	_, err = client.CreateBucket(t.Context(), &s3.CreateBucketInput{Bucket: &bucket, ObjectLockEnabledForBucket: new(true)})
	must(t, err)
	_, err = client.PutObjectLockConfiguration(t.Context(), &s3.PutObjectLockConfigurationInput{Bucket: &bucket, ObjectLockConfiguration: &types.ObjectLockConfiguration{
		ObjectLockEnabled: types.ObjectLockEnabledEnabled,
		Rule:              &types.ObjectLockRule{DefaultRetention: &types.DefaultRetention{Mode: types.ObjectLockRetentionModeGovernance, Days: new(int32(1))}},
	}})
	must(t, err)
	locked := mustOpen(t, "s3://"+bucket)
	for _, size := range []int{10, large} {
		mustWrite(t, locked, fmt.Sprint(size), noise(size))
		wantFile(t, locked, fmt.Sprint(size), noise(size))
	}
}

func TestS3KeysThatXMLCannotHold(t *testing.T) {
	f := mustOpen(t, newURL(t, "s3"))
	const name = "a\x01 +%20&é"
	mustWrite(t, f, "dir/"+name, []byte("x"))
	must(t, f.Rename(t.Context(), Move{"dir", "new +"}))
	wantList(t, f, "new +", Entry{Name: name, Size: 1})
	_, err := f.Stat(t.Context(), "dir/"+name)
	wantError(t, err, fs.ErrNotExist)
}

// The source of a move must not be deleted on the strength of a status alone.
func TestS3CopyWithoutResult(t *testing.T) {
	f := mockBucket(t, func(_ http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodHead && r.Method != http.MethodPut {
			t.Errorf("went on to %s %s", r.Method, r.URL)
		}
	})
	wantError(t, f.Rename(t.Context(), Move{"a", "b"}), errCutShort)
}

// Neither may pass for a missing file, or a caller would conclude that its data is gone.
func TestWrongBucketOrKey(t *testing.T) {
	base := newURL(t, "s3")
	refused := func(f *Folder, words string, ops ...string) {
		t.Helper()
		for _, op := range ops {
			err := everyCall(f, "f")[op](t.Context())
			if wantError(t, err, nil, f.URL("f"), words); errors.Is(err, fs.ErrNotExist) {
				t.Errorf("%q passes for a missing file", err)
			}
		}
	}
	// SeaweedFS makes a bucket for an administrator who writes to it.
	refused(mustOpen(t, "s3://drover-has-no-such-bucket/a"), "create the bucket", "read", "stat", "list")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "wrong")
	refused(mustOpen(t, base), "credentials", "write", "read", "stat", "list", "remove")
}
