package jobspec_test

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"mvdan.cc/sh/v3/syntax"

	"github.com/drover/drover/node/jobspec"
)

var hostileItems = []string{
	"plain", " two  words\t", "*", "[a-z]?", "-n", "~", "it's", `say "hi"`, `back\slash\`, "{} {#} }",
	"$HOME ${x}", "$(touch ran)", "`touch ran`", "'; touch ran; '", `"; touch ran; "`, "a[$(touch ran)]",
	"EOF", "a\nEOF\ntouch ran", "caf\xe9",
}

func shellSweep(t testing.TB, script string) *jobspec.Job {
	job := sweep(t, script)
	job.Spec.Shell = true
	return job
}

// eachShell runs a test on /bin/sh, and on bash as it behaves where it is sh.
// run returns the output of task 7.
func eachShell(t *testing.T, test func(t *testing.T, run func(job *jobspec.Job, item string) string)) {
	for name, shell := range map[string]string{"sh": "/bin/sh", "bash": "/bin/bash"} {
		t.Run(name, func(t *testing.T) {
			if _, err := os.Stat(shell); err != nil {
				t.Skip(err)
			}
			dir := makeTree(t, map[string]string{"ab": "for a pattern to match"})
			test(t, func(job *jobspec.Job, item string) string {
				t.Helper()
				cmd := exec.CommandContext(t.Context(), shell)
				cmd.Args, cmd.Dir = compile(t, job).Args(7, []byte(item)), dir
				cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "DROVER_TASK=7", "DROVER_ITEM=" + item}
				out, err := cmd.CombinedOutput()
				if err != nil {
					t.Errorf("%q: %v", cmd.Args, err)
				}
				if os.Remove(dir+"/ran") == nil {
					t.Errorf("%q ran the item %q", cmd.Args, item)
				}
				return string(out)
			})
		})
	}
}

func TestShellKeepsEachValueWhole(t *testing.T) {
	// P shows the bounds of each word, and V stands for the item.
	expand := strings.NewReplacer("P", "printf '<%s>'")
	scripts := map[string]string{
		`P {} {#}`:                                  "<V><7>",
		`P a{}b{}{#}0 ~{}`:                          "<aVbV70><~V>",
		`P '{}' 'a {} "$b\{}'`:                      `<V><a V "$b\V>`,
		`P "{}" "a '{}'b"`:                          "<V><a 'V'b>",
		`P "\{}" "\\{}" \\{} \'{}\' "\"{}"`:         `<\V><\V><\V><'V'><"V>`,
		`x=1; P $x{} "$x{}" ${x}{} ${#}`:            "<1V><1V><1V><0>",
		`x={}; export y={}; P "$x" "$y"`:            "<V><V>",
		`P "$(P {} '{}' "{}")"`:                     "<<V><V><V>>",
		`P "$(P "$(P {})")"`:                        "<<<V>>>",
		"x=`P {} '{}' \"{}\"`; P \"$x\"":            "<<V><V><V>>",
		"P \"`P {} \"{}\"`\"":                       "<<V><V>>",
		`P ${u:-{}} "${u:-{}}" ${u-'{}'}`:           "<V><V><V>",
		`P "${u:-"{}"}" "${u:={}}"`:                 "<V><V>",
		`x=a{}; P "${x%{}}" ${x%%{}}`:               "<a><a>",
		`for x in {} {#}; do P "$x"; done`:          "<V><7>",
		`case other in {}) P no;; *) P {};; esac`:   "<V>",
		`f() { P "$@"; }; (f {}) | cat`:             "<V>",
		`P x > ./{}.out; cat ./{}.out; rm ./{}.out`: "<x>",
		`P $(({#} * 2)) "$((1+{#}))"`:               "<14><8>",
		`P $(($(P {} | grep -c '^<') + 1))`:         "<2>",
		`P {{}} '{{#}}' '{print $1}' {}`:            "<{}><{#}><{print $1}><V>",
		"# it's {}\nP {} # \"{}":                    "<V>",
		"P \"$(P {} # it's {}\n)\"":                 "<<V>>",
		"P a\\\n{} \r{}":                            "<aV><\rV>",
		"P \xff'{}' \uE0000\uE001{}":                "<\xffV><\uE0000\uE001V>",
		"cat <<EOF\n{}\n'{}' \"{}\" \\{}\nEOF":      "V\n'V' \"V\" \\V\n",
		"cat <<-EOF\n\t$(P {}) ${u:-{}}\n\tEOF":     "<V> V\n",
		"cat <<'A'; cat <<B\n'\nA\n{}\nB\nP {}":     "'\nV\n<V>",
		"P \"$(cat <<EOF\n{}.\nEOF\n)\"":            "<V.>",
	}
	eachShell(t, func(t *testing.T, run func(*jobspec.Job, string) string) {
		for script, output := range scripts {
			job := shellSweep(t, expand.Replace(script))
			for _, item := range hostileItems {
				if got, want := run(job, item), strings.ReplaceAll(output, "V", item); got != want {
					t.Errorf("%q with %q: got %q, want %q", script, item, got, want)
				}
			}
		}
	})
}

