package hosts

import (
	"fmt"
	"strings"
	"testing"

	"github.com/drover/drover/test/harness"
)

// The headings of deploy.md's steps.
const (
	install          = "1. Install"
	nameJobtrackers  = "2. Name the jobtrackers"
	makeKeys         = "3. Make the keys"
	startJobtrackers = "4. Start the jobtrackers"
	startTrackers    = "5. Start the trackers"
	logIn            = "6. Log in"
)

// The blocks of step 1.
const (
	theClient = iota + 1
	fromDeb
	fromArchive
)

// An operator sits at a site's desk, with the manual.
type operator struct {
	t      *testing.T
	site   *site
	manual *manual
	// variables are lines of shell that precede every script.
	variables string
}

func newOperator(t *testing.T, s *site, m *manual) operator {
	return operator{t, s, m, m.block(t, "Deploy a cluster", 1)}
}

// with returns the operator after setting variables, as the docs' prose asks.
func (o operator) with(assignments string) operator {
	o.variables += assignments + "\n"
	return o
}

// step runs a subtest that those after it depend on.
func (o operator) step(name string, do func(operator)) {
	if !o.t.Run(name, func(t *testing.T) { do(operator{t, o.site, o.manual, o.variables}) }) {
		o.t.FailNow()
	}
}

func (o operator) start(text string) *script { return o.site.start(o.t, o.variables+text) }

func (o operator) sh(text string) string {
	o.t.Helper()
	return o.start(text).succeeds()
}

// follow runs the nth block under a heading, and returns its stdout.
func (o operator) follow(heading string, n int) string {
	o.t.Helper()
	return o.sh(o.manual.block(o.t, heading, n))
}

// steps follows steps of deploy.md that have one block.
func (o operator) steps(headings ...string) {
	o.t.Helper()
	for _, heading := range headings {
		o.follow(heading, 1)
	}
}

func (o operator) prints(text, want string) error {
	o.t.Helper()
	sc := o.start(text)
	if err := sc.wait(); err != nil {
		return err
	} else if got := strings.Join(strings.Fields(sc.stdout.String()), " "); got != want {
		return fmt.Errorf("`%s` printed %q, want %q", text, got, want)
	}
	return nil
}

// expect requires a script to print these words.
func (o operator) expect(text, want string) {
	o.t.Helper()
	harness.Must(o.t, o.prints(text, want))
}

// await repeats a script until it prints these words.
func (o operator) await(text, want string) {
	o.t.Helper()
	harness.Eventually(o.t, func() error { return o.prints(text, want) })
}

// Questions for expect and await.
const (
	leader   = `drover cluster status --json | jq -r .leader`
	voters   = `drover cluster status --json | jq -r '.jobtrackers[] | select(.role != "non-voter" and .caught_up) | .name'`
	members  = `drover cluster status --json | jq -r '.jobtrackers[].name'`
	warnings = `drover cluster status --json | jq -r '.warnings[]'`
	trackers = `drover tracker list --json | jq -r '.[] | .name + ":" + .state'`
)

// lead makes a jobtracker the leader, so that a procedure meets its hardest case.
func (o operator) lead(name string) {
	o.t.Helper()
	o.await("drover cluster transfer "+name+" >&2; drover cluster wait; "+leader, name)
}

// loseDisks ends the jobtrackers of $hosts without warning, and leaves them no data.
func (o operator) loseDisks() {
	o.t.Helper()
	o.sh(`for h in $hosts; do
		ssh root@$h 'systemctl kill --signal KILL drover-jobtracker; systemctl stop drover-jobtracker; rm -r /var/lib/drover/jobtracker/*' &
		pids+=($!)
	done
	for pid in "${pids[@]}"; do wait $pid; done`)
}
