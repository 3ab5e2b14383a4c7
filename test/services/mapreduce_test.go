package services_test

import (
	"bytes"
	"compress/gzip"
	"crypto/rand"
	"fmt"
	"io"
	mathrand "math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/drover/drover/node/storage"
	"github.com/drover/drover/test/harness"
	"github.com/drover/drover/test/scenario"
)

// inEachStore runs a test with a new folder in HDFS, and with one in S3.
func inEachStore(t *testing.T, test func(t *testing.T, url string)) {
	for _, store := range []string{"HDFS", "S3"} {
		t.Run(store, func(t *testing.T) {
			base := os.Getenv("DROVER_TEST_" + store)
			if base == "" {
				t.Skipf("DROVER_TEST_%s is not set; make test-services starts a server and sets it", store)
			}
			t.Parallel()
			test(t, strings.TrimSuffix(base, "/")+"/"+rand.Text())
		})
	}
}

func TestWordCount(t *testing.T) { inEachStore(t, wordCount) }

func TestAPartThatTheTaskPutsIsKept(t *testing.T) {
	inEachStore(t, func(t *testing.T, url string) {
		c := harness.New(t, harness.Config{Jobtrackers: 1, Trackers: 1})
		c.StartAll()
		input := filepath.Join(c.Dir, "in")
		harness.Must(t, os.WriteFile(input, []byte("its own\n"), 0o644))
		streaming := func(output, then string) *harness.Process {
			args := []string{"streaming", "-input", "file:" + input, "-output", url + output, "-reducer", "NONE", "-D", "mapred.map.max.attempts=1",
				"-mapper", "sh -c '" + harness.Build(t) + " hadoop fs -put - $mapreduce_task_output_dir/part-00000 && " + then + "'"}
			for _, name := range []string{"HADOOP_USER_NAME", "AWS_ENDPOINT_URL", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"} {
				args = append(args, "-cmdenv", name+"="+os.Getenv(name))
			}
			return c.Go(args...)
		}
		streaming("/kept", "true").Expect(0)
		scenario.ExpectEqual(t, "the part", c.Run("hadoop", "fs", "-cat", url+"/kept/part-00000"), "its own\n")
		if result := streaming("/both", "echo more").Wait(); result.Code != 1 || !strings.Contains(result.Stderr, "also wrote part-00000") {
			t.Errorf("a task that prints records too ended with %s", result)
		}
	})
}

// wordCount has its programs, input and output in the store. The trackers have no S3 keys of their own.
func wordCount(t *testing.T, url string) {
	folder, err := storage.Open(url)
	harness.Must(t, err)
	defer folder.Close()
	random := mathrand.New(mathrand.NewPCG(3, 4))
	plain, zipped := scenario.Words(random, 20_000), scenario.Words(random, 100)
	var packed bytes.Buffer
	zipper := gzip.NewWriter(&packed)
	fmt.Fprint(zipper, zipped)
	harness.Must(t, zipper.Close())
	for name, text := range map[string]string{
		"in/plain 1.txt": plain, "in/zipped.gz": packed.String(), "bin/map.awk": scenario.CountMapper, "bin/reduce.awk": scenario.CountReducer,
	} {
		_, err := folder.Write(t.Context(), name, func(w io.Writer) error { _, err := io.WriteString(w, text); return err })
		harness.Must(t, err)
	}

	c := harness.New(t, harness.Config{Jobtrackers: 1, Trackers: 2})
	keyless := []string{"env", "-u", "AWS_ACCESS_KEY_ID", "-u", "AWS_SECRET_ACCESS_KEY"}
	for _, tracker := range c.Trackers {
		tracker.Launcher = keyless
	}
	c.StartAll()
	streaming := func(more ...string) *harness.Process {
		return c.Spawn(exec.Command(keyless[0], append(append(keyless[1:], harness.Build(t), "streaming",
			"-D", "fs.s3a.access.key="+os.Getenv("AWS_ACCESS_KEY_ID"), "-D", "fs.s3a.secret.key="+os.Getenv("AWS_SECRET_ACCESS_KEY"),
			"-files", url+"/bin/map.awk#m.awk,"+url+"/bin", "-input", url+"/in/*", "-mapper", "awk -f m.awk"), more...)...))
	}
	expectFiles := func(dir string, want map[string]string) {
		t.Helper()
		entries, err := folder.List(t.Context(), dir)
		harness.Must(t, err)
		got := map[string]string{}
		for _, entry := range entries {
			if !entry.IsDir { // SeaweedFS lists an emptied directory for a while
				got[entry.Name] = c.Run("hadoop", "fs", "-cat", url+"/"+dir+"/"+entry.Name)
			}
		}
		scenario.ExpectEqual(t, dir, got, want)
	}

	count := []string{"-output", url + "/out", "-numReduceTasks", "3", "-D", "mapred.max.split.size=300000", "-reducer"}
	streaming(append(count, "false", "-D", "mapred.reduce.max.attempts=1")...).Expect(1)
	expectFiles("out", map[string]string{})
	streaming(append(count, "awk -f bin/reduce.awk")...).Expect(0)
	expectFiles("out", scenario.WordCount(3, plain, zipped))
	if tasks := c.Jobs()[0].Tasks.Total; tasks < 3+4 {
		t.Errorf("the job had %d tasks, so its input was not read in ranges", tasks)
	}
	streaming(append(count, "cat")...).Expect(5)

	if strings.HasPrefix(url, "hdfs:") {
		scenario.ExpectEqual(t, "a file given to run", c.Run("run", "--file", url+"/bin/map.awk", "--", "cat", "map.awk"), scenario.CountMapper)
	}
}
