//go:build browser

package browser_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/drover/drover/test/harness"
	"github.com/drover/drover/test/scenario"
	"github.com/drover/drover/test/ui"
)

func TestTheTokenReachesNoOtherPort(t *testing.T) {
	browser := findBrowser(t)
	t.Parallel()
	c := harness.Start(t, harness.Config{Jobtrackers: 1, Trackers: 1})
	c.Run("run", "--", "echo", "saved")

	for _, way := range []struct {
		name             string
		scripts, tunnels bool
	}{{"directly", true, false}, {"through a tunnel without JavaScript", false, true}} {
		t.Run(way.name, func(t *testing.T) {
			served := ui.Start(t, c, harness.Build(t))
			base := served.Base
			if way.tunnels {
				base = tunnelTo(t, served.Base)
			}
			profile, downloads := newProfile(t, way.scripts)
			b := openTab(t, browser, profile)
			job := c.Submit("--hold", "--", "true")

			b.do(chromedp.Navigate(base + "/jobs"))
			b.see("Open the URL that")
			b.do(chromedp.Navigate(base + "/jobs/1/tasks/1?attempt=0&token=" + served.Token))
			b.see("Download saved")
			b.expect(fmt.Sprintf(`document.URL === %q && document.referrer === ""`, base+"/jobs/1/tasks/1?attempt=0"))
			b.expect(fmt.Sprint(`(typeof patch === "function") === `, way.scripts))
			b.load(chromedp.Reload())
			b.do(chromedp.Click(chromedp.CSS("#stdout h2 a")))
			scenario.WaitFor(t, "the download", func() string {
				text, _ := os.ReadFile(filepath.Join(downloads, c.Job("1").ID+"-1-0.stdout")) // until it is there
				return string(text)
			}, "saved\n")

			// The neighbour is reached from one of our pages, and by hand at each of our paths.
			neighbour, heard := startNeighbour(t, base+"/jobs/"+job+"/kill")
			b.load(chromedp.Evaluate[chromedp.Void](fmt.Sprintf("location = %q", neighbour)))
			for _, path := range []string{"/", "/sign-in", "/jobs/1/tasks/1"} {
				b.do(chromedp.Navigate(neighbour + path))
			}
			b.expect(`document.cookie === "" && localStorage.length + sessionStorage.length === 0 && name === ""`)
			b.follow("button", "Other sites may not")
			_, _ = chromedp.Run(b.ctx, chromedp.NavigateResponse(neighbour+"/challenge")) // fails, for want of a password
			for _, secret := range []string{served.Token, "Cookie:", "Authorization:", "Referer: " + base} {
				if all := heard(); strings.Contains(all, secret) || !strings.Contains(all, "GET /challenge") {
					t.Errorf("want requests without %q, and the neighbour got:\n%s", secret, all)
				}
			}
			scenario.ExpectEqual(t, "the job that the neighbour's form names", c.Job(job).State, "PENDING")

			second := b.another()
			second.do(chromedp.Navigate(base + "/jobs/" + job))
			second.follow("#kill")
			second.follow(".buttons button", "1 killed")

			// After a restart, the new URL is opened once, and a bookmark works again.
			served.Stop()
			served = ui.Start(t, c, harness.Build(t), "--listen", strings.TrimPrefix(served.Base, "http://"))
			second.do(chromedp.Navigate(base + "/trackers"))
			second.see("Open the URL that")
			second.do(chromedp.Navigate(base+"/?token="+served.Token), chromedp.Navigate(base+"/trackers"))
			second.see("t1 active")
			served.Stop()
		})
	}
}

// newProfile returns the option for a browser profile, and the folder in which that saves downloads.
func newProfile(t *testing.T, scripts bool) (_ chromedp.ExecAllocatorOption, downloads string) {
	t.Helper()
	const allow, block = 1, 2
	profile, downloads, setting := t.TempDir(), t.TempDir(), block
	if scripts {
		setting = allow
	}
	harness.Must(t, os.Mkdir(filepath.Join(profile, "Default"), 0o700))
	harness.Must(t, os.WriteFile(filepath.Join(profile, "Default", "Preferences"), fmt.Appendf(nil,
		`{"download": {"default_directory": %q}, "profile": {"default_content_setting_values": {"javascript": %d}}}`, downloads, setting), 0o600))
	return chromedp.UserDataDir(profile), downloads
}

// startNeighbour starts another user's server on the UI's host, with a form that posts to target. At
// /challenge it asks for a password just as the UI does. heard returns all its requests so far.
func startNeighbour(t *testing.T, target string) (url string, heard func() string) {
	var mu sync.Mutex
	var requests []byte
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		request, _ := httputil.DumpRequest(r, false) // which fails only on a body
		mu.Lock()
		defer mu.Unlock()
		requests = append(requests, request...)
		if r.URL.Path == "/challenge" {
			w.Header().Set("WWW-Authenticate", `Basic realm="drover ui: the password is the token"`)
			w.WriteHeader(http.StatusUnauthorized)
		}
		fmt.Fprintf(w, `<!doctype html><form method="post" action="%s"><button>Go</button></form>`, target)
	}))
	t.Cleanup(server.Close)
	return server.URL, func() string {
		mu.Lock()
		defer mu.Unlock()
		return string(requests)
	}
}

// tunnelTo forwards another port to a URL's, as ssh -L does, and returns that port's URL.
func tunnelTo(t *testing.T, base string) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	harness.Must(t, err)
	t.Cleanup(func() { listener.Close() })
	pass := func(to, from net.Conn) {
		_, _ = io.Copy(to, from) // either end may leave
		to.Close()
	}
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			if far, err := net.Dial("tcp", strings.TrimPrefix(base, "http://")); err != nil {
				near.Close()
			} else {
				go pass(far, near)
				go pass(near, far)
			}
		}
	}()
	return "http://" + listener.Addr().String()
}
