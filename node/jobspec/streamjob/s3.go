package streamjob

import (
	"cmp"
	"slices"
	"strings"

	"github.com/drover/drover/node/storage"
)

// setS3 gives the submitter and the tasks the server and the credentials that the settings name.
func (c *Command) setS3(_ options, conf *configuration) (err error) {
	settings := storage.S3Settings{}
	for _, pair := range conf.pairs {
		key, _, _ := strings.Cut(string(pair), "=")
		settings[key] = cmp.Or(conf.secret.Get(key), conf.public.Get(key))
	}
	// The keys in HADOOP_CONF_DIR leave this machine only with a job that needs them.
	if urls := c.urlsInS3(); len(urls) > 0 {
		if settings, err = storage.ReadS3Settings(settings); err != nil {
			return err
		}
		for _, url := range urls {
			if err := cmp.Or(settings.Check(url), settings.CheckEncryption(url, url == c.Output)); err != nil {
				return err
			}
		}
	}

	c.StorageEnv = settings.Variables()
	for _, pair := range c.StorageEnv {
		switch name, value, _ := strings.Cut(pair, "="); name {
		case "AWS_ENDPOINT_URL_S3":
			c.export("AWS_ENDPOINT_URL="+value, false) // a tracker applies it to S3 alone
			if key := "fs.s3a.endpoint"; conf.public.Get(key) == "" {
				conf.public.Set(key, value) // so that a retry knows that the job has its own server
			}
		default:
			c.export(pair, name != "AWS_REGION" && value != "")
		}
	}
	return nil
}

// urlsInS3 returns what the job reads or writes in S3.
func (c *Command) urlsInS3() []string {
	urls := []string{c.Output}
	for _, input := range c.input.patterns {
		urls = append(urls, input.url)
	}
	for _, file := range c.files {
		urls = append(urls, file.Path)
	}
	return slices.DeleteFunc(urls, func(url string) bool { return !strings.HasPrefix(url, "s3://") })
}
