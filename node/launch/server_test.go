package launch

import (
	"strings"
	"testing"

	"github.com/drover/drover/fsm/model"
)

func TestRetryNeedsTheJobsOwnS3Server(t *testing.T) {
	const inS3, local = "s3://bucket/f", "file:///f"
	t.Setenv("AWS_ENDPOINT_URL_S3", "")
	for _, test := range []struct {
		setting, own, input, output string
		refused                     bool
	}{
		{"fs.s3a.endpoint", "", inS3, local, true},
		{"fs.s3a.endpoint", "", local, inS3, true},
		{"fs.s3a.endpoint", "https://127.0.0.1:1", inS3, inS3, false},
		{"fs.s3a.endpoint", "", local, local, false},
		{"fs.s3a.endpoint.region", "", inS3, inS3, false},
	} {
		t.Setenv("AWS_ENDPOINT_URL", test.own)
		spec := &model.JobSpec{
			Output:    &model.Output{Url: test.output},
			MapReduce: &model.MapReduce{Settings: [][]byte{[]byte(test.setting)}}, // the API shows no value
		}
		err := checkS3Server(spec, []model.Split{{URL: test.input}})
		if (err != nil) != test.refused || test.refused && !strings.Contains(err.Error(), "AWS_ENDPOINT_URL") {
			t.Errorf("%+v: got %v", test, err)
		}
	}
}
