package executor

import (
	"slices"
	"testing"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/internal/tasktracker/account"
)

func TestAJobsServerIsForS3Alone(t *testing.T) {
	t.Setenv("AWS_ENDPOINT_URL", "https://tracker")
	t.Setenv("AWS_ENDPOINT_URL_S3", "https://tracker")
	env := storageEnvironment(Config{}, new(account.Account), &model.JobSpec{
		Env: [][]byte{[]byte("AWS_ENDPOINT_URL=https://job"), []byte("AWS_ENDPOINT_URL_STS=https://job")},
	})
	if !slices.Contains(env, "AWS_ENDPOINT_URL_S3=https://job") || !slices.Contains(env, "AWS_ENDPOINT_URL=https://tracker") ||
		slices.Contains(env, "AWS_ENDPOINT_URL_STS=https://job") {
		t.Error("the job's server must get the requests for S3, and none for credentials")
	}
}
