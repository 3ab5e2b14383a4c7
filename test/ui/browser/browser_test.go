//go:build browser

// Package browser_test uses the web UI in Chromium, as a person would. It is behind a
// build tag because its driver is slow to compile.
package browser_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/drover/drover/test/harness"
	"github.com/drover/drover/test/scenario"
	"github.com/drover/drover/test/ui"
)

const stale = `document.body.classList.contains("stale")`

// The steps share a cluster and a browser, which take longer to start than most of them take.
func TestInABrowser(t *testing.T) {
	browser := findBrowser(t)
	t.Parallel()
	s := scenario.NewScene(t, harness.Config{Jobtrackers: 3, Trackers: 2})
	s.StartAll()
	served := ui.Start(t, s.Cluster, harness.Build(t))
	b := openTab(t, browser)

	b.do(chromedp.Navigate(served.URL))
	b.see("No jobs yet")
	b.expect(`location.search === "" && document.cookie === ""`)
	const name = `<img src=x onerror=alert(1)>`
	job := s.Submit(s.Sweep(40, "--name", name)...)
	b.see(name, job)

	b.follow(`#latest a[href="/jobs/`+job+`"]`, "4 running, 36 pending")
	keepsItsPlace(b, s)
	killsAndRetries(b, s)
	followsALog(b, s)
	restsWhileHidden(b)
	drainsAndResumes(b, s)
	fitsANarrowWindow(b, served.Base, "/", "/jobs", "/jobs/1", "/jobs/1/tasks/1", "/jobs/2/kill", "/trackers", "/trackers/t1", "/events", "/usage")
	filtersEvents(b)
	outlastsTheLeader(b, s, served.Base)
	b.expectQuietConsole()

	// From here on there are errors to be seen, which shows that the console is heard.
	served.Stop()
	b.see("drover ui does not answer")
	b.await(stale)
	harness.Eventually(t, func() error {
		if !strings.Contains(b.console(), "ERR_CONNECTION") {
			return fmt.Errorf("the console has no word of the failed refresh: %q", b.console())
		}
		return nil
	})
}

// keepsItsPlace begins on the page of a running job.
func keepsItsPlace(b *tab, s *scenario.Scene) {
	b.do(chromedp.Click(chromedp.CSS("#events summary")), chromedp.SendKeys(chromedp.CSS("#task-name"), "3"))
	const place = `document.getElementById("tasks").getBoundingClientRect().top`
	b.run(`document.getElementById("tasks").scrollIntoView(); scrollBy(0, 20); window.place = ` + place)
	s.Gate.Admit(6) // and so a histogram appears above
	b.see("6 succeeded, 4 running", "Task times 6 tasks")
	b.expect(`document.activeElement.id === "task-name" && document.activeElement.value === "3"`)
	b.expect(`document.querySelector("#events details").open`)
	b.expect(`scrollY > 0 && Math.abs(window.place - ` + place + `) < 2`)

	b.load(chromedp.KeyEvent(kb.Enter))
	b.see("Task 3", "attempt 0")
	b.follow("#job", "Attempts by tracker")
	b.follow("#timeline svg a rect.succeeded", "stdout of attempt 0 Download result")
	b.follow("#job")
	b.follow("#next", "26 pending")
}

func killsAndRetries(b *tab, s *scenario.Scene) {
	b.follow("#kill", "Kill job_")
	b.follow(".buttons a", "4 running")
	b.follow("#kill")
	b.follow(".buttons button", "6 succeeded, 34 killed")
	scenario.ExpectEqual(b.t, "the job's state", s.Job("1").State, "KILLED")

	b.follow("#retry", "Retry job_")
	b.follow(".buttons button", "a retry of", "6 succeeded")
	// A step back gives the form as it was if the browser has kept that, and else a link.
	b.run(`history.back()`)
	b.await(`document.querySelector(".dialog")`)
	b.run(`document.querySelector(".buttons button, #affected a").click()`)
	b.see("_0002 · admin", "a retry of")
	b.do(chromedp.Reload())
	b.follow(`#heading a[href$="_0001"]`, "See its retry")
	b.load(chromedp.Evaluate[chromedp.Void](`location.pathname += "/retry"`))
	b.see("has been retried", "_0002")
	scenario.ExpectEqual(b.t, "the jobs after a step back", len(s.Jobs()), 2)

	b.follow(`header a[href="/jobs"]`, "_0001", "_0002")
	b.follow(`.tabs a[href$="killed"]`, "_0001")
	b.load(chromedp.SendKeys(chromedp.CSS("#q"), "nothing"+kb.Enter))
	b.see("No job matches")
	b.expect(`location.search.includes("state=killed")`)
}

