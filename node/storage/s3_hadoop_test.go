package storage

import (
	"path/filepath"
	"strings"
	"testing"
)

func s3Settings(pairs string) S3Settings {
	settings := S3Settings{}
	for pair := range strings.FieldsSeq(pairs) {
		key, value, _ := strings.Cut(pair, "=")
		settings[key] = value
	}
	return settings
}

func TestS3SettingsAreHonouredOrRefused(t *testing.T) {
	const (
		keys     = " fs.s3a.access.key=hunter2 fs.s3a.secret.key=hunter2"
		simple   = "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider"
		fromEnv  = "com.amazonaws.auth.EnvironmentVariableCredentialsProvider"
		provider = providerSetting + "="
	)
	// The first setting is the one to be named.
	for pairs, refused := range map[string]bool{
		"fs.s3a.endpoint=127.0.0.1:1 fs.s3a.endpoint.region=lab fs.s3a.path.style.access=true" + keys: false,

		"fs.s3a.access.key=hunter2":                             true,
		"fs.s3a.secret.key=hunter2":                             true,
		"fs.s3a.secret.key= fs.s3a.session.token=hunter2":       true,
		"fs.s3a.secret.key=${env.hunter2} fs.s3a.access.key=id": true,
		"fs.s3a.endpoint=http://id:hunter2@127.0.0.1:1":         true,
		"fs.s3a.connection.ssl.enabled=no":                      true,

		"fs.s3a.bucket.logs.endpoint=127.0.0.1:1":         true,
		"fs.s3a.bucket.logs.endpoint.region=lab":          true,
		"fs.s3a.bucket.logs.connection.ssl.enabled=false": true,
		"fs.s3a.bucket.logs.session.token=hunter2" + keys: true,
		"fs.s3a.bucket.logs.assumed.role.arn=admin":       true,
		"fs.s3a.bucket.logs.accesspoint.arn=point":        true,
		"fs.s3a.bucket.logs.endpoint=":                    false,
		"fs.s3a.bucket.logs.readahead.range=1":            false,
		"fs.s3a.bucket.logs.old.endpoint=127.0.0.1:1":     false,
		"fs.s3a.bucket.other.secret.key=hunter2":          false,

		"fs.s3a.assumed.role.arn=admin" + keys:            true,
		"fs.s3a.delegation.token.binding=Binding":         true,
		"fs.s3a.security.credential.provider.path=jceks:": true,
		"fs.s3a.proxy.host=127.0.0.1":                     true,
		"fs.s3a.endpoint.fips=true":                       true,
		"fs.s3a.endpoint.fips=false":                      false,
		keyStoreSetting + "=jceks:":                       true,
		keyStoreSetting + "=jceks:" + keys:                false,

		provider + simple + keys:                                      false,
		provider + simple:                                             true,
		provider + simple + "," + fromEnv:                             false,
		provider + fromEnv + "," + simple + keys:                      true,
		provider + "a.AnonymousAWSCredentialsProvider":                true,
		provider + "a.AssumedRoleCredentialProvider," + simple + keys: true,
	} {
		key, _, _ := strings.Cut(pairs, "=")
		err := s3Settings(pairs).Check("s3://logs/100%")
		if (err != nil) != refused || refused && (!strings.Contains(err.Error(), key) || strings.Contains(err.Error(), "hunter2")) {
			t.Errorf("%s: got %v", pairs, err)
		}
		must(t, s3Settings(pairs).Check("hdfs://logs/f"))
	}
}

func TestCommandLineOverridesS3SettingsOfTheSite(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("HADOOP_CONF_DIR", dir)
	writeLocal(t, filepath.Join(dir, "core-site.xml"), `<configuration>
		<property><name>fs.s3a.endpoint</name><value> 127.0.0.1:1 </value></property>
		<property><name>fs.s3a.access.key</name><value>site</value></property>
		<property><name>fs.s3a.secret.key</name><value>s</value></property>
	</configuration>`)
	for given, want := range map[string]string{
		"": "AWS_ACCESS_KEY_ID=site AWS_SECRET_ACCESS_KEY=s AWS_SESSION_TOKEN= AWS_ENDPOINT_URL_S3=https://127.0.0.1:1",
		"fs.s3n.awsAccessKeyId=ann fs.s3a.session.token=t fs.s3a.connection.ssl.enabled=FALSE": "AWS_ACCESS_KEY_ID=ann AWS_SECRET_ACCESS_KEY=s AWS_SESSION_TOKEN=t AWS_ENDPOINT_URL_S3=http://127.0.0.1:1",
		"fs.s3a.access.key= fs.s3a.secret.key= fs.s3a.endpoint= fs.s3a.endpoint.region=lab":    "AWS_REGION=lab",
	} {
		settings, err := ReadS3Settings(s3Settings(given))
		must(t, err)
		if got := strings.Join(settings.Variables(), " "); got != want {
			t.Errorf("%s\n got %s\nwant %s", given, got, want)
		}
	}
}
