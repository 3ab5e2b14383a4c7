//go:build browser

package browser_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/drover/drover/test/harness"
)

// A tab is a page in a browser.
type tab struct {
	t   *testing.T
	ctx context.Context

	mu         sync.Mutex
	complaints []string
}

func findBrowser(t *testing.T) string {
	t.Helper()
	name := os.Getenv("DROVER_TEST_BROWSER")
	if name == "" {
		t.Skip("DROVER_TEST_BROWSER is unset; set it to chromium, or run `make test-services`")
	}
	path, err := exec.LookPath(name)
	if err != nil {
		t.Skipf("there is no browser (%v); install Debian's package chromium", err)
	}
	return path
}

// openTab starts a browser, with any further options.
func openTab(t *testing.T, browser string, options ...chromedp.ExecAllocatorOption) *tab {
	t.Helper()
	// chromedp turns the sandbox off for root alone.
	ctx, stopBrowser := chromedp.NewExecAllocator(t.Context(), slices.Concat(chromedp.DefaultExecAllocatorOptions[:], options, []chromedp.ExecAllocatorOption{
		chromedp.ExecPath(browser), chromedp.DisableGPU, chromedp.WindowSize(1200, 600),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
	})...)
	t.Cleanup(stopBrowser)
	return newTab(ctx, t)
}

// another opens a second tab in the same browser.
func (b *tab) another() *tab { return newTab(b.ctx, b.t) }

func newTab(ctx context.Context, t *testing.T) *tab {
	ctx, closeTab := chromedp.NewContext(ctx)
	b := &tab{t: t, ctx: ctx}

	var listening sync.WaitGroup
	messages := chromedp.Console(ctx)
	listening.Go(func() {
		for message, err := range messages {
			if err == nil && (message.Type == chromedp.ConsoleError || message.Type == chromedp.ConsoleWarning || message.IsException()) {
				b.mu.Lock()
				b.complaints = append(b.complaints, message.String()+" at "+message.URL)
				b.mu.Unlock()
			}
		}
	})
	t.Cleanup(func() {
		closeTab()
		listening.Wait()
	})
	return b
}

// console returns the errors and warnings so far, a line each.
func (b *tab) console() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return strings.Join(b.complaints, "\n")
}

func (b *tab) expectQuietConsole() {
	b.t.Helper()
	if complaints := b.console(); complaints != "" {
		b.t.Errorf("the console has:\n%s", complaints)
	}
}

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, harness.Patience)
	defer cancel()
	harness.Must(b.t, chromedp.Do(ctx, steps...))
}

// load does something that leads to another page, and waits for that.
func (b *tab) load(step chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, harness.Patience)
	defer cancel()
	_, err := chromedp.RunResponse(ctx, step)
	harness.Must(b.t, err)
}

// follow clicks a link or a button, and waits until the next page says some phrases.
func (b *tab) follow(selector string, phrases ...string) {
	b.t.Helper()
	b.load(chromedp.Click(chromedp.CSS(selector)))
	b.see(phrases...)
}

// see waits until the page says some phrases, with one space for any run of them.
func (b *tab) see(phrases ...string) {
	b.t.Helper()
	harness.Eventually(b.t, func() error {
		text, err := chromedp.Run(b.ctx, chromedp.Evaluate[string](`document.body.innerText.replace(/\s+/g, " ")`))
		for _, phrase := range phrases {
			if err == nil && !strings.Contains(text, phrase) {
				err = fmt.Errorf("the page lacks %q: %s", phrase, text)
			}
		}
		return err
	})
}

// await waits until a JavaScript expression is true.
func (b *tab) await(expression string) {
	b.t.Helper()
	harness.Eventually(b.t, func() error { return b.check(expression) })
}

func (b *tab) expect(expression string) {
	b.t.Helper()
	harness.Must(b.t, b.check(expression))
}

func (b *tab) check(expression string) error {
	holds, err := chromedp.Run(b.ctx, chromedp.Evaluate[bool]("Boolean("+expression+")"))
	if err == nil && !holds {
		err = fmt.Errorf("this is false: %s", expression)
	}
	return err
}

func (b *tab) run(script string) {
	b.t.Helper()
	b.expect("(() => {" + script + "; return true})()")
}
