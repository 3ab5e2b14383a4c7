package ui_test

import (
	"fmt"
	"html"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/drover/drover/test/harness"
	"github.com/drover/drover/test/scenario"
	"github.com/drover/drover/test/ui"
)

// A site is a cluster, and a UI on it.
type site struct {
	*harness.Cluster
	*ui.UI
	t *testing.T
}

// startSite returns one with a jobtracker, and the admin's key.
func startSite(t *testing.T, trackers int) *site {
	t.Helper()
	return (&site{Cluster: harness.Start(t, harness.Config{Jobtrackers: 1, Trackers: trackers}), t: t}).launch()
}

// launch starts another UI on the same cluster.
func (s *site) launch(flags ...string) *site {
	s.t.Helper()
	return &site{s.Cluster, ui.Start(s.t, s.Cluster, harness.Build(s.t), flags...), s.t}
}

var markup = regexp.MustCompile(`(?:<[^>]*>|\s)+`)

// textOf returns what a page says, tooltips included, with one space for any run of tags.
func textOf(res ui.Response) string {
	return html.UnescapeString(markup.ReplaceAllString(res.Body, " "))
}

// check reports whether a page has a status, and some phrases. It must lack any that begins with "!".
func (s *site) check(path string, code int, phrases ...string) error {
	s.t.Helper()
	res := s.Get(path)
	text := textOf(res)
	if res.Code != code {
		return fmt.Errorf("%s has the status %d, not %d: %.3000s", path, res.Code, code, text)
	}
	for _, phrase := range phrases {
		if bare, unwanted := strings.CutPrefix(phrase, "!"); strings.Contains(text, bare) == unwanted {
			return fmt.Errorf("%s fails on %q: %.3000s", path, phrase, text)
		}
	}
	return nil
}

func (s *site) expect(path string, phrases ...string) {
	s.t.Helper()
	s.expectCode(path, http.StatusOK, phrases...)
}

func (s *site) expectCode(path string, code int, phrases ...string) {
	s.t.Helper()
	if err := s.check(path, code, phrases...); err != nil {
		s.t.Error(err)
	}
}

func (s *site) await(path string, phrases ...string) {
	s.t.Helper()
	harness.Eventually(s.t, func() error { return s.check(path, http.StatusOK, phrases...) })
}

// find returns the one group of a pattern, where it first matches a page.
func (s *site) find(path, pattern string) string {
	s.t.Helper()
	res := s.Get(path)
	match := regexp.MustCompile(pattern).FindStringSubmatch(res.Body)
	if match == nil {
		s.t.Fatalf("%s has no %s: %.3000s", path, pattern, textOf(res))
	}
	return html.UnescapeString(match[1])
}

// link returns where the link with an id leads, but for its fragment.
func (s *site) link(path, id string) string {
	s.t.Helper()
	to, _, _ := strings.Cut(s.find(path, `id="`+id+`" href="([^"]*)`), "#")
	return to
}

// post requires a status, and returns where the answer leads.
func (s *site) post(path string, form url.Values, code int) string {
	s.t.Helper()
	res := s.Send(http.MethodPost, s.WithToken(path), form)
	if res.Code != code {
		s.t.Fatalf("a POST to %s has the status %d, not %d: %s", path, res.Code, code, textOf(res))
	}
	return res.Header.Get("Location")
}

// fail runs a job that must fail, and returns its page's path.
func (s *site) fail(args ...string) string {
	s.t.Helper()
	job := s.Submit(args...)
	s.Go("job", "wait", job).Expect(1)
	return "/jobs/" + job
}

func (s *site) expectState(job, want string) {
	s.t.Helper()
	scenario.ExpectEqual(s.t, "the state of "+job, s.Job(job).State, want)
}
