package fsshell

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"
)

func TestSettingsChooseTheS3ServerAndKey(t *testing.T) {
	requests := make(chan string, 100)
	scope := regexp.MustCompile(`Credential=(\w+)/\d+/(\w+)`)
	serve := func(name string) string {
		server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			signer := scope.FindStringSubmatch(r.Header.Get("Authorization"))[1:]
			requests <- fmt.Sprint(name, signer, r.Header.Get("X-Amz-Security-Token"))
		}))
		t.Cleanup(server.Close)
		return server.URL
	}
	s, inherited, given := newSession(t, "file"), serve("inherited"), serve("given")
	s.must(os.WriteFile("core-site.xml", []byte(`<configuration>
		<property><name>fs.s3a.endpoint</name><value>`+serve("site")+`</value></property>
		<property><name>fs.s3a.access.key</name><value>site</value></property>
		<property><name>fs.s3a.secret.key</name><value>s</value></property>
		<property><name>fs.s3a.bucket.other.endpoint</name><value>127.0.0.1:1</value></property>
	</configuration>`), 0o600))
	const ann = "-D fs.s3a.access.key=ann -D fs.s3a.secret.key=s -D fs.s3a.session.token=t -D fs.s3a.endpoint.region=lab -D fs.s3a.endpoint="
	for _, test := range []struct{ conf, line, request, refusal string }{
		{line: "-test -e s3a://bucket/f", request: "inherited[env home]old"},
		{line: ann + given + " -test -e s3a://bucket/f", request: "given[ann lab]t"},
		{line: "-D fs.s3a.assumed.role.arn=a -put - s3a://bucket/f", refusal: "put: fs.s3a.assumed.role.arn is not supported"},
		{conf: ".", line: "-test -e s3a://bucket/f", request: "site[site home]"},
		{conf: ".", line: ann + given + " -fs s3a://bucket -test -e /f", request: "given[ann lab]t"},
		{conf: ".", line: "-rm -r s3a://other/*", refusal: "rm: fs.s3a.bucket.other.endpoint is not supported"},
	} {
		for name, value := range map[string]string{
			"HADOOP_CONF_DIR": test.conf, "AWS_ENDPOINT_URL_S3": inherited, "AWS_REGION": "home", "AWS_ACCESS_KEY_ID": "env", "AWS_SECRET_ACCESS_KEY": "s",
			"AWS_SESSION_TOKEN": "old", "AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
		} {
			t.Setenv(name, value)
		}
		code, _, stderr := s.run(test.line)
		if refused := test.refusal != ""; (code != 0) != refused || (len(requests) == 0) != refused || !strings.HasPrefix(stderr, test.refusal) {
			t.Errorf("%s: got %d %q after %d requests", test.line, code, stderr, len(requests))
		}
		for len(requests) > 0 {
			if got := <-requests; got != test.request {
				t.Errorf("%s: got a request to %s, want %s", test.line, got, test.request)
			}
		}
	}
}
