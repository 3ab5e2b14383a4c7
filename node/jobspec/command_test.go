package jobspec_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/drover/drover/node/jobspec"
)

// sweep returns a job that runs the command for lines.
func sweep(t testing.TB, command ...string) *jobspec.Job {
	t.Helper()
	job := jobspec.New(command...)
	must(t, job.SetLines(strings.NewReader("item")))
	return job
}

func compile(t testing.TB, job *jobspec.Job) *jobspec.Command {
	t.Helper()
	command, err := jobspec.Compile(job.Spec)
	must(t, err)
	return command
}

func TestArgs(t *testing.T) {
	const item = "a b {#} $1 \xff" // It is not searched for placeholders in turn.
	for arg, want := range map[string]string{
		"{}":                 item,
		"in/{}.{#}\xfe{}":    "in/" + item + ".7\xfe" + item,
		"{{}} {{#}} {{x}}":   "{} {#} {x}",
		"{{{x}}}":            "{{x}}",
		`{"n":{#},"o":{{}}}`: `{"n":7,"o":{}}`,
		"$ {}":               "$ " + item,
	} {
		got := compile(t, sweep(t, "{#}", arg)).Args(7, []byte(item))
		if !slices.Equal(got, []string{"7", want}) {
			t.Errorf("%q gives %q, want %q", arg, got, want)
		}
	}
}

func TestArgsLeavesOtherBraces(t *testing.T) {
	want := []string{
		"echo", "", "${}", "${#}", "${{x}}", "${{}}", "${x}", "{x}", "{ }", "{a,b}", "{", "}{",
		`{"a":{"b":1}}`, "{print $1}", "{if ($1) {print}}", "{{print $1}}", "{{.Id}}",
	}
	if got := compile(t, sweep(t, want...)).Args(7, []byte("item")); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestArgsOutsideASweep(t *testing.T) {
	got := compile(t, jobspec.New("find", "-exec", "cp", "{}", "{{x}}.{#}", ";")).Args(1, nil)
	if want := []string{"find", "-exec", "cp", "{}", "{x}.1", ";"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	job := jobspec.New(`find . -exec rm {} \;`)
	job.Spec.Shell = true
	if got, want := compile(t, job).Args(1, nil), []string{"/bin/sh", "-c", `find . -exec rm {} \;`}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func BenchmarkArgs(b *testing.B) {
	command := compile(b, sweep(b, "sha256sum", "--", "{}"))
	item := []byte("src/net/http/server.go")
	for b.Loop() {
		command.Args(1, item)
	}
}
