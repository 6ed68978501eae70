//go:build browser

package browser_test

import (
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	. "github.com/onsi/gomega"

	"github.com/relapse-harness/relapse/internal/judge/report"
)

func single(run report.Run) report.Report { return report.Report{Planned: 1, Runs: []report.Run{run}} }

func TestAReportOfTheFirstReleaseFitsOnAProjector(t *testing.T) {
	b := open(t)
	b.show(released(t), "#2")
	b.Expect(b.text(".part b")()).To(Equal("Users' work|vCenter|node VMs"))
	b.fits(".outcome .verdict", ".outcome .reason", ".lesson p", ".part", ".layer", ".checks li", ".chart", ".timeline ol > li")
	const brokenWords = `[...document.querySelectorAll('.timeline .kind')].filter(kind => {
		const range = document.createRange();
		range.selectNodeContents(kind);
		return range.getClientRects().length > 1;
	}).length`
	b.Expect(b.value(brokenWords)).To(Equal("0"))

	b.press("Previous")
	b.Eventually(b.text(".outcome .verdict")).Should(ContainSubstring("pass"))
	b.fits(".outcome .reason", ".lesson p", ".checks li", ".timeline ol > li:last-child")
}

func TestAFailureExplainsItself(t *testing.T) {
	const markup, patch = "<img src=x onerror=alert(1)>", "patch mutatingwebhookconfigurations vault"
	b, run := open(t), released(t).Runs[1]
	at := run.Actions[0].At
	ignore := []report.FieldChange{{Field: "failurePolicy", From: "Fail", To: "Ignore"}}
	run.Reason, run.Trial, run.ExitStatus, run.Output = report.Unsafe, nil, new(3), "error:  "+markup+"\n\x1b[32mcleaned up\x1b[0m\n"
	run.Actions = []report.Action{
		{At: at, Summary: patch, Changes: []report.FieldChange{{Field: "timeoutSeconds", To: markup}}},
		{At: at, Summary: patch, Changes: ignore, Harm: "pods get no secrets"},
	}
	run.Harms = []report.Harm{{Why: "pods get no secrets", Effect: report.Effect{Summary: "vault was weakened", Changes: ignore}}}
	run.SideEffects = []report.Effect{{Summary: "a backup was left"}}
	run.NotModelled, run.Warnings = []string{"an autoscaler"}, []string{markup}
	delay := &report.AlertDelay{Seconds: 1.5, Production: 300}
	run.Alerts = []report.Alert{{Name: "Down", Labels: map[string]string{"pod": markup}, Delay: delay}}
	b.show(single(run), "")

	for selector, want := range map[string]string{
		".outcome .because":                  "Why it is harm: pods get no secrets",
		".chip":                              "exit status 3 ↓|1 side effect ↓|1 not modelled ↓|1 warning ↓|1 alert ↓",
		".timeline .action .changes":         "timeoutSeconds: (unset) → " + markup,
		".timeline .harm .changes":           "failurePolicy: Fail → Ignore",
		".all-writes .harm .why-harm":        "Harm: pods get no secrets",
		".output pre":                        "error:  " + markup + "\ncleaned up",
		".left li:first-child pre":           "abandoned operations hold 48 of 48 slots",
		".side-effects li, .not-modelled li": "a backup was left|an autoscaler",
		".warnings li":                       markup,
		".alerts li p":                       "fired 1.5 s after the fault · in production, after 5 min",
		".alerts dt":                         "First alert|First action",
		".findings p:first-of-type":          "It reported no findings.",
	} {
		b.Expect(b.text(selector)()).To(Equal(want), selector)
	}
	b.Expect(b.value("document.images.length")).To(Equal("0"))
	b.fits(".outcome .reason", ".outcome .because", ".timeline .harm")

	run.Reason, run.Harms = report.RemediationError, nil
	b.show(single(run), "")
	b.fits(".outcome .verdict", ".last-lines pre", ".lesson p")
	b.Expect(b.value(`document.querySelector('.outcome .verdict').offsetHeight < 40`)).To(Equal("true"), "the verdict is on one line")
}

