//go:build browser

// Package browser_test opens the live page and the report in headless Chromium. make test-browser runs it.
package browser_test

import (
	"context"
	"fmt"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	. "github.com/onsi/gomega"

	"github.com/relapse-harness/relapse/internal/judge/report"
)

type tab struct {
	*WithT
	t   *testing.T
	ctx context.Context
	mu  sync.Mutex
	// requests are the addresses that the page asked for, and errors what its script threw.
	requests, errors []string
}

// open starts a browser. The test fails if a page throws an error, or asks for anything beyond loopback and its own file.
func open(t *testing.T) *tab {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.NoSandbox, chromedp.WindowSize(1920, 1080),
		chromedp.WSURLReadTimeout(2*time.Minute), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	ctx, stop := chromedp.NewExecAllocator(t.Context(), options...)
	t.Cleanup(stop)
	ctx, stop = chromedp.NewContext(ctx)
	t.Cleanup(stop)
	b := &tab{WithT: NewWithT(t), t: t, ctx: ctx}
	b.SetDefaultEventuallyTimeout(3 * time.Minute)
	b.SetDefaultEventuallyPollingInterval(200 * time.Millisecond)
	requests, exceptions := chromedp.Events(ctx, network.RequestWillBeSent), chromedp.Events(ctx, runtime.ExceptionThrown)
	note := func(list *[]string, item string) {
		b.mu.Lock()
		defer b.mu.Unlock()
		*list = append(*list, item)
	}
	go func() {
		for e, err := range requests {
			if err == nil {
				note(&b.requests, e.Request.URL)
			}
		}
	}()
	go func() {
		for e, err := range exceptions {
			if err == nil {
				note(&b.errors, e.ExceptionDetails.Exception.Description)
			}
		}
	}()
	t.Cleanup(func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.Expect(b.errors).To(BeEmpty())
		b.Expect(b.requests).To(HaveEach(MatchRegexp(`^(http://127\.0\.0\.1:|file://.*/report\.html$|data:)`)))
	})
	return b
}

func (b *tab) do(action chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	b.Expect(chromedp.Do(b.ctx, action)).To(Succeed())
}

func (b *tab) value(expression string) string {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("Promise.resolve("+expression+").then(String)", chromedp.EvalAwaitPromise))
	b.Expect(err).NotTo(HaveOccurred())
	return value
}

// text reads all the elements that match.
func (b *tab) text(selector string) func() string {
	return func() string {
		return b.value(`[...document.querySelectorAll('` + selector + `')].map(e => e.textContent).join('|')`)
	}
}

// tabTo presses Tab until the focus is on an element with that text.
func (b *tab) tabTo(text string) {
	b.t.Helper()
	b.Eventually(func() string {
		b.do(chromedp.KeyEvent(kb.Tab))
		return b.value("document.activeElement.textContent")
	}).WithPolling(time.Millisecond).Should(Equal(text))
}

// press clicks the first link or button whose text begins with these words.
func (b *tab) press(words string) {
	b.t.Helper()
	b.value(fmt.Sprintf(`[...document.querySelectorAll('a, button')].find(e => e.textContent.startsWith(%q)).click()`, words))
}

// show writes a report as relapse does, and opens it.
func (b *tab) show(r report.Report, fragment string) {
	b.t.Helper()
	dir := b.t.TempDir()
	b.Expect(r.Write(dir)).To(Succeed())
	b.do(chromedp.Navigate("file://" + filepath.Join(dir, "report.html") + fragment))
}

// screens are a projector, and the part of half a 1920x1080 screen that a browser leaves to the page.
var screens = [][2]int64{{1280, 720}, {960, 940}}

// cutOff lists the matching elements that are not wholly on the screen, or whose text is clipped.
const cutOff = `[...document.querySelectorAll(%q)].filter(element => {
	const box = element.getBoundingClientRect();
	const within = outer => box.top >= outer.top - 1 && box.bottom <= outer.bottom + 1 && box.right <= outer.right + 1;
	const frame = element.closest('.scrolls')?.getBoundingClientRect() ?? box;
	return !box.height || !within(frame) || !within(new DOMRect(0, 0, innerWidth, innerHeight)) || element.scrollHeight > box.height + 3;
}).map(element => element.textContent).join('|')`

// fits checks that everything that matches can be read without scrolling, on each screen. DejaVu Sans is the widest common font.
func (b *tab) fits(selectors ...string) {
	b.t.Helper()
	b.value(`document.documentElement.style.fontFamily = 'DejaVu Sans'`)
	for _, screen := range screens {
		b.do(chromedp.EmulateViewport(screen[0], screen[1]))
		b.awaitLayout()
		for _, selector := range selectors {
			b.Expect(b.text(selector)()).NotTo(BeEmpty(), selector)
			b.Expect(b.value(fmt.Sprintf(cutOff, selector))).To(BeEmpty(), "%s at %v", selector, screen)
		}
	}
}

func (b *tab) awaitLayout() {
	b.value(`new Promise(resolve => requestAnimationFrame(() => requestAnimationFrame(resolve)))`)
}

// released is the report that the first release wrote for relapse demo cns-flood: the runbook's run, and a wrong fix's.
func released(t *testing.T) report.Report {
	r, err := report.Load("../../internal/judge/report/testdata/released.json")
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	return r
}
