package ui_test

import (
	"encoding/base64"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/drover/drover/cluster/identity"
	"github.com/drover/drover/test/harness"
	"github.com/drover/drover/test/scenario"
)

func TestOnlyItsOwnPagesWithTheTokenGetIn(t *testing.T) {
	t.Parallel()
	s := startSite(t, 0)
	job := s.Submit("--name", "private", "--", "true")
	base, err := url.Parse(s.Base)
	harness.Must(t, err)
	basic := func(password string) string {
		return "Basic " + base64.StdEncoding.EncodeToString([]byte("drover:"+password))
	}
	signedIn, another := basic(s.Token), s.launch().Token

	for _, c := range []struct {
		what    string
		code    int
		query   string
		headers []string
	}{
		{"no token", http.StatusUnauthorized, "", nil},
		{"an empty token", http.StatusUnauthorized, "?token=", []string{"Authorization", basic("")}},
		{"another launch's token", http.StatusUnauthorized, "?token=" + another, []string{"Authorization", basic(another)}},
		{"a cookie", http.StatusUnauthorized, "", []string{"Cookie", "drover-ui-" + base.Port() + "=" + s.Token}},
		{"a foreign host", http.StatusForbidden, "?token=" + s.Token, []string{"Host", "localhost.example:" + base.Port()}},
		{"another site", http.StatusForbidden, "?token=" + s.Token, []string{"Sec-Fetch-Site", "cross-site"}},
		{"another port's page", http.StatusForbidden, "", []string{"Authorization", signedIn, "Sec-Fetch-Site", "same-site"}},
		{"another port's origin", http.StatusForbidden, "", []string{"Authorization", signedIn, "Origin", "http://127.0.0.1:1"}},
		{"a hidden origin", http.StatusForbidden, "", []string{"Authorization", signedIn, "Origin", "null"}},
	} {
		for _, path := range []string{"/", "/jobs", "/jobs/1", "/jobs/1/tasks/1", "/jobs/1/tasks/1/stderr", "/jobs/1/kill", "/trackers", "/static/live.js", "/sign-in", "/none"} {
			for _, method := range []string{http.MethodGet, http.MethodPost} {
				res := s.Send(method, path+c.query, nil, c.headers...)
				if res.Code != c.code || strings.Contains(res.Body, "private") || res.Header.Get("Set-Cookie")+res.Header.Get("Location") != "" {
					t.Errorf("%s %s with %s: want a bare %d, and got %+v", method, path, c.what, c.code, res)
				}
			}
		}
	}
	s.expect("/jobs/1/kill", "Kill "+job+"?") // which only asks
	s.expectState(job, "PENDING")

	opened := s.Send(http.MethodGet, s.WithToken("/jobs?q=p"), nil, "Sec-Fetch-Mode", "navigate", "Sec-Fetch-Site", "none")
	scenario.ExpectEqual(t, "where a browser is sent", opened.Header.Get("Location"), "http://drover:"+s.Token+"@"+base.Host+"/sign-in?next=%2Fjobs%3Fq%3Dp")
	for next, want := range map[string]string{"/jobs?q=p": "/jobs?q=p", "//127.0.0.1:1/": "/127.0.0.1:1/", "@127.0.0.1:1": "/@127.0.0.1:1"} {
		res := s.Send(http.MethodGet, "/sign-in?next="+url.QueryEscape(next), nil, "Authorization", signedIn)
		scenario.ExpectEqual(t, "where it goes once signed in", res.Header.Get("Location"), s.Base+want)
	}
	page := s.Send(http.MethodGet, "/jobs", nil, "Authorization", signedIn, "Host", "localhost:"+base.Port(), "Sec-Fetch-Site", "same-origin")
	if !strings.Contains(page.Body, "private") || strings.Contains(page.Body+s.Get("/jobs").Body, s.Token) {
		t.Errorf("want the list of jobs, without the token: %+v", page)
	}
	if policy := page.Header.Get("Content-Security-Policy"); !strings.HasPrefix(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
		t.Errorf("the policy is not strict: %s", policy)
	}
	s.Send(http.MethodPost, "/jobs/1/kill", nil, "Authorization", signedIn, "Origin", s.Base, "Sec-Fetch-Site", "same-origin")
	s.expectState(job, "KILLED")

	otherKeys := filepath.Join(s.Dir, "other")
	s.Run("init", otherKeys)
	for want, flags := range map[string][]string{
		"only a loopback address": {"--listen", ":0"},
		"already in use":          {"--listen", base.Host},
		"another cluster":         {"--listen", "127.0.0.1:0", "--key", filepath.Join(otherKeys, "admin.key")},
	} {
		if refused := s.Go(append([]string{"ui"}, flags...)...).Expect(2); !strings.Contains(refused.Stderr, want) || refused.Stdout != "" {
			t.Errorf("want only %q: %s", want, refused)
		}
	}
	s.Stop()
}

