package streamjob

import (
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
