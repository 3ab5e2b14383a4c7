package storage

import (
	"strings"
	"testing"
)

func TestCheckEncryption(t *testing.T) {
	for setting, want := range map[string]struct{ noRead, noWrite bool }{
		"fs.s3a.encryption.algorithm=SSE-KMS":                       {noWrite: true},
		"fs.s3a.encryption.key=hunter2":                             {noWrite: true},
		"fs.s3a.server-side-encryption-algorithm=AES256":            {noWrite: true},
		"fs.s3a.server-side-encryption.key=hunter2":                 {noWrite: true},
		"fs.s3n.server-side-encryption-algorithm=AES256":            {noWrite: true},
		"fs.s3.enableServerSideEncryption=true":                     {noWrite: true},
		"fs.s3a.bucket.logs.encryption.algorithm=DSSE-KMS":          {noWrite: true},
		"fs.s3a.encryption.algorithm= cse-kms":                      {true, true},
		"fs.s3a.bucket.logs.server-side-encryption-algorithm=SSE-C": {true, true},
		"fs.s3a.encryption.algorithm= ":                             {},
		"fs.s3a.encryption.cse.v1.compatibility.enabled=false":      {},
		"fs.s3a.bucket.other.encryption.algorithm=SSE-C":            {},
		"fs.s3a.bucket.logs.old.encryption.algorithm=SSE-C":         {},
		"dfs.encryption.key.provider.uri=kms://host":                {},
	} {
		key, value, _ := strings.Cut(setting, "=")
		settings := S3Settings{key: value}
		for writing, refused := range map[bool]bool{false: want.noRead, true: want.noWrite} {
			err := settings.CheckEncryption("s3://logs/100%", writing)
			if (err != nil) != refused || refused && (!strings.Contains(err.Error(), key) || strings.Contains(err.Error(), "hunter2")) {
				t.Errorf("%s, writing %v: got %v", setting, writing, err)
			}
		}
		must(t, settings.CheckEncryption("hdfs://logs/f", true))
	}
}
