package services_test

import (
	"crypto/rand"
	"os"
	"strings"
	"testing"

	"github.com/drover/drover/test/scenario"
)

func TestRetiredJobIsReadBackWhole(t *testing.T) {
	for _, store := range []string{"HDFS", "S3"} {
		t.Run(store, func(t *testing.T) {
			base := os.Getenv("DROVER_TEST_" + store)
			if base == "" {
				t.Skipf("DROVER_TEST_%s is not set; make test-services starts a server and sets it", store)
			}
			t.Parallel()
			scenario.RetiredJobIsReadBackWhole(t, strings.TrimSuffix(base, "/")+"/"+rand.Text())
		})
	}
}