func TestUsersTextStaysText(t *testing.T) {
	t.Parallel()
	const evil = `"><img src=x onerror=alert(1)>`
	s := startSite(t, 1)
	items := filepath.Join(s.Dir, "items")
	harness.Must(t, os.WriteFile(items, []byte(evil+"\x1b[2J\xff\u202e\n"), 0o600))
	job := s.fail("--name", evil+"\u202e", "--each-line", items, "--env", "PASSWORD=hunter2", "--shell", "--", `echo {}; printf '%s\000\n' {} >&2; exit 1`)
	counted := s.countWords("counted", `echo 'reporter:counter:<i>,<b>,3' >&2; cat`, 0)

	const spelled = evil + `\x1b[2J\xff\u202e`
	const replayed = evil + `\xff\u202e\x00`
	inline := regexp.MustCompile(`<img src=x|<[ib]>|<script>|<style|<[^>]* (style|on\w+)="`)
	for path, phrases := range map[string][]string{
		"/":                                      {evil + `\u202e`},
		"/jobs?q=" + url.QueryEscape(evil):       {evil + `\u202e`},
		job:                                      {spelled, replayed, "variables PASSWORD", "!hunter2"},
		job + "/retry":                           {evil},
		job + "/tasks/1":                         {"Item " + spelled, "Download " + replayed + " stdout"},
		counted:                                  {"<i> <b> 3"},
		"/jobs?user=%1b" + url.QueryEscape(evil): {"No job matches"},
	} {
		s.expect(path, phrases...)
		body := s.Get(path).Body
		if inline.MatchString(body) || !utf8.ValidString(body) || strings.ContainsFunc(body, func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }) {
			t.Errorf("%s has users' markup, inline code or invisible characters: %q", path, body)
		}
	}

	whole := s.Get(job + "/tasks/1/stderr")
	scenario.ExpectEqual(t, "the log to save", whole.Body, evil+"\x1b[2J\xff\u202e\x00\n")
	scenario.ExpectEqual(t, "its type", whole.Header.Get("Content-Type")+", "+whole.Header.Get("X-Content-Type-Options"), "text/plain; charset=utf-8, nosniff")
}

func TestItOffersAndDoesOnlyWhatTheKeyMay(t *testing.T) {
	t.Parallel()
	s := startSite(t, 1)
	annsKey := s.AddUser("ann", identity.User)
	ann, viewer := s.launch("--key", annsKey), s.launch("--key", s.AddUser("val", identity.Viewer))
	failed := s.fail("--shell", "--", "echo $((6 * 7000)) >&2; exit 1")
	admins, anns := s.Submit("--", "sleep", "600"), s.Submit("--key", annsKey, "--", "sleep", "600")

	s.expect(failed, "Retry…", "42000")
	for _, other := range []*site{ann, viewer} {
		other.expect(failed, "exited with status 1", "!Retry…", "!42000")
		other.expect(failed+"/tasks/1", "attempt 0 failed t1", "Only admin and admins", "!42000")
		other.expect("/jobs/"+admins, "!Kill…")
		other.expect("/trackers", "t1 active", "!Drain…")
		other.expectCode(failed+"/tasks/1/stderr", http.StatusForbidden, "!42000")
		for _, action := range []string{"/jobs/" + admins + "/kill", failed + "/retry", "/trackers/t1/drain", "/trackers/t1/resume"} {
			other.expectCode(action, http.StatusForbidden, "another --key")
			other.post(action, nil, http.StatusForbidden)
		}
	}
	s.await("/jobs?state=running", admins, anns)
	ann.post(ann.link("/jobs/"+anns, "kill"), nil, http.StatusSeeOther)
	s.expectState(anns, "KILLED")

	s.Run("user", "revoke", "ann")
	harness.Eventually(t, func() error { return ann.check("/jobs", http.StatusForbidden, "was revoked", "!"+anns) })
}
