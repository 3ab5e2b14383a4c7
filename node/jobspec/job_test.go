package jobspec_test

import (
	"flag"
	"fmt"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/drover/drover/node/internal/validate"
	"github.com/drover/drover/node/jobspec"
)

func TestMain(m *testing.M) {
	// Properties are checked on the same cases each time, unless -rapid.seed is given.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, words ...string) {
	t.Helper()
	for _, want := range words {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got error %v, want one with %q", err, want)
		}
	}
}

// checkAccepted demands that a jobtracker would take the job, and that the job
// carries exactly the chunks that it names.
func checkAccepted(t testing.TB, job *jobspec.Job) {
	t.Helper()
	must(t, jobspec.Validate(job.Spec))
	carried := make(map[string]int)
	for _, chunk := range job.Chunks {
		must(t, validate.Chunk(chunk))
		carried[chunk.Ref().String()]++
	}
	for _, ref := range append(job.Spec.Items, job.Spec.Files...) {
		carried[ref.String()]--
	}
	for ref, surplus := range carried {
		if surplus != 0 {
			t.Fatalf("chunk %s is carried %+d times more than it is named", ref, surplus)
		}
	}
}

func TestSettersReplaceTheirOwnAndFailWithoutATrace(t *testing.T) {
	dir := makeTree(t, map[string]string{"old": "1", "new": "2"})
	job := jobspec.New("cat", "{}")
	must(t, job.SetLines(strings.NewReader("old\n")))
	must(t, job.Ship(t.Context(), filesAt(dir+"/old")))
	must(t, job.SetLines(strings.NewReader("new\n")))
	must(t, job.Ship(t.Context(), filesAt(dir+"/new")))
	wantError(t, job.SetLines(strings.NewReader("a\n\x00")), "NUL")
	wantError(t, job.Ship(t.Context(), filesAt(dir+"/old", dir+"/missing")), "no such file")
	wantError(t, job.SetArray("1,1"), "twice")
	checkAccepted(t, job)

	want := jobspec.New("cat", "{}")
	must(t, want.Ship(t.Context(), filesAt(dir+"/new")))
	must(t, want.SetLines(strings.NewReader("new\n")))
	if !proto.Equal(job.Spec, want.Spec) {
		t.Errorf("got %v, want %v", job.Spec, want.Spec)
	}

	must(t, job.Ship(t.Context(), filesAt()))
	checkAccepted(t, job)
	if len(job.Spec.Files) != 0 || len(job.Spec.Items) != 1 {
		t.Errorf("with nothing shipped: %v", job.Spec)
	}
}

func Example() {
	job := jobspec.New("convert", "frame{}.png", "--label={{frame}} {#}")
	if err := job.SetArray("10-30:10"); err != nil {
		fmt.Println(err)
		return
	}
	command, err := jobspec.Compile(job.Spec)
	if err != nil {
		fmt.Println(err)
		return
	}
	for index := range uint32(job.Spec.TaskCount()) {
		number := job.Spec.TaskNumber(index)
		fmt.Printf("%q\n", command.Args(number, fmt.Append(nil, number)))
	}
	// Output:
	// ["convert" "frame10.png" "--label={frame} 10"]
	// ["convert" "frame20.png" "--label={frame} 20"]
	// ["convert" "frame30.png" "--label={frame} 30"]
}