// followsALog reads a task of a sweep that prints a piece of its stdout each time that it passes a gate.
func followsALog(b *tab, s *scenario.Scene) {
	s.Run("job", "update", "2", "--max-running", "2")
	s.Gate.Admit(2) // which leaves two slots free
	gate := s.NewGate()
	const script = `printf '\033[31mred\033[0m\n'; for n in 10 50 99; do printf '\r%d%% done' $n; done; echo
		"$@" 1 30000; "$@" 30001 31000; "$@" 31001 32000; exec sleep 600`
	job := s.Submit(append([]string{"--array", "1-2", "--max-running", "1", "--", "sh", "-c", script, "sh"}, gate.Before("seq")...)...)
	b.follow(`header a[href="/jobs"]`)
	b.follow(`a[href="/jobs/`+job+`"]`, "1 running")
	b.follow("#task-1 a", "Download red 99% done")
	const log = `document.getElementById("stdout-text")`
	b.expect(`getComputedStyle(` + log + `.querySelector("span")).color !== getComputedStyle(` + log + `).color`)

	gate.Admit(1)
	b.see("only its end", "29999 30000")
	b.expect(log + `.scrollHeight > ` + log + `.clientHeight && ` + log + `.scrollTop === 0`) // which is its end

	const inView = `(box => (at => at.offsetNode.data.substr(at.offset, 12))(document.caretPositionFromPoint(box.x + 12, box.y + 40)))(` + log + `.getBoundingClientRect())`
	b.run(log + `.scrollIntoView(); ` + log + `.scrollTop = -5000; window.read = ` + inView)
	gate.Admit(1)
	b.await(`document.querySelector("#stdout.paused")`)
	b.expect(`/\d{5}/.test(window.read) && window.read === ` + inView)
	b.run(log + `.scrollTop = 0`)
	b.see("30999 31000")

	b.run(`getSelection().selectAllChildren(` + log + `)`)
	gate.Admit(1)
	b.await(`document.querySelector("#stdout.paused") && getSelection().toString().trim().endsWith("31000")`)
	b.run(`getSelection().empty()`)
	b.see("31999 32000")
}

// restsWhileHidden has to pretend, since a headless browser never hides a tab.
func restsWhileHidden(b *tab) {
	b.run(`Object.defineProperty(document, "hidden", {value: true, configurable: true})`)
	b.await(stale)
	b.run(`delete document.hidden; document.dispatchEvent(new Event("visibilitychange"))`)
	b.await("!" + stale)
}

func drainsAndResumes(b *tab, s *scenario.Scene) {
	b.follow(`header a[href="/trackers"]`, "t1 active")
	b.follow(`#tracker-t1 .button`, "Drain tracker t1?")
	b.do(chromedp.Click(chromedp.CSS(`input[name="now"]`)))
	b.follow(".buttons button", "t1 drained")
	scenario.ExpectEqual(b.t, "the tracker's state", s.ListTrackers()[0].State, "drained")
	b.follow(`a[href="/trackers/t1"]`, "drained by admin")
	b.follow(`#heading .button`, "Resume tracker t1?")
	b.follow(".buttons button", "Tracker t1 active")
}

func filtersEvents(b *tab) {
	b.follow(`header a[href="/events"]`, "tracker t2 joined")
	b.run(`document.getElementById("kind").value = "tracker_joined"; window.shown = document.querySelector("main").dataset.time`)
	b.await(`document.querySelector("main").dataset.time !== window.shown`) // a refresh must keep the choice
	b.load(chromedp.SendKeys(chromedp.CSS("#tracker"), "t1"+kb.Enter))
	b.see("tracker t1 joined")
	b.expect(`document.querySelectorAll("tbody tr").length === 1 && document.getElementById("kind").value === "tracker_joined"`)
}

func fitsANarrowWindow(b *tab, base string, paths ...string) {
	b.do(chromedp.EmulateViewport(380, 700))
	for _, path := range paths {
		b.do(chromedp.Navigate(base + path))
		b.expect(`document.documentElement.scrollWidth <= innerWidth /* ` + path + ` */`)
	}
	b.do(chromedp.Navigate(base + "/jobs"))
	b.see("#2 · admin", "#1 · admin") // which have one name
	b.do(chromedp.ResetViewport())
}

func outlastsTheLeader(b *tab, s *scenario.Scene, base string) {
	first := s.Leader()
	b.follow(`header a[href="/"]`, first.Name+" leader")
	harness.Kill(first)
	second := s.Leader()
	b.see(second.Name+" leader", first.Name+" voter down", "Can still lose 0 jobtrackers")

	b.follow(`header a[href="/jobs"]`)
	b.do(chromedp.SendKeys(chromedp.CSS("#q"), "half a wor"))
	form := b.another()
	form.do(chromedp.Navigate(base+"/trackers/t2/drain?from=tracker"), chromedp.Click(chromedp.CSS(`input[name="now"]`)))
	harness.Kill(second)
	form.follow(".buttons button", "no quorum", "Try again")
	b.see("no quorum")
	b.expect(stale)
	first.Start()
	b.await("!" + stale + ` && document.getElementById("alert").textContent === ""`)
	b.expect(`document.activeElement.value === "half a wor"`)

	form.follow(".buttons button", "Tracker t2 drained")
}
