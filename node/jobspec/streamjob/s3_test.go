package streamjob

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestEncryptionInS3IsNotIgnored(t *testing.T) {
	const algorithm, older = "fs.s3a.encryption.algorithm", "fs.s3a.server-side-encryption-algorithm"
	inFolder(t, map[string]string{
		"conf/core-site.xml": "<configuration><property><name>" + older + "</name><value>AES256</value></property></configuration>",
	})
	check := func(text, refused string) {
		t.Helper()
		if _, err := Parse(line(text)); (err != nil) != (refused != "") || err != nil && !strings.HasPrefix(err.Error(), refused+" is not supported") {
			t.Errorf("%s: got %v, want a refusal of %q", text, err, refused)
		}
	}
	check("-D "+algorithm+"=SSE-KMS -output s3a://bucket/out", algorithm)
	check("-D "+algorithm+"=SSE-KMS -input s3a://bucket/in", "")
	check("-D "+algorithm+"=CSE-KMS -input s3a://bucket/in", algorithm)
	check("-D "+algorithm+"=CSE-KMS -files s3a://bucket/f", algorithm)
	check("-conf conf/core-site.xml -output s3n://bucket/out", older)

	t.Setenv("HADOOP_CONF_DIR", "conf")
	check("-output s3a://bucket/out", older)
	check("-D "+older+"= -output s3a://bucket/out", "")
	check("-output out", "")
}

func TestS3SettingsOfTheSiteGoOnlyWithAJobThatUsesS3(t *testing.T) {
	inFolder(t, map[string]string{"conf/core-site.xml": `<configuration>
		<property><name>fs.s3a.endpoint</name><value>127.0.0.1:1</value></property>
		<property><name>fs.s3a.access.key</name><value>hush1</value></property>
		<property><name>fs.s3a.secret.key</name><value>hush2</value></property>
		<property><name>fs.s3a.bucket.other.endpoint</name><value>127.0.0.1:2</value></property>
	</configuration>`})
	t.Setenv("HADOOP_CONF_DIR", "conf")
	if c := parse(t, "-output out"); len(c.StorageEnv)+len(c.spec.Secrets)+len(c.spec.Env) > 0 {
		t.Errorf("a job that does not use S3 got %s", c.spec)
	}
	for _, text := range []string{"-input s3a://bucket/in", "-output s3a://bucket/out", "-files s3a://bucket/f", "-fs s3a://bucket"} {
		c := parse(t, text)
		const want = "[AWS_ACCESS_KEY_ID=hush1 AWS_SECRET_ACCESS_KEY=hush2] [AWS_SESSION_TOKEN= AWS_ENDPOINT_URL=https://127.0.0.1:1]"
		if got := fmt.Sprintf("%s %s", c.spec.Secrets, c.spec.Env); got != want || !slices.Contains(c.StorageEnv, "AWS_ENDPOINT_URL_S3=https://127.0.0.1:1") {
			t.Errorf("%s: the tasks get %s, and the submitter %s", text, got, c.StorageEnv)
		}
		if kept := c.spec.WithoutSecrets().String(); strings.Contains(kept, "hush") || !strings.Contains(kept, "fs.s3a.endpoint=https://127.0.0.1:1") {
			t.Errorf("%s: the history must have the server and no secret: %s", text, kept)
		}
	}
	for text, want := range map[string]string{
		"-input s3a://other/in":                                 "fs.s3a.bucket.other.endpoint is not supported",
		"-D fs.s3a.assumed.role.arn=a -input s3a://bucket/in":   "fs.s3a.assumed.role.arn is not supported",
		"-cmdenv AWS_ACCESS_KEY_ID=hush3 -input s3a://bucket/f": "-cmdenv AWS_ACCESS_KEY_ID differs",
	} {
		if _, err := Parse(line(text)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hush") {
			t.Errorf("%s: got %v, want %s", text, err, want)
		}
	}
}
