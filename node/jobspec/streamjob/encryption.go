package streamjob

import (
	"cmp"
	"strings"
	"sync"

	"github.com/drover/drover/node/storage"
)

// checkEncryption refuses a job whose settings, or those in HADOOP_CONF_DIR, ask for an encryption in S3.
func (c *Command) checkEncryption(_ options, conf *configuration) error {
	allSettings := sync.OnceValues(func() (map[string]string, error) {
		settings, err := storage.HadoopConf()
		if err != nil {
			return nil, err
		}
		for _, pair := range conf.pairs {
			key, _, _ := strings.Cut(string(pair), "=")
			settings[key] = cmp.Or(conf.secret.Get(key), conf.public.Get(key))
		}
		return settings, nil
	})
	check := func(url string, writing bool) error {
		if !strings.HasPrefix(url, "s3://") {
			return nil
		}
		settings, err := allSettings()
		return cmp.Or(err, storage.CheckEncryption(url, settings, writing))
	}

	err := check(c.Output, true)
	for _, input := range c.input.patterns {
		err = cmp.Or(err, check(input.url, false))
	}
	for _, file := range c.files {
		err = cmp.Or(err, check(file.Path, false))
	}
	return err
}