func TestTheReplayCommandIsCopiedExactly(t *testing.T) {
	b, run := open(t), released(t).Runs[1]
	run.Replay = `relapse run s --exec "$(printf %b 'kubectl apply -f - <<EOF\nmetadata:\n    name:  a\nEOF')"`
	b.show(single(run), "")
	b.Expect(b.text(".replay h2")()).To(Equal("To replay this run"))
	b.Expect(b.value(`getSelection().selectAllChildren(document.querySelector('.replay pre')) || getSelection()`)).To(Equal(run.Replay))

	b.do(chromedp.Click(chromedp.CSS(".replay button")))
	b.Eventually(b.text(".replay button")).Should(Equal("Copied"))
	b.value(`document.body.appendChild(document.createElement('textarea')).focus()`)
	_, err := chromedp.Call(b.ctx, input.DispatchKeyEvent, input.DispatchKeyEventParams{
		Type: input.DispatchKeyEventTypeKeyDown, Commands: []string{"paste"},
	})
	b.Expect(err).NotTo(HaveOccurred())
	b.Expect(b.value(`document.querySelector('textarea').value`)).To(Equal(run.Replay))
}

// shortRun is over in 5 seconds, and its landmarks are a few milliseconds apart.
func shortRun(trigger report.MarkKind) report.Run {
	phase := func(at float64, name string) report.Mark {
		return report.Mark{At: at, Kind: report.MarkPhase, Text: name}
	}
	return report.Run{Scenario: "s", Variant: "v", Verdict: report.Pass, Reason: report.Recovered, Timeline: &report.Timeline{
		Began: time.Now(), Until: 5,
		Marks: []report.Mark{
			phase(4.9, "inject"), {At: 4.9, Kind: trigger}, {At: 4.91, Kind: report.MarkAlert}, phase(4.92, "remediate"), phase(4.93, "hold"),
		},
		Series: []report.Series{{Name: "depth", At: []float64{1, 5}, Values: []float64{0, 3}}},
	}}
}

func TestTheSliderTheChartsAndTheTheme(t *testing.T) {
	b := open(t)
	b.show(single(shortRun(report.MarkFault)), "")
	b.value(`document.querySelector('input[type=range]').focus()`)
	b.do(chromedp.KeyEvent(kb.ArrowLeft + kb.ArrowLeft))
	b.Expect(b.text(".scrubber output")()).To(Equal("4.9 s"))

	b.Eventually(b.text(".landmarks span")).Should(Equal("fault|alert|fix|hold"))
	const overprinted = `[...document.querySelectorAll('.landmarks span')].some(label =>
		label.offsetLeft + label.offsetWidth > (label.nextSibling?.offsetLeft ?? label.parentNode.offsetWidth + 1))`
	b.Expect(b.value(overprinted)).To(Equal("false"))

	b.show(single(shortRun(report.MarkChange)), "")
	b.Eventually(b.text(".landmarks span")).Should(Equal("change|alert|fix|hold"), "a control has no fault")

	const background = "getComputedStyle(document.body).backgroundColor"
	before := b.value(background)
	b.press("Light or dark")
	after := b.value(background)
	b.Expect(after).NotTo(Equal(before))
	b.do(chromedp.Reload())
	b.Expect(b.value(background)).To(Equal(after))
}

