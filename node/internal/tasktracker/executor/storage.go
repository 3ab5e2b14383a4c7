package executor

import (
	"cmp"
	"os"
	"regexp"
	"slices"
	"sync"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/internal/tasktracker/account"
)

// storageVariable matches the variables by which this process would reach HDFS and S3.
var storageVariable = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(AWS_\w+|HADOOP_CONF_DIR|HADOOP_USER_NAME|DROVER_AWS_INSTANCE_ROLE|SSL_CERT_(FILE|DIR)|(?i:https?_proxy|no_proxy))=`)
})

// storageEnvironment returns the environment in which a worker, or a runner that uploads
// output, reaches HDFS and S3. It has the tracker's settings, unless the job brings its own
// keys, endpoint or region. The user's command does not get it.
func storageEnvironment(config Config, user *account.Account, spec *model.JobSpec) []string {
	env := environment{"HOME": user.Home, "USER": user.Name}
	if home := os.Getenv("HOME"); home != "" && user.Credential == nil {
		env["HOME"] = home
	}
	for _, pair := range os.Environ() {
		if storageVariable().MatchString(pair) {
			env.set(pair)
		}
	}
	if config.PerUser {
		env["HADOOP_USER_NAME"] = user.Name
	}
	env.override(spec.GetSecrets(), "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
	// A job's server is for S3 alone. As AWS_ENDPOINT_URL it would also stand for STS, and be sent the tracker's token.
	job := environment{}
	job.override(spec.GetEnv(), "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3")
	if server := cmp.Or(job["AWS_ENDPOINT_URL_S3"], job["AWS_ENDPOINT_URL"]); server != "" {
		env["AWS_ENDPOINT_URL_S3"] = server
	}
	env.override(spec.GetEnv(), "AWS_REGION", "AWS_DEFAULT_REGION")
	return env.list()
}

// override replaces a group of variables with their values in pairs, if pairs sets any of them.
// The group is replaced as a whole, so that a job's access key is never mixed with the
// tracker's session token.
func (env environment) override(pairs [][]byte, names ...string) {
	given := environment{}
	for _, pair := range pairs {
		given.set(string(pair))
	}
	if slices.ContainsFunc(names, func(name string) bool { return given[name] != "" }) {
		for _, name := range names {
			env[name] = given[name]
		}
	}
}