func TestShellCalculatesWithArrayNumbers(t *testing.T) {
	job := jobspec.New(`echo $(( ({} + 1) * {} ))`)
	job.Spec.Shell = true
	must(t, job.SetArray("7"))
	eachShell(t, func(t *testing.T, run func(*jobspec.Job, string) string) {
		if got := run(job, "7"); got != "56\n" {
			t.Errorf("got %q, want 56", got)
		}
	})
}

func TestShellRefusesWhereNoReferenceWorks(t *testing.T) {
	for script, want := range map[string]string{
		"true\ncat <<'EOF'\n{}\nEOF":             "{} on line 3 of the script is in a here-document that expands nothing",
		"cat <<\"EOF\"\n{#}\nEOF":                "{#} on line 2",
		"cat <<E\\OF\n{}\nEOF":                   "expands nothing",
		"cat <<E'O'F\n$(echo {})\nEOF":           "expands nothing",
		"cat <<{}\nx\n{}":                        "not valid sh",
		"cat <<EOF\n${x%{}}\nEOF":                "set a variable",
		"echo ${x:={}}":                          "set a variable",
		"echo $(({} + 1))":                       "arithmetic",
		`echo $(("{}"))`:                         "arithmetic",
		"echo $((${x:-{}}))":                     "arithmetic",
		`echo $((${x:-"{}"}))`:                   "arithmetic",
		"(({} + 1))":                             "arithmetic",
		`echo \{}`:                               "write {{}}",
		"echo `echo \\\"{}\\\"`":                 "use $(...)",
		"echo `echo \\`echo {}\\``":              "use $(...)",
		`echo $'{}\n'`:                           "single quotes",
		`echo "${x:-'{}'}"`:                      "single quotes",
		"echo \"$\\\n{}\"":                       "after a $",
		"for {} in a; do :; done":                "expands no variable",
		"true\necho '{}":                         "not valid sh (line 2: ",
		"echo {}; " + strings.Repeat("$(", 8000): "not valid sh",
	} {
		_, err := jobspec.Compile(shellSweep(t, script).Spec)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\uE000") {
			t.Errorf("%.40q: got error %v, want one with %q", script, err, want)
		}
	}
}

func TestShellLeavesAScriptWithoutPlaceholdersUnparsed(t *testing.T) {
	const script = `cat <(echo "$DROVER_ITEM")`
	if got := compile(t, shellSweep(t, script)).Args(1, nil)[2]; got != script {
		t.Errorf("got %q, want %q", got, script)
	}
}

// FuzzShell runs nothing. It parses the rewritten script, and demands that each
// reference in the text is one to the shell too, and is not a bare word's part.
func FuzzShell(f *testing.F) {
	for _, seed := range []string{
		`echo {} '{}' "{} $(echo {})" # {}`, "cat <<E\n{} \\{}\nE", "echo `echo {}` ${x:-{}} \"${x%{}}\" $(({#}))",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, script string) {
		command, err := jobspec.Compile(shellSweep(t, script).Spec)
		if err != nil || strings.Contains(script, "DROVER") {
			return
		}
		rewritten := strings.ToValidUTF8(command.Args(1, nil)[2], "é")
		want := strings.Count(rewritten, "${DROVER_")
		if want == 0 {
			return
		}
		file, err := syntax.NewParser(syntax.Variant(syntax.LangPOSIX)).Parse(strings.NewReader(rewritten), "")
		if err != nil {
			t.Fatalf("%q: %v", rewritten, err)
		}
		got := 0
		for node := range syntax.Preorder(file) {
			if isReference(node) {
				got++
			}
			if call, ok := node.(*syntax.CallExpr); ok {
				for _, word := range call.Args {
					for _, part := range word.Parts {
						if isReference(part) {
							t.Errorf("%q has an unquoted reference", rewritten)
						}
					}
				}
			}
		}
		if got != want {
			t.Errorf("%q expands %d of its %d references", rewritten, got, want)
		}
	})
}

func isReference(node syntax.Node) bool {
	p, ok := node.(*syntax.ParamExp)
	return ok && p.Param != nil && strings.HasPrefix(p.Param.Value, "DROVER_")
}
