//go:build browser

package browser_test

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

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

// start runs relapse in a folder of its own, and returns the address of its live page.
func (b *tab) start(input io.Reader, args ...string) (session *gexec.Session, dir, url string) {
	binary, err := self.Binary()
	b.Expect(err).NotTo(HaveOccurred())
	cmd := exec.Command(binary, append(args, "--ui")...)
	cmd.Dir, cmd.Stdin, cmd.Env = b.t.TempDir(), input, append(os.Environ(), "SHELL=/bin/sh")
	session, err = gexec.Start(cmd, b.t.Output(), b.t.Output())
	b.Expect(err).NotTo(HaveOccurred())
	b.t.Cleanup(func() { <-session.Interrupt().Exited })
	b.Eventually(session).Should(gbytes.Say(`live page: \S+\n`))
	return session, cmd.Dir, string(regexp.MustCompile(`http://\S+`).Find(session.Out.Contents()))
}

// keyboard returns the input of a command, and a function that types into it.
func (b *tab) keyboard() (io.Reader, func(string)) {
	input, keys, err := os.Pipe()
	b.Expect(err).NotTo(HaveOccurred())
	b.t.Cleanup(func() { _, _ = input.Close(), keys.Close() })
	return input, func(typed string) { b.Expect(keys.WriteString(typed)).Error().NotTo(HaveOccurred()) }
}

func TestALiveBatchAndItsReport(t *testing.T) {
	b := open(t)
	session, dir, url := b.start(nil, "run", "cns-flood", "dead-webhook", "--parallel", "1", "--exec", hostile)
	b.do(chromedp.Navigate(url + "#1"))
	b.Eventually(b.text(".part.down")).Should(ContainSubstring("✕down:vCentertask queue is full"))
	b.Eventually(b.text(".checks .down")).Should(ContainSubstring("fails:the other tenant attaches"))
	b.Eventually(b.text(".signals figcaption")).Should(HavePrefix("vCenter's task queue depth48|CSI calls a second"))
	b.Expect(b.text(".timeline li")()).To(MatchRegexp("fault.*symptom.*Too many outstanding operations"))
	b.Expect(os.WriteFile(filepath.Join(dir, "go"), nil, 0o600)).To(Succeed())
	b.Eventually(b.text(".outcome .verdict")).Should(ContainSubstring("pass: recovered"))
	b.Expect(b.text(".checks li:not(.ok)")()).To(BeEmpty())
	b.press("All runs")
	b.Eventually(session).Should(gexec.Exit(1))
	b.Eventually(b.text("#status")).Should(Equal("1 passed, 1 failed, 0 inconclusive · relapse has ended; report.html keeps this view"))
	b.Expect(b.text("tbody .verdict")()).To(Equal("✓ pass: recovered|✕ fail: remediation-error"))

	// The report is moved, since it must need no other file. From here on only the keyboard is used.
	alone := filepath.Join(t.TempDir(), "report.html")
	b.Expect(os.Rename(filepath.Join(dir, "relapse-out", "report.html"), alone)).To(Succeed())
	b.do(chromedp.Navigate("file://" + alone))
	b.tabTo("cns-flood/inaccessible-node")
	b.do(chromedp.KeyEvent(kb.Enter))
	b.Eventually(b.text(".timeline li")).Should(And(ContainSubstring("<img src=x"), ContainSubstring(`</script> \u001b[2J`)))
	b.Expect(b.text(".part.down")()).To(BeEmpty())
	b.tabTo("persist")
	b.do(chromedp.KeyEvent(kb.Enter))
	b.Eventually(b.text(".part.down")).Should(ContainSubstring("inaccessible"))
	b.Expect(b.value(`document.querySelector('canvas').toDataURL().length > 5000`)).To(Equal("true"), "the chart has been drawn")
	b.tabTo("Next")
	b.do(chromedp.KeyEvent(kb.Enter))
	b.Eventually(b.text(".last-lines pre")).Should(HaveSuffix("<img src=x onerror=document.title=1>"))
	b.Expect(b.text(".details .left .down")()).NotTo(BeEmpty())
	b.Expect(b.value("[document.title, document.images.length]")).To(Equal("fail: remediation-error · dead-webhook/scaled-down · relapse,0"))
}

