package storage

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// S3Settings are Hadoop's settings, as `hadoop fs` and streaming jobs apply them to S3. Each one that
// decides where a request goes or who signs it is either honoured by [S3Settings.Variables] or
// refused by [S3Settings.Check]. An empty value is as good as none.
type S3Settings map[string]string

const (
	endpointSetting = "fs.s3a.endpoint"
	regionSetting   = "fs.s3a.endpoint.region"
	sslSetting      = "fs.s3a.connection.ssl.enabled"
	providerSetting = "fs.s3a.aws.credentials.provider"
	// keyStoreSetting names a Java key store, which may hold any secret setting.
	keyStoreSetting = "hadoop.security.credential.provider.path"
)

// Each credential has several names, of which the first that is set counts.
var (
	accessKeyNames = []string{"fs.s3a.access.key", "fs.s3a.awsAccessKeyId", "fs.s3n.awsAccessKeyId", "fs.s3.awsAccessKeyId", "fs.s3n.access.key", "fs.s3.access.key"}
	secretKeyNames = []string{"fs.s3a.secret.key", "fs.s3a.awsSecretAccessKey", "fs.s3n.awsSecretAccessKey", "fs.s3.awsSecretAccessKey", "fs.s3n.secret.key", "fs.s3.secret.key"}
	tokenNames     = []string{"fs.s3a.session.token", "fs.s3n.session.token", "fs.s3.session.token"}
	credentialSets = [][]string{accessKeyNames, secretKeyNames, tokenNames}
)

// unsupportedSetting matches the settings that choose a server, a route or an identity by means that Drover lacks.
var unsupportedSetting = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^fs\.s3a\.(assumed\.role\.arn|security\.credential\.provider\.path|delegation\.token\.binding|custom\.signers|` +
		`access\.grants\.enabled|accesspoint\.(arn|required)|endpoint\.fips|proxy\.host|s3\.client\.factory\.impl)$`)
})

// ReadS3Settings returns the settings in HADOOP_CONF_DIR, overridden by those of a command line.
func ReadS3Settings(given map[string]string) (S3Settings, error) {
	settings, err := HadoopConf()
	if err != nil {
		return nil, err
	}
	for _, names := range credentialSets {
		if S3Settings(given).first(names...) != "" {
			maps.DeleteFunc(settings, func(key, _ string) bool { return slices.Contains(names, key) })
		}
	}
	maps.Copy(settings, given)
	return settings, nil
}

// first returns the value of the first of some keys that is set.
func (s S3Settings) first(keys ...string) (value string) {
	for _, key := range keys {
		value = cmp.Or(value, strings.TrimSpace(s[key]))
	}
	return value
}

// server returns the URL of the server that the settings name, or "".
func (s S3Settings) server() string {
	switch endpoint := s.first(endpointSetting); {
	case endpoint == "", strings.Contains(endpoint, "://"):
		return endpoint
	case strings.EqualFold(s.first(sslSetting), "false"):
		return "http://" + endpoint
	default:
		return "https://" + endpoint
	}
}

// Variables returns the server, the region and the credentials among the settings, as the
// KEY=VALUE variables that this package reads. They may hold secrets.
func (s S3Settings) Variables() (pairs []string) {
	add := func(name, value string) {
		if value != "" {
			pairs = append(pairs, name+"="+value)
		}
	}
	add("AWS_ACCESS_KEY_ID", s.first(accessKeyNames...))
	add("AWS_SECRET_ACCESS_KEY", s.first(secretKeyNames...))
	if token := s.first(tokenNames...); token != "" || s.first(accessKeyNames...) != "" {
		pairs = append(pairs, "AWS_SESSION_TOKEN="+token) // even if empty: an inherited token would belong to another key
	}
	add("AWS_ENDPOINT_URL_S3", s.server()) // and not for STS
	add("AWS_REGION", s.first(regionSetting))
	return pairs
}

// Check returns an error if the variables would not reach a URL in S3 as the settings ask. It never
// shows a value, which may be a secret.
func (s S3Settings) Check(rawURL string) error {
	bucket := bucketOf(rawURL)
	if bucket == "" {
		return nil
	}
	access, secret := s.first(accessKeyNames...), s.first(secretKeyNames...)
	if access+secret+s.first(tokenNames...) != "" && (access == "" || secret == "") {
		return fmt.Errorf("the credentials in Hadoop's settings are incomplete: set both %s and %s", accessKeyNames[0], secretKeyNames[0])
	}
	honoured := slices.Concat(accessKeyNames, secretKeyNames, tokenNames, []string{endpointSetting, regionSetting, sslSetting})
	for _, key := range slices.Sorted(maps.Keys(s)) {
		value, general := s.first(key), key
		if name, ok := strings.CutPrefix(key, "fs.s3a.bucket."+bucket+"."); ok {
			general = "fs.s3a." + name
		}
		switch isHonoured := slices.Contains(honoured, general); {
		case value == "":
		case isHonoured && key != general:
			return fmt.Errorf("%[1]s is not supported, as one command has one server and one key for all buckets: set %s instead, and give -D %[1]s=", key, general)
		case isHonoured && strings.Contains(value, "${"):
			return fmt.Errorf("%[1]s has a ${reference} that Drover cannot expand: write the value itself, or give -D %[1]s= to use AWS's variables", key)
		case key == sslSetting && !strings.EqualFold(value, "true") && !strings.EqualFold(value, "false"):
			return fmt.Errorf("%s is neither true nor false: correct it", key)
		case key == endpointSetting && parseServer(s.server()) == nil:
			return fmt.Errorf("%s names no server: write host:port, https://host:port or http://host:port", key)
		case unsupportedSetting().MatchString(general) && !strings.EqualFold(value, "false"),
			general == providerSetting && !providersAgree(value, access != ""),
			key == keyStoreSetting && access == "":
			return fmt.Errorf("%[1]s is not supported, and may choose another server or identity for s3://%s: "+
				"choose those with AWS's variables or a profile, and give -D %[1]s=", key, bucket)
		}
	}
	return nil
}

// providersAgree reports whether a list of Hadoop's credential providers chooses as Drover does:
// the keys in the settings if there are any, and otherwise AWS's own sources.
func providersAgree(classes string, hasKeys bool) bool {
	for class := range strings.SplitSeq(classes, ",") {
		switch strings.TrimSpace(class[strings.LastIndex(class, ".")+1:]) {
		case "SimpleAWSCredentialsProvider", "TemporaryAWSCredentialsProvider":
			if hasKeys {
				return true
			}
		case "EnvironmentVariableCredentialsProvider", "DefaultAWSCredentialsProviderChain", "DefaultCredentialsProvider":
			return !hasKeys
		default:
			return false
		}
	}
	return false
}

// bucketOf returns "" for a URL that is not in S3. The path need not be escaped.
func bucketOf(rawURL string) string {
	if typed := parseTyped(rawURL); strings.HasPrefix(typed.scheme, "s3") {
		return typed.host
	}
	return ""
}
