package launch

import (
	"strings"
	"testing"

	"github.com/drover/drover/fsm/model"
)

func TestRetryLooksOnlyAtTheJobsOwnS3Server(t *testing.T) {
	const server, inS3, local = "https://127.0.0.1:1", "s3://bucket/f", "file:///f"
	t.Setenv("AWS_ENDPOINT_URL_S3", "")
	for _, test := range []struct {
		endpoint, own, input, output string
		refused                      bool
	}{
		{"127.0.0.1:1", "", inS3, local, true},
		{"127.0.0.1:1", "https://127.0.0.1:2", local, inS3, true},
		{"127.0.0.1:1", server + "/", inS3, inS3, false},
		{"127.0.0.1:1", "", local, local, false},
		{"", server, inS3, inS3, false},
	} {
		t.Setenv("AWS_ENDPOINT_URL", test.own)
		spec := &model.JobSpec{
			Output:    &model.Output{Url: test.output},
			MapReduce: &model.MapReduce{Settings: [][]byte{[]byte("fs.s3a.endpoint=" + test.endpoint)}},
		}
		err := checkS3Server(spec, []model.Split{{URL: test.input}})
		if (err != nil) != test.refused || test.refused && !strings.Contains(err.Error(), server) {
			t.Errorf("%+v: got %v", test, err)
		}
	}
}
