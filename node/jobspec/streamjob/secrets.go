package streamjob

import (
	"fmt"
	"regexp"
	"slices"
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
		// The key would hide this value from the command.
		isKey := func(variable string) bool {
			return strings.HasPrefix(variable, name+"=") && strings.Contains(name, "_ACCESS_KEY")
		}
		if i := slices.IndexFunc(c.StorageEnv, isKey); i >= 0 && c.StorageEnv[i] != name+"="+value {
			return fmt.Errorf("-cmdenv %s differs from the job's key in fs.s3a.access.key and fs.s3a.secret.key: give the command's own key under another name", name)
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
