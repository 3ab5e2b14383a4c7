package storage

import (
	"strings"
	"testing"
)

func TestOpen(t *testing.T) {
	for rawURL, want := range map[string]string{
		"file:///a/b/":            "file:///a/b/n",
		"file:/a":                 "file:///a/n",
		"FILE://localhost/a//b":   "file:///a/b/n",
		"file:///":                "file:///n",
		"file:///a b/%25%23%3F:,": "file:///a%20b/%25%23%3F:,/n",
		"hdfs://nn:9000/a@b":      "hdfs://nn:9000/a@b/n",
		"hdfs://nn":               "hdfs://nn/n",
		"hdfs:///a":               "hdfs:///a/n",
		"s3://bucket":             "s3://bucket/n",
		"s3a://bucket/a/":         "s3://bucket/a/n",
		"s3n://bucket/a:b@c":      "s3://bucket/a:b@c/n",
	} {
		if got := mustOpen(t, rawURL).URL("n"); got != want {
			t.Errorf("%s: got %s, want %s", rawURL, got, want)
		}
	}
}

func TestOpenRefuses(t *testing.T) {
	for rawURL, fix := range map[string]string{
		"":                           "file:///abs/path",
		"history":                    "file:///abs/path",
		"file:history":               "file:///abs/path",
		"file://history/a":           "three slashes",
		"file://":                    "three slashes",
		"/var/a b":                   "file:///var/a%20b",
		"gs://bucket/a":              `"gs" is unknown`,
		"file:///100%":               "%25",
		"file:///a#":                 "%23",
		"s3://bucket/a?b":            "%3F",
		"s3:///a":                    "s3://bucket/prefix",
		"s3://host:9000/bucket":      "AWS_ENDPOINT_URL",
		"hdfs://nn:port/a":           "hdfs://host:port/path",
		"hdfs://nn/12:30":            `":"`,
		"hdfs://alice@nn/a":          "HADOOP_USER_NAME",
		"hdfs://alice:hunter2@nn/a":  "HADOOP_USER_NAME",
		"s3://id:hunter2@bucket/a":   "AWS_SECRET_ACCESS_KEY",
		"s3://id:hunter2/x@bucket/a": "AWS_SECRET_ACCESS_KEY",
		"s3://id:x@hunter2@bucket/a": "AWS_SECRET_ACCESS_KEY",
		"s3://id:1/hunter2@bucket/a": "s3://bucket/prefix",
		"id:hunter2@bucket/a":        "s3://bucket/prefix",
	} {
		_, err := Open(rawURL)
		if err == nil || !strings.Contains(err.Error(), fix) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, want an error with %q and no password", rawURL, err, fix)
		}
	}
}
