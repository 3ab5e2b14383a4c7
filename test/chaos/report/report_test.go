package report

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/test/chaos/evidence"
)

func at(second int) time.Time { return time.Unix(int64(1000+second), 0) }

func TestOutageSpansACallThatTimedOut(t *testing.T) {
	run := &evidence.Run{
		Began: at(0), Ended: at(30), Grace: 3 * time.Second,
		Calls: []evidence.Call{
			{Client: 1, Verb: evidence.Set, Began: at(1), Ended: at(4), Unknown: true},
			{Client: 2, Verb: evidence.Get, Began: at(4), Ended: at(5)},
			{Client: 1, Verb: evidence.Get, Began: at(4), Ended: at(7)},
			{Client: 3, Verb: evidence.Wait, Began: at(0), Ended: at(29)},
			{Client: 1, Verb: evidence.Get, Began: at(20), Ended: at(21)},
		},
		Faults: []evidence.Fault{
			{Kind: "slow", Began: at(1), Healed: at(5), Settled: at(8), Alone: true, Survivable: true},
			{Kind: "<quick>", Began: at(19), Healed: at(20), Settled: at(22), Alone: true, Survivable: true},
		},
	}
	var table Table
	var printed, page strings.Builder
	table.Add(run)
	table.Print(&printed)
	for _, row := range []string{`slow +1 +1 +1 +6.00 s +6.00 s +MISSED`, `<quick> +1 +0 +1 +1.00 s +1.00 s +met`} {
		if !regexp.MustCompile(row).MatchString(printed.String()) {
			t.Errorf("want a row %s in:\n%s", row, &printed)
		}
	}
	if err := Timeline(&page, run, "passed"); err != nil || !strings.Contains(page.String(), "&lt;quick&gt; (): 1.00 s") {
		t.Errorf("got %v and:\n%s", err, &page)
	}
}