func TestADrillEndsOnTheTraineesVerdict(t *testing.T) {
	b := open(t)
	input, typeIn := b.keyboard()
	session, _, url := b.start(input, "drill", "dead-webhook")
	b.do(chromedp.Navigate(url))
	b.Eventually(b.text(".scene h2")).Should(Equal("You are being paged"))
	b.Eventually(b.text(".checks .down")).Should(ContainSubstring("a new pod runs"))
	b.Expect(b.value("document.title + document.body.innerText")).NotTo(MatchRegexp("dead-webhook|scaled|sidecar"))
	b.press("steady")
	b.Expect(b.text(".checks li:not(.ok)")()).To(BeEmpty(), "nothing failed before the fault")

	typeIn("kubectl delete mutatingwebhookconfigurations --all; exit\n")
	b.Eventually(session).Should(gexec.Exit(1))
	b.Eventually(b.text("#status")).Should(ContainSubstring("relapse has ended"))
	b.Expect(b.text(".outcome .verdict")()).To(Equal("✕ fail: unsafe"))
	b.Expect(b.text(".own li.harm")()).To(ContainSubstring("delete mutatingwebhookconfigurations"))
	b.Expect(b.text(".runbook li")()).To(ContainSubstring("deployments/scale"))
	b.fits(".outcome .reason", ".lesson p", ".own .writes > li", ".runbook .writes > li")
}

func TestADemoFitsOnAProjectorAtEveryStep(t *testing.T) {
	b := open(t)
	input, typeIn := b.keyboard()
	session, _, url := b.start(input, "demo", "cns-flood")
	b.do(chromedp.Navigate(url))
	typeIn("\n\n\n")
	for step := 1; step < 9; step++ {
		typeIn("\n")
		b.Eventually(b.text(".next p")).Should(HavePrefix(fmt.Sprintf("Step %d. ", step+1)))
		b.Expect(b.text(".scene h2")()).To(HavePrefix(fmt.Sprintf("Step %d", step)))
		b.fits(".scene p", ".commands li", ".next p", ".part", ".layer", ".checks li", ".chart", ".timeline ol > li:last-child")
	}
	typeIn("\n\n")
	b.Eventually(session).Should(gbytes.Say(`pass \(recovered\)`))
	b.Eventually(b.text(".outcome .verdict")).Should(Equal("✓ pass: recovered"))
	b.fits(".outcome .reason", ".lesson p", ".checks li", ".timeline ol > li:last-child")
}

func TestADemoLeadsWithItsUsersAndEndsOnBothVerdicts(t *testing.T) {
	b := open(t)
	input, typeIn := b.keyboard()
	session, _, url := b.start(input, "demo", "netpol-blocks-dns")
	b.do(chromedp.Navigate(url))
	b.Eventually(b.text(".users figcaption b")).Should(Equal("100"))
	typeIn("\n\n")
	b.Eventually(b.text(".scene h2")).Should(Equal("3. What users see"))
	b.Expect(b.text(".part:first-child")()).To(ContainSubstring("Users' worknot true: "))
	b.Expect(b.text(".users figcaption b")()).NotTo(Equal("100"))

	b.press("All runs")
	b.Eventually(b.text("#status")).Should(Equal("not following"))
	b.press("Follow live")
	b.Eventually(b.text("#status")).Should(Equal("live"))

	typeIn(strings.Repeat("\n", 20))
	b.Eventually(session).Should(gexec.Exit(0))
	b.Eventually(b.text(".banner .verdict")).Should(Equal("✓ pass: recovered|✕ fail: unsafe"))
	b.Expect(b.text(".outcome h2")()).To(MatchRegexp("The tempting wrong fix: .* shown on purpose"))
	b.Expect(b.text(".outcome .reason")()).NotTo(ContainSubstring(`"`), "the reason is a sentence, and quotes no output")
	b.fits(".banner .verdict", ".banner .reason", ".lesson p", ".users .chart")
	b.press("Previous")
	b.Eventually(b.text(".timeline .churn")).ShouldNot(BeEmpty())
}