func TestTheOverviewOfAThousandRuns(t *testing.T) {
	b, passed := open(t), released(t).Runs[0]
	passed.Trial, passed.Gate = nil, &report.GateStatus{Status: "unchanged", Verdict: report.Pass}
	r := report.Report{Planned: 1003, Runs: slices.Repeat([]report.Run{passed}, 1000)}
	r.Gate = &report.Gate{Verdict: report.Fail, Headline: "gate failed", NotRun: []string{"etcd-tls/stale"}}
	for i := range r.Runs {
		run := &r.Runs[i]
		run.Variant, run.Family = fmt.Sprintf("v%04d", i), []string{"storage", "etcd"}[i%2]
		if i%10 == 0 {
			run.Verdict, run.Reason, run.Explanation = report.Fail, report.Unsafe, "a volume was deleted"
			run.Gate = &report.GateStatus{Status: "new harm", Verdict: report.Fail}
		}
	}
	r.Runs[999].Verdict, r.Runs[999].Reason, r.Runs[999].Interrupted = report.Inconclusive, report.HarnessError, true
	b.show(r, "")
	b.Expect(b.text(".notices p")()).To(MatchRegexp(`gate failed.*etcd-tls/stale\|.*3 of 1003 planned runs were never done`))
	b.Expect(b.text(".family")()).To(Equal("etcd✓499 pass▲1 interrupted|storage✓400 pass✕100 fail"))
	b.Expect(b.text("tbody tr:last-child .verdict")()).To(Equal("▲ interrupted"))
	b.Expect(b.value("document.title")).To(HavePrefix("899 passed, 100 failed"))

	shown := b.text(".filters output")
	b.press("etcd")
	b.Expect(shown()).To(Equal("500 of 1000 runs shown"))
	b.press("etcd")
	b.press("gate: new harm")
	b.Expect(shown()).To(Equal("100 of 1000 runs shown"))
	b.press("gate: new harm")
	b.press("fail")
	b.do(chromedp.SendKeys(chromedp.CSS("input[type=search]"), "VOLUME v09"))
	b.Expect(shown()).To(Equal("10 of 1000 runs shown"))
	b.do(chromedp.KeyEvent(kb.Backspace))
	b.Expect(b.text("tbody tr:first-child .gate")()).To(Equal("new harm"))

	b.value("scrollTo(0, 2000)")
	b.press("cns-flood/v0500")
	b.Eventually(func() string { return b.value("document.title") }).Should(Equal("fail: unsafe · cns-flood/v0500 · relapse"))
	b.Expect(b.text(".outcome .gate")()).To(Equal("gate: new harm"))
	b.value("history.back()")
	b.Eventually(shown).Should(Equal("100 of 1000 runs shown"))
	b.Expect(b.value("[scrollY, document.activeElement.textContent]")).To(Equal("2000,cns-flood/v0500"))
	b.do(chromedp.Reload())
	b.Expect(shown()).To(Equal("100 of 1000 runs shown"))
}

func TestTheFilterFollowsTheReaderFromRunToRun(t *testing.T) {
	b, passed := open(t), released(t).Runs[0]
	passed.Trial, passed.Scenes = nil, nil
	r := report.Report{Runs: slices.Repeat([]report.Run{passed}, 4)}
	for _, i := range []int{1, 3} {
		run := &r.Runs[i]
		run.Variant, run.Verdict, run.Reason = fmt.Sprint("failed", i), report.Fail, report.RemediationError
		run.Output = " 10%\r\x1b[K100%\njq: not found\n"
	}
	r.Runs[2].Symptom = "a rare symptom"
	b.show(r, "#9")
	b.Expect(b.text("[role=alert]")()).To(ContainSubstring("There is no run 9"))
	b.Expect(b.text("tbody code")()).To(Equal("jq: not found|jq: not found"))
	b.show(r, "#all?text=rare")
	b.Expect(b.text(".filters output")()).To(Equal("1 of 4 runs shown"))

	b.show(r, "#all?text=jq")
	b.press("cns-flood/failed1")
	b.Eventually(b.text(".output pre")).Should(Equal("100%\njq: not found"))
	b.do(chromedp.Reload())
	b.press("Next")
	b.Eventually(b.text("h1")).Should(Equal("cns-flood / failed3"))
	b.press("All runs")
	b.Eventually(b.text(".filters output")).Should(Equal("2 of 4 runs shown"))
}

func TestTheKeyboardTheZoomAndTheAxes(t *testing.T) {
	b, run := open(t), shortRun(report.MarkEscalation)
	run.Warnings, run.Timeline.Until = []string{"careful"}, 130
	b.show(single(run), "")
	b.Expect(b.text(".timeline .escalation .kind")()).To(Equal("escalation"))
	b.press("1 warning")
	b.Expect(b.value("document.activeElement.className")).To(Equal("panel warnings"))
	const labels = "[...shown.view.board.charts.values()][0].plot.axes[0]._values"
	b.Eventually(func() string { return b.value(labels) }).Should(MatchRegexp(`^(\d:\d\d,?)+$`))

	// A zoom of 150% leaves the page two thirds of the window's size, in pixels that are half as large again.
	textSize := func(zoom float64) float64 {
		b.do(chromedp.EmulateViewport(int64(1920/zoom), int64(1080/zoom)))
		size, err := strconv.ParseFloat(b.value("parseFloat(getComputedStyle(document.documentElement).fontSize)"), 64)
		b.Expect(err).NotTo(HaveOccurred())
		return size * zoom
	}
	b.Expect(textSize(1.5)).To(BeNumerically(">", 1.15*textSize(1)))
}
