package storage

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// A cloud has mocks of S3, STS and the metadata services, all on loopback, in an
// environment that holds no credentials.
type cloud struct {
	credentials, config string // where the files are looked for
	s3, metadata        string // URLs; the first serves STS too

	asked   atomic.Int32 // requests to the metadata services
	assumed atomic.Int32 // requests to STS
	key     atomic.Value // the access key of the last request to S3
	region  atomic.Value // and its region
}

func newCloud(t *testing.T) *cloud {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.Contains(name, "AWS_") {
			t.Setenv(name, "")
		}
	}
	home := t.TempDir()
	c := &cloud{credentials: filepath.Join(home, ".aws", "credentials"), config: filepath.Join(home, ".aws", "config")}
	must(t, os.Mkdir(filepath.Dir(c.config), 0o700))
	c.s3 = serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			c.serveSTS(w, r)
			return
		}
		key, region := signer(r)
		c.key.Store(key)
		c.region.Store(region)
	})
	c.metadata = serve(t, func(w http.ResponseWriter, r *http.Request) {
		c.asked.Add(1)
		w.Header().Set("X-Aws-Ec2-Metadata-Token-Ttl-Seconds", "3600")
		if name := filepath.Base(r.URL.Path); name == "instance" || name == "container" {
			fmt.Fprintf(w, `{"Code": "Success", "AccessKeyId": %q, "SecretAccessKey": "s", "Token": "t", "Expiration": %q}`, name, inAnHour())
			return
		}
		fmt.Fprint(w, "instance") // serves as the token, and as the list of roles
	})
	t.Setenv("HOME", home)
	t.Setenv("AWS_REGION", "us-east-1")
	t.Setenv("AWS_ENDPOINT_URL", c.s3)
	t.Setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", c.metadata)
	return c
}

// serveSTS gives out a key that says who became what, such as "ann>admin".
func (c *cloud) serveSTS(w http.ResponseWriter, r *http.Request) {
	c.assumed.Add(1)
	caller, _ := signer(r)
	switch role := filepath.Base(r.FormValue("RoleArn")); role {
	case "forbidden":
		refuse(w, http.StatusForbidden, "<ErrorResponse><Error><Code>AccessDenied</Code></Error></ErrorResponse>")
	case "busy":
		w.WriteHeader(http.StatusServiceUnavailable)
	default:
		fmt.Fprintf(w, `<%[1]sResponse><%[1]sResult><Credentials><AccessKeyId>%s&gt;%s</AccessKeyId><SecretAccessKey>s</SecretAccessKey>
			<SessionToken>t</SessionToken><Expiration>%s</Expiration></Credentials></%[1]sResult></%[1]sResponse>`,
			r.FormValue("Action"), caller+r.FormValue("WebIdentityToken"), role, inAnHour())
	}
}

func inAnHour() string { return time.Now().Add(time.Hour).UTC().Format(time.RFC3339) }

