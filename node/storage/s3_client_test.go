package storage

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// A cloud is a mock S3 server and a mock metadata service, both on loopback, in an
// environment that holds no credentials.
type cloud struct {
	file  string       // where the credentials file is looked for
	asked atomic.Int32 // requests to the metadata service
	key   atomic.Value // the access key of the last request to S3
}

func newCloud(t *testing.T) *cloud {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.Contains(name, "AWS_") {
			t.Setenv(name, "")
		}
	}
	home := t.TempDir()
	c := &cloud{file: filepath.Join(home, ".aws", "credentials")}
	if err := os.Mkdir(filepath.Dir(c.file), 0o700); err != nil {
		t.Fatal(err)
	}
	s3 := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, scope, _ := strings.Cut(r.Header.Get("Authorization"), "Credential=")
		key, _, _ := strings.Cut(scope, "/")
		c.key.Store(key)
		w.WriteHeader(http.StatusNoContent)
	}))
	t.Cleanup(s3.Close)
	metadata := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c.asked.Add(1)
		if !strings.HasSuffix(r.URL.Path, "/worker") {
			fmt.Fprint(w, "worker") // serves as the token, and as the list of roles
			return
		}
		fmt.Fprintf(w, `{"Code": "Success", "AccessKeyId": "role", "SecretAccessKey": "s", "Expiration": %q}`, time.Now().Add(time.Hour).Format(time.RFC3339))
	}))
	t.Cleanup(metadata.Close)
	t.Setenv("HOME", home)
	t.Setenv("AWS_REGION", "us-east-1")
	t.Setenv("AWS_ENDPOINT_URL", s3.URL)
	t.Setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", metadata.URL)
	if instanceRole().Endpoint != metadata.URL {
		t.Fatal("the mock is not where a role would be asked for")
	}
	return c
}

func (c *cloud) wantKey(t *testing.T, f *Folder, want string) {
	t.Helper()
	if mustRemove(t, f, "f"); c.key.Load() != want {
		t.Errorf("signed with %q, want %q", c.key.Load(), want)
	}
}

func TestInstanceRoleOnlyOnRequest(t *testing.T) {
	c := newCloud(t)
	f := mustOpen(t, "s3://bucket")
	for _, value := range []string{"", "0", "true"} {
		t.Setenv("DROVER_AWS_INSTANCE_ROLE", value)
		for _, call := range everyCall(f, "f") {
			err := call(t.Context())
			wantError(t, err, nil, "s3://bucket/f", "AWS_ACCESS_KEY_ID", "DROVER_AWS_INSTANCE_ROLE=1")
			if errors.Is(err, fs.ErrNotExist) {
				t.Errorf("%q passes for a missing object", err)
			}
		}
	}
	if c.asked.Load() != 0 || c.key.Load() != nil {
		t.Fatalf("%d requests for metadata, and one to S3 with key %v", c.asked.Load(), c.key.Load())
	}

	t.Setenv("DROVER_AWS_INSTANCE_ROLE", "1")
	c.wantKey(t, f, "role")
	asked := c.asked.Load()
	if c.wantKey(t, f, "role"); c.asked.Load() != asked {
		t.Error("the role is fetched for every request")
	}
}

func TestCredentialsInOrder(t *testing.T) {
	c := newCloud(t)
	t.Setenv("DROVER_AWS_INSTANCE_ROLE", "1")
	writeLocal(t, c.file, "\ufeff[default]\r\n\r\naws_access_key_id = file \r\naws_secret_access_key=s\r\n[other]\r\naws_access_key_id=other\r\naws_secret_access_key=s")
	c.wantKey(t, mustOpen(t, "s3://bucket"), "file")
	t.Setenv("AWS_PROFILE", "other")
	c.wantKey(t, mustOpen(t, "s3://bucket"), "other")

	t.Setenv("AWS_ACCESS_KEY_ID", "variable")
	f := mustOpen(t, "s3://bucket")
	wantError(t, f.Remove(t.Context(), "f"), nil, "set both")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "s")
	c.wantKey(t, f, "variable")
	if c.asked.Load() != 0 {
		t.Error("the metadata service was asked, though there were keys")
	}
}

func TestBadS3Settings(t *testing.T) {
	c := newCloud(t)
	writeLocal(t, c.file, "[default]\naws_secret_access_key hunter2\n")
	refused := func(words string) {
		t.Helper()
		err := mustOpen(t, "s3://bucket").Remove(t.Context(), "f")
		if wantError(t, err, nil, words); strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q shows the secret", err)
		}
	}
	refused("delimiter")
	for _, endpoint := range []string{"127.0.0.1:1", "http://", "http://127.0.0.1:1/bucket", "http://id:hunter2@127.0.0.1:1"} {
		t.Setenv("AWS_ENDPOINT_URL", endpoint)
		refused("AWS_ENDPOINT_URL")
	}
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
