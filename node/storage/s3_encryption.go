package storage

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// CheckEncryption returns an error if the settings ask for an encryption at a URL in S3, since
// Drover leaves that to the bucket. Unless the caller is to write there, it objects only to the
// methods for which a reader needs the key: SSE-C, and encryption by the client.
func (s S3Settings) CheckEncryption(rawURL string, writing bool) error {
	bucket := bucketOf(rawURL)
	if bucket == "" {
		return nil
	}
	for _, key := range slices.Sorted(maps.Keys(s)) {
		// The value is never shown, since it may be a key.
		switch value := strings.ToUpper(s.first(key)); {
		case !isEncryptionSetting(key, bucket), value == "", value == "FALSE":
		case value == "SSE-C", strings.HasPrefix(value, "CSE-"):
			return fmt.Errorf("%[1]s is not supported, as Drover holds no encryption keys: give -D %[1]s= if the files in s3://%s need none", key, bucket)
		case writing:
			return fmt.Errorf("%[1]s is not supported: set the default encryption of s3://%s, and give -D %[1]s=", key, bucket)
		}
	}
	return nil
}

// isEncryptionSetting reports whether a key is about encryption, in all buckets or in this one.
func isEncryptionSetting(key, bucket string) bool {
	name, ok := strings.CutPrefix(key, "fs.s3a.bucket."+bucket+".")
	if !ok {
		if !strings.HasPrefix(key, "fs.s3") || strings.HasPrefix(key, "fs.s3a.bucket.") {
			return false
		}
		_, name, _ = strings.Cut(strings.TrimPrefix(key, "fs."), ".")
	}
	return strings.HasPrefix(name, "encryption") || strings.HasPrefix(name, "server-side-encryption") ||
		strings.Contains(strings.ToLower(name), "serversideencryption") // as on Amazon EMR
}