func serve(t *testing.T, handler http.HandlerFunc) (url string) {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// serveTLS offers HTTP/2, as many real servers do. It also returns the file of its certificate.
func serveTLS(t *testing.T, handler http.HandlerFunc) (url, bundle string) {
	server := httptest.NewUnstartedServer(handler)
	server.EnableHTTP2, server.TLS = true, &tls.Config{NextProtos: []string{"h2", "http/1.1"}}
	server.StartTLS()
	t.Cleanup(server.Close)
	bundle = filepath.Join(t.TempDir(), "ca.pem")
	writeLocal(t, bundle, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	return server.URL, bundle
}

func refuse(w http.ResponseWriter, status int, text string) {
	w.WriteHeader(status)
	fmt.Fprint(w, text)
}

// signer returns the access key and the region with which a request was signed.
func signer(r *http.Request) (key, region string) {
	_, scope, _ := strings.Cut(r.Header.Get("Authorization"), "Credential=")
	fields := strings.Split(scope+"//", "/")
	return fields[0], fields[2]
}

// openBucket returns a Folder that fails the test rather than connect to anything but loopback.
func openBucket(t *testing.T) *Folder {
	f := mustOpen(t, "s3://bucket")
	f.store.(*s3Store).dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		if !strings.HasPrefix(address, "127.0.0.1:") {
			t.Errorf("a request was for %s", address)
			return nil, fs.ErrPermission
		}
		return new(net.Dialer).DialContext(ctx, network, address)
	}
	return f
}

func (c *cloud) wantKey(t *testing.T, f *Folder, want string) {
	t.Helper()
	if mustRemove(t, f, "f"); c.key.Load() != want {
		t.Errorf("signed with %q, want %q", c.key.Load(), want)
	}
}

// wantRefusal checks that a call fails for good, before any request to S3 or for metadata.
func (c *cloud) wantRefusal(t *testing.T, words ...string) {
	t.Helper()
	err := openBucket(t).Remove(t.Context(), "f")
	wantError(t, err, nil, words...)
	if strings.Contains(err.Error(), "hunter2") || errors.As(err, new(*UnavailableError)) || errors.Is(err, fs.ErrNotExist) {
		t.Errorf("%q shows the secret, or passes for an outage or a missing file", err)
	}
	if c.asked.Load() != 0 || c.key.Load() != nil {
		t.Errorf("%d requests for metadata, and one to S3 with key %v", c.asked.Load(), c.key.Load())
	}
}

func setKeys(t *testing.T, id string) {
	t.Setenv("AWS_ACCESS_KEY_ID", id)
	t.Setenv("AWS_SECRET_ACCESS_KEY", "s")
}

func setWebIdentity(t *testing.T) {
	token := filepath.Join(t.TempDir(), "token")
	writeLocal(t, token, "pod")
	t.Setenv("AWS_WEB_IDENTITY_TOKEN_FILE", token)
	t.Setenv("AWS_ROLE_ARN", roleARN+"web")
}

const (
	roleARN = "arn:aws:iam::123456789012:role/"
	annKeys = "aws_access_key_id = ann\naws_secret_access_key = hunter2\n"
)

func TestMachineRoleOnlyOnRequest(t *testing.T) {
	for key, prepare := range map[string]func(*testing.T, *cloud){
		"instance": func(t *testing.T, c *cloud) { writeLocal(t, c.config, "[default]\ndefaults_mode = auto\n") },
		"container": func(t *testing.T, c *cloud) {
			t.Setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", c.metadata+"/container")
		},
		"pod>web": func(t *testing.T, _ *cloud) { setWebIdentity(t) },
		"instance>admin": func(t *testing.T, c *cloud) {
			writeLocal(t, c.config, "[default]\ncredential_source = Ec2InstanceMetadata\nrole_arn = "+roleARN+"admin")
		},
		"container>first>second": func(t *testing.T, c *cloud) {
			t.Setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", c.metadata+"/container")
			writeLocal(t, c.config, "[default]\nsource_profile = a\nrole_arn = "+roleARN+"second\n"+
				"[profile a]\ncredential_source = EcsContainer\nrole_arn = "+roleARN+"first")
		},
	} {
		t.Run(key, func(t *testing.T) {
			c := newCloud(t)
			prepare(t, c)
			f := openBucket(t)
			for _, value := range []string{"", "0", "true"} {
				t.Setenv("DROVER_AWS_INSTANCE_ROLE", value)
				for _, call := range everyCall(f, "f") {
					wantError(t, call(t.Context()), fs.ErrInvalid, "s3://bucket/f", "DROVER_AWS_INSTANCE_ROLE=1")
				}
				c.wantRefusal(t)
			}

			t.Setenv("DROVER_AWS_INSTANCE_ROLE", "1")
			c.wantKey(t, f, key)
			fetches := c.asked.Load() + c.assumed.Load()
			f.store.(*s3Store).filesRead = time.Time{} // as after a minute
			if c.wantKey(t, f, key); c.asked.Load()+c.assumed.Load() != fetches {
				t.Error("credentials that are still good were fetched again")
			}
		})
	}
}

func TestCredentialsInOrder(t *testing.T) {
	c := newCloud(t)
	t.Setenv("DROVER_AWS_INSTANCE_ROLE", "1")
	setWebIdentity(t)
	writeLocal(t, c.credentials, "\ufeff[default]\r\n\r\naws_access_key_id = file \r\naws_secret_access_key=s\r\n[other] # mine\r\naws_access_key_id=other\r\naws_secret_access_key=s")
	c.wantKey(t, openBucket(t), "file")
	t.Setenv("AWS_PROFILE", "other")
	c.wantKey(t, openBucket(t), "other")

	t.Setenv("AWS_ACCESS_KEY_ID", "variable")
	f := openBucket(t)
	wantError(t, f.Remove(t.Context(), "f"), nil, "set both")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "s")
	c.wantKey(t, f, "variable")
	t.Setenv("AWS_PROFILE", "of another user")
	c.wantKey(t, openBucket(t), "variable")
	if c.asked.Load()+c.assumed.Load() != 0 {
		t.Error("a role was asked for, though there were keys")
	}
}

