package executor

import (
	"os"
	"regexp"

	"github.com/drover/drover/fsm/model"
)

// storageVariable matches the variables by which this process would reach HDFS and S3.
var storageVariable = regexp.MustCompile(`^(AWS_\w+|HADOOP_CONF_DIR|HADOOP_USER_NAME|DROVER_AWS_INSTANCE_ROLE|SSL_CERT_(FILE|DIR)|(?i:https?_proxy|no_proxy))=`)

// storageEnvironment is that of a worker, or of a runner while it stages. Commands do not get it.
// It reaches storage as the tracker would, unless the job has keys or a server of its own.
func storageEnvironment(user account, spec *model.JobSpec) []string {
	env := environment{"HOME": user.home, "USER": user.name}
	if home := os.Getenv("HOME"); home != "" && user.credential == nil {
		env["HOME"] = home
	}
	for _, pair := range os.Environ() {
		if storageVariable.MatchString(pair) {
			env.set(pair)
		}
	}
	env.override(spec.GetSecrets(), "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
	env.override(spec.GetEnv(), "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3")
	env.override(spec.GetEnv(), "AWS_REGION", "AWS_DEFAULT_REGION")
	return env.list()
}

// override takes some variables from pairs, if that has any. They only make sense together.
func (env environment) override(pairs [][]byte, names ...string) {
	given, found := environment{}, false
	for _, pair := range pairs {
		given.set(string(pair))
	}
	for _, name := range names {
		found = found || given[name] != ""
	}
	for _, name := range names {
		if found {
			env[name] = given[name]
		}
	}
}
