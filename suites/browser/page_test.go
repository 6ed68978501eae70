//go:build browser

// Package browser_test opens the live page and the report in headless Chromium. make test-browser runs it.
package browser_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"github.com/onsi/gomega/gexec"

	"github.com/relapse-harness/relapse/internal/protocol/self"
)

// hostile waits for leave to go on, and puts markup into an object's name, a finding and its last words.
const hostile = `until [ -e go ]; do sleep 0.1; done
markup='<img src=x onerror=document.title=1>'
kubectl create clusterrole "$markup" --verb=get --resource=pods
printf '{"cause":"</script><script>document.title=1</script>","subject":"\\u001b[2J"}\n' >>"$RELAPSE_FINDINGS"
[ -n "${GOVC_URL:-}" ] || { echo "$markup"; exit 1; }
relapse heal --yes --allow disruptive`

type tab struct {
	*WithT
	ctx context.Context
	mu  sync.Mutex
	// requests are the addresses that the page asked for, and errors what its script threw.
	requests, errors []string
}

func open(t *testing.T) *tab {
	ctx, stop := chromedp.NewExecAllocator(t.Context(), append(chromedp.DefaultExecAllocatorOptions[:], chromedp.NoSandbox, chromedp.WindowSize(1920, 1080),
		chromedp.WSURLReadTimeout(2*time.Minute), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))...)
	t.Cleanup(stop)
	ctx, stop = chromedp.NewContext(ctx)
	t.Cleanup(stop)
	b := &tab{WithT: NewWithT(t), ctx: ctx}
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
	return b
}

func (b *tab) do(action chromedp.Action[chromedp.Void]) {
	b.Expect(chromedp.Do(b.ctx, action)).To(Succeed())
}

func (b *tab) value(expression string) string {
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+expression+")"))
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
	b.Eventually(func() string { b.do(chromedp.KeyEvent(kb.Tab)); return b.value("document.activeElement.textContent") }).Should(Equal(text))
}

func TestTheLivePageAndTheReport(t *testing.T) {
	b, dir := open(t), t.TempDir()
	binary, err := self.Binary()
	b.Expect(err).NotTo(HaveOccurred())
	cmd := exec.Command(binary, "run", "cns-flood", "dead-webhook", "--parallel", "1", "--ui", "--exec", hostile)
	cmd.Dir = dir
	session, err := gexec.Start(cmd, t.Output(), t.Output())
	b.Expect(err).NotTo(HaveOccurred())
	defer func() { <-session.Interrupt().Exited }()
	b.Eventually(session).Should(gbytes.Say(`live page: \S+\n`))
	url := string(regexp.MustCompile(`http://\S+`).Find(session.Out.Contents()))

	b.do(chromedp.Navigate(url + "#1"))
	b.Eventually(b.text(".part.down")).Should(ContainSubstring("✕down:vCentertask queue is full"))
	b.Eventually(b.text(".checks .down")).Should(ContainSubstring("fails:the other tenant attaches"))
	b.Eventually(b.text(".chart figcaption")).Should(HavePrefix("vCenter's task queue depth48|CSI calls a second"))
	b.Expect(b.text(".timeline li")()).To(MatchRegexp("fault.*symptom.*Too many outstanding operations"))
	b.Expect(os.WriteFile(filepath.Join(dir, "go"), nil, 0o600)).To(Succeed())
	b.Eventually(b.text("header .verdict")).Should(ContainSubstring("pass: recovered"))
	b.Expect(b.text(".checks li:not(.ok)")()).To(BeEmpty())
	b.Eventually(session).Should(gexec.Exit(1))
	b.Eventually(b.text("#status")).Should(ContainSubstring("has ended"))

	// The report is moved, since it must need no other file. From here on only the keyboard is used.
	alone := filepath.Join(t.TempDir(), "report.html")
	b.Expect(os.Rename(filepath.Join(dir, "relapse-out", "report.html"), alone)).To(Succeed())
	b.do(chromedp.Navigate("file://" + alone))
	b.Expect(b.text("tbody tr")()).To(MatchRegexp(`pass: recovered.*\|.*fail: remediation-error.*<img src=x`))
	b.tabTo("cns-flood/inaccessible-node")
	b.do(chromedp.KeyEvent(kb.Enter))
	b.Eventually(b.text(".timeline li")).Should(And(ContainSubstring("create clusterroles <img src=x"), ContainSubstring(`</script> \u001b[2J`)))
	b.Expect(b.text(".part.down")()).To(BeEmpty())
	b.tabTo("persist")
	b.do(chromedp.KeyEvent(kb.Enter))
	b.Eventually(b.text(".part.down")).Should(ContainSubstring("inaccessible"))
	b.Expect(b.value(`document.querySelector('canvas').toDataURL().length > 5000`)).To(Equal("true"), "the chart has been drawn")

	const background = "getComputedStyle(document.body).backgroundColor"
	light := b.value(background)
	b.tabTo("Light or dark")
	b.do(chromedp.KeyEvent(kb.Enter))
	b.Expect(b.value(background)).NotTo(Equal(light))

	b.Expect(b.value("[document.title, document.images.length]")).To(Equal("relapse,0"))
	b.mu.Lock()
	defer b.mu.Unlock()
	b.Expect(b.errors).To(BeEmpty())
	b.Expect(b.requests).To(HaveEach(Or(HavePrefix(url), Equal("file://"+alone), HavePrefix("data:"))))
}