func TestProfiles(t *testing.T) {
	for key, config := range map[string]string{
		"ann>admin": "[profile p]\nsource_profile = base\nrole_arn = " + roleARN + "admin",
		"ann>same":  "[profile p]\nrole_arn = " + roleARN + "same\n" + annKeys,
		"ann>self":  "[profile p]\nsource_profile = p\nrole_arn = " + roleARN + "self\n" + annKeys,
		"ann>a>b":   "[profile p]\nsource_profile = a\nrole_arn = " + roleARN + "b\n[profile a]\nsource_profile = base\nrole_arn = " + roleARN + "a",
	} {
		t.Run(key, func(t *testing.T) {
			c := newCloud(t)
			t.Setenv("AWS_PROFILE", "p")
			t.Setenv("AWS_REGION", "")
			writeLocal(t, c.credentials, "[base]\n"+annKeys)
			writeLocal(t, c.config, config)
			c.wantKey(t, openBucket(t), key)
		})
	}
}

func TestCredentialProcess(t *testing.T) {
	const process = `credential_process = read line || echo '{"Version": 1, "AccessKeyId": "program", "SecretAccessKey": "s"}'`
	for key, config := range map[string]string{
		"program":       "[default]\n" + process,
		"program>admin": "[default]\nsource_profile = base\nrole_arn = " + roleARN + "admin\n[profile base]\n" + process,
	} {
		c := newCloud(t)
		t.Setenv("PATH", "")
		data := filepath.Join(t.TempDir(), "stdin")
		writeLocal(t, data, "the user's data, which the program must not read\n")
		stdin, err := os.Open(data)
		must(t, err)
		defer stdin.Close()
		defer func(old *os.File) { os.Stdin = old }(os.Stdin)
		os.Stdin = stdin
		writeLocal(t, c.config, config)
		c.wantKey(t, openBucket(t), key)
	}
}

func TestChangedProfileIsNoticed(t *testing.T) {
	c := newCloud(t)
	f := openBucket(t)
	for _, key := range []string{"old", "new"} {
		writeLocal(t, c.credentials, "[default]\naws_secret_access_key = s\naws_access_key_id = "+key)
		c.wantKey(t, f, key)
		f.store.(*s3Store).filesRead = time.Now().Add(-time.Minute)
	}
}

func TestProfileNamesServerAndRegion(t *testing.T) {
	for name, config := range map[string]string{
		"endpoint_url": "endpoint_url = URL\n",
		"services":     "endpoint_url = http://127.0.0.1:1\nservices = s\n[services s]\ns3 =\n  endpoint_url = URL\nsts =\n  endpoint_url = URL\n",
	} {
		t.Run(name, func(t *testing.T) {
			c := newCloud(t)
			t.Setenv("AWS_ENDPOINT_URL", "")
			t.Setenv("AWS_REGION", "")
			writeLocal(t, c.config, "[default]\nregion = lab\nrole_arn = "+roleARN+"admin\n"+annKeys+strings.ReplaceAll(config, "URL", c.s3))
			if c.wantKey(t, openBucket(t), "ann>admin"); c.region.Load() != "lab" {
				t.Errorf("signed for the region %q", c.region.Load())
			}

			var reached atomic.Bool
			t.Setenv("AWS_ENDPOINT_URL", serve(t, func(http.ResponseWriter, *http.Request) { reached.Store(true) }))
			t.Setenv("AWS_ENDPOINT_URL_S3", "")
			setKeys(t, "job")
			if mustRemove(t, openBucket(t), "f"); !reached.Load() || c.key.Load() == "job" {
				t.Error("the profile's server came before the variable's")
			}
		})
	}
}

func TestPrivateStoreIsFreeOfAmazonsRules(t *testing.T) {
	for _, variable := range []string{"", "lab_1"} {
		c := newCloud(t)
		t.Setenv("AWS_REGION", variable)
		writeLocal(t, c.config, "[default]\nregion = lab_2\nuse_dualstack_endpoint = true\nuse_fips_endpoint = true\n"+annKeys)
		if c.wantKey(t, openBucket(t), "ann"); c.region.Load() != cmp.Or(variable, "lab_2") {
			t.Errorf("with AWS_REGION=%s, signed for the region %q", variable, c.region.Load())
		}
	}
}

