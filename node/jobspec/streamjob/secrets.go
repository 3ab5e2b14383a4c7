package streamjob

import (
	"fmt"
	"regexp"
	"strings"
	"sync"

	"github.com/drover/drover/node/internal/mapreduce/jobconf"
)

var (
	// sensitive matches the keys that Hadoop redacts by default, and all of S3's credentials.
	sensitive = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(secret|password|username|credential|ssl.keystore.pass)$|oauth.*(secret|password|token)|fs\.azure\.account.key|` +
			`fs.s3.*([Ss]ecret.?[Kk]ey|access\.key|session\.token|encryption.key|encryption.algorithm|awsAccessKeyId|awsSecretAccessKey)|` +
			`hadoop.security.sensitive-config-keys`)
	})
	// readByDrover matches the keys that Drover itself may read. It reads only public settings,
	// so these must not refer to a secret.
	readByDrover = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^(mapred|stream\.|textinputformat\.|num\.key\.|tmp(files|archives)$|fs\.defaultFS$|fs\.s3a\.(endpoint|connection))`)
	})
	// unsupportedS3 matches the keys that must be refused: ignoring one would make Drover use
	// another store, or another user's identity, than the job asked for.
	unsupportedS3 = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^fs\.s3a\.(bucket\..*\.(access\.key|secret\.key|session\.token|endpoint(\.region)?)|assumed\.role\.arn)$`)
	})
)

func isSensitive(key string) bool { return sensitive().MatchString(key) }

// separateSecrets expands the settings, and sorts them into public and secret. A setting whose
// value refers to a secret, as in x=${fs.s3a.secret.key}, becomes a secret too.
func (c *configuration) separateSecrets() error {
	for _, key := range c.typed.Keys() {
		value, tainted, err := c.expand(c.typed.Get(key))
		switch {
		case err != nil:
			return fmt.Errorf("the setting %.100q: %w", key, err)
		case unsupportedS3().MatchString(key):
			return fmt.Errorf("the setting %.100q is not supported: give one endpoint and one key for all buckets, in fs.s3a.endpoint, fs.s3a.access.key and fs.s3a.secret.key", key)
		case isSensitive(key):
			c.secret.Set(key, value)
		case !tainted:
			c.public.Set(key, value)
		case readByDrover().MatchString(key) && !strings.HasSuffix(key, ".opts"):
			return fmt.Errorf("the setting %.100q is kept in the history, so it cannot refer to a secret: have the command read the secret's own variable", key)
		default:
			c.secret.Set(key, value)
		}
	}
	return nil
}

// setEnvironment fills in the variables that tasks get beside the public settings.
func (c *Command) setEnvironment(o options, conf *configuration) error {
	c.setStorageEnv(conf)
	given := map[string]bool{}
	for _, pair := range o.all("cmdenv") {
		name, value, ok := strings.Cut(pair, "=")
		if !ok || name == "" {
			return fmt.Errorf("-cmdenv %.100q lacks a name or an equals sign: write -cmdenv KEY=VALUE", name)
		}
		value, secret, err := conf.expand(value)
		if err != nil {
			return fmt.Errorf("-cmdenv %.100q: %w", name, err)
		}
		given[name] = true
		c.export(name+"="+value, secret)
	}
	for _, key := range conf.secret.Keys() {
		for _, name := range jobconf.Variables(key) {
			if !given[name] {
				c.export(name+"="+conf.secret.Get(key), true)
			}
		}
	}
	return nil
}

func (c *Command) export(pair string, secret bool) {
	if secret {
		c.spec.Secrets = append(c.spec.Secrets, []byte(pair))
	} else {
		c.spec.Env = append(c.spec.Env, []byte(pair))
	}
}

// setStorageEnv turns S3's settings into the variables that package storage reads.
func (c *Command) setStorageEnv(conf *configuration) {
	set := func(name, value string, secret bool) {
		c.StorageEnv = append(c.StorageEnv, name+"="+value)
		c.export(name+"="+value, secret)
	}
	credential := func(name string, keys ...string) (found bool) {
		for _, key := range keys {
			if value := strings.TrimSpace(conf.secret.Get(key)); value != "" {
				set(name, value, true)
				return true
			}
		}
		return false
	}
	hasKey := credential("AWS_ACCESS_KEY_ID", "fs.s3a.access.key", "fs.s3a.awsAccessKeyId", "fs.s3n.awsAccessKeyId", "fs.s3.awsAccessKeyId", "fs.s3n.access.key", "fs.s3.access.key")
	credential("AWS_SECRET_ACCESS_KEY", "fs.s3a.secret.key", "fs.s3a.awsSecretAccessKey", "fs.s3n.awsSecretAccessKey", "fs.s3.awsSecretAccessKey", "fs.s3n.secret.key", "fs.s3.secret.key")
	if !credential("AWS_SESSION_TOKEN", "fs.s3a.session.token", "fs.s3n.session.token", "fs.s3.session.token") && hasKey {
		set("AWS_SESSION_TOKEN", "", false) // an inherited token would belong to another key
	}

	s := conf.public
	if endpoint := strings.TrimSpace(s.Get("fs.s3a.endpoint")); endpoint != "" {
		switch {
		case strings.Contains(endpoint, "://"):
		case s.Bool("fs.s3a.connection.ssl.enabled", true):
			endpoint = "https://" + endpoint
		default:
			endpoint = "http://" + endpoint
		}
		c.StorageEnv = append(c.StorageEnv, "AWS_ENDPOINT_URL_S3="+endpoint) // and not for STS
		c.export("AWS_ENDPOINT_URL="+endpoint, false)
	}
	if region := strings.TrimSpace(s.Get("fs.s3a.endpoint.region")); region != "" {
		set("AWS_REGION", region, false)
	}
}
