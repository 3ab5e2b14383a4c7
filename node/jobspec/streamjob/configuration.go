package streamjob

import (
	"cmp"
	"fmt"
	"os/user"
	"regexp"
	"strings"
	"sync"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/internal/hadoopxml"
	"github.com/drover/drover/node/internal/mapreduce/jobconf"
)

const defaultFS = "fs.defaultFS"

// A configuration is a job's settings. Each is expanded, and is either public or secret.
type configuration struct {
	pairs          [][]byte // as they were given, also those that unset a key
	typed          *jobconf.Settings
	public, secret *jobconf.Settings
}

// configuration gathers the settings, each source overriding those before it.
func (o options) configuration() (*configuration, error) {
	var pairs [][]byte
	add := func(key, value string) { pairs = append(pairs, []byte(strings.TrimSpace(key)+"="+value)) }
	override := func(name, key string) {
		if o.has(name) {
			add(key, o.get(name))
		}
	}

	if me, err := user.Current(); err == nil {
		add("user.name", me.Username)
	}
	for _, path := range o.all("conf", "additionalconfspec") {
		if err := hadoopxml.Read(path, add); err != nil {
			return nil, fmt.Errorf("-conf %s: %w", path, err)
		}
	}
	override("fs", defaultFS)
	for _, pair := range o.all("D", "jobconf") {
		key, value, ok := strings.Cut(pair, "=")
		if !ok || strings.TrimSpace(key) == "" {
			return nil, fmt.Errorf("the setting %.100q lacks a name or an equals sign: write -D KEY=VALUE", key)
		}
		add(key, value)
	}
	override("dfs", defaultFS)
	override("numReduceTasks", jobconf.Reduces)
	override("partitioner", jobconf.PartitionerClass)
	for _, key := range []string{"stream.map.input", "stream.map.output", "stream.reduce.input", "stream.reduce.output"} {
		override("io", key)
	}
	if reader, _, _ := strings.Cut(o.get("inputreader"), ","); reader != "" {
		add(jobconf.RecordReaderClass, reader)
	}
	// Hadoop takes the formats from these options alone, whatever the settings say.
	add(jobconf.InputFormat, cmp.Or(o.get("inputformat"), jobconf.TextInputFormat))
	add(jobconf.OutputFormat, cmp.Or(o.get("outputformat"), jobconf.TextOutputFormat))
	if o.has("lazyOutput") {
		add(jobconf.OutputFormat, jobconf.LazyOutput)
		add(jobconf.LazyOutputFormat, cmp.Or(o.get("outputformat"), jobconf.TextOutputFormat))
	}

	c := &configuration{pairs: pairs, typed: jobconf.Parse(pairs), public: jobconf.Parse(nil), secret: jobconf.Parse(nil)}
	return c, cmp.Or(c.typed.Err(), c.separateSecrets())
}

var reference = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\$\{([^}$ ]+)\}`) })

// expand replaces ${key} with that setting, and reports whether any was a secret. Like
// Hadoop, it stops at the first reference that it cannot resolve.
func (c *configuration) expand(text string) (expanded string, secret bool, err error) {
	const maxReferences = 20 // Hadoop's limit
	for range maxReferences {
		at := reference().FindStringSubmatchIndex(text)
		if at == nil {
			return text, secret, nil
		}
		key := text[at[2]:at[3]]
		value := c.typed.Get(key)
		if value == "" || strings.Contains(value, text[at[0]:at[1]]) {
			return text, secret, nil
		}
		text, secret = text[:at[0]]+value+text[at[1]:], secret || isSensitive(key)
		if len(text) > model.MaxSpecBytes {
			return "", false, fmt.Errorf("it expands past the limit of %d KiB: ship large text with -files", model.MaxSpecBytes>>10)
		}
	}
	return "", false, fmt.Errorf("it takes %d or more ${references} to expand: see whether they form a circle", maxReferences)
}