func TestProfileNamesCertificates(t *testing.T) {
	c := newCloud(t)
	endpoint, bundle := serveTLS(t, func(http.ResponseWriter, *http.Request) {})
	t.Setenv("AWS_ENDPOINT_URL", endpoint)
	setKeys(t, "id")
	c.wantRefusal(t, "certificate")

	writeLocal(t, c.config, "[default]\nca_bundle = "+bundle)
	mustRemove(t, openBucket(t), "f")
}

func TestBadProfileLeadsToNoOtherIdentity(t *testing.T) {
	const role = "[default]\nrole_arn = " + roleARN
	for name, test := range map[string]struct{ profile, credentials, config, words string }{
		"no such profile":    {profile: "typo", credentials: "[default]\n" + annKeys, words: `"typo" is in neither`},
		"one key":            {credentials: "[default]\naws_secret_access_key = hunter2", words: "partial credentials"},
		"empty keys":         {credentials: "[default]\naws_access_key_id =\naws_secret_access_key =", words: "gives no keys"},
		"misspelt keys":      {credentials: "[default]\naccess_key = ann\nsecret_key = hunter2", words: "gives no keys"},
		"misspelt heading":   {credentials: "[profile default]\n" + annKeys, words: "gives no keys"},
		"no equals sign":     {credentials: "[default]\naws_secret_access_key hunter2\n", words: "line 2 of"},
		"unclosed heading":   {credentials: "[default]\n" + annKeys + "[other\n" + annKeys, words: "line 4 of"},
		"UTF-16":             {credentials: "\xff\xfe[\x00d\x00]\x00\n\x00", words: "UTF-8"},
		"role alone":         {config: role + "admin", words: "needs a source_profile"},
		"no source profile":  {config: role + "admin\nsource_profile = typo", words: "typo"},
		"source but no role": {config: "[default]\nsource_profile = default\n" + annKeys, words: "requires role_arn"},
		"role is refused":    {config: role + "forbidden\n" + annKeys, words: "AccessDenied"},
		"MFA":                {config: role + "admin\nmfa_serial = 1\n" + annKeys, words: "MFA code"},
		"program fails":      {config: "[default]\ncredential_process = false", words: "credential_process"},
		"program prints ill": {config: "[default]\ncredential_process = echo hunter2", words: "credential_process"},
		"half of SSO":        {config: "[default]\nsso_account_id = 1", words: "sso_start_url"},
		"no services":        {config: "[default]\nservices = typo\n" + annKeys, words: "[services typo]"},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCloud(t)
			t.Setenv("DROVER_AWS_INSTANCE_ROLE", "1")
			t.Setenv("AWS_PROFILE", test.profile)
			writeLocal(t, c.credentials, test.credentials)
			writeLocal(t, c.config, test.config)
			c.wantRefusal(t, test.words)
		})
	}
	t.Run("unreadable", func(t *testing.T) {
		c := newCloud(t)
		t.Setenv("DROVER_AWS_INSTANCE_ROLE", "1")
		must(t, os.Mkdir(c.credentials, 0o700)) // which not even root can read
		c.wantRefusal(t, "cannot read "+c.credentials)
	})
}

func TestOutageOfSTSIsWorthWaitingFor(t *testing.T) {
	c := newCloud(t)
	writeLocal(t, c.config, "[default]\nrole_arn = "+roleARN+"busy\n"+annKeys)
	if err := openBucket(t).Remove(t.Context(), "f"); !errors.As(err, new(*UnavailableError)) || c.key.Load() != nil {
		t.Errorf("got %v, after a request with the key %v", err, c.key.Load())
	}
}

func TestBadEndpoint(t *testing.T) {
	c := newCloud(t)
	setKeys(t, "id")
	for _, endpoint := range []string{"127.0.0.1:1", "http://", "http://127.0.0.1:1/bucket", "http://id:hunter2@127.0.0.1:1"} {
		t.Setenv("AWS_ENDPOINT_URL", endpoint)
		c.wantRefusal(t, "AWS_ENDPOINT_URL")
	}
}
