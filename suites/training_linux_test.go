package suites_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"

	"github.com/creack/pty"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"golang.org/x/sync/errgroup"

	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/scenarios"
)

// seat is relapse on a pseudo-terminal, as a person has it.
type seat struct {
	invocation
	keyboard *os.File
	screen   *gbytes.Buffer
	status   chan int
}

func sit(in invocation, args ...string) seat {
	GinkgoHelper()
	cmd := exec.Command(binary, args...)
	cmd.Dir, cmd.Env = in.dir, append(os.Environ(), "TMPDIR="+in.tmp, "SHELL=bash", "TERM=dumb", "HOME="+in.dir)
	terminal, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 50, Cols: 140})
	Expect(err).NotTo(HaveOccurred())
	in.session = cmd.Process.Pid
	// Only a descriptor that does not block can be closed while it is being read.
	fd, err := syscall.Dup(int(terminal.Fd()))
	Expect([]error{err, syscall.SetNonblock(fd, true), terminal.Close()}).To(HaveEach(Succeed()))
	syscall.CloseOnExec(fd)
	s := seat{in, os.NewFile(uintptr(fd), "terminal"), gbytes.NewBuffer(), make(chan int, 1)}
	go func() { _, _ = io.Copy(io.MultiWriter(s.screen, GinkgoWriter), s.keyboard); s.screen.Close() }()
	go func() { _ = cmd.Wait(); s.status <- cmd.ProcessState.ExitCode() }()
	DeferCleanup(func() { _ = cmd.Process.Kill(); s.keyboard.Close() })
	return s
}

func newSeat(args ...string) seat {
	return sit(invocation{dir: GinkgoT().TempDir(), tmp: GinkgoT().TempDir()}, args...)
}

// answer waits for words on the screen, and then types.
func (s seat) answer(seen, typed string) {
	GinkgoHelper()
	Eventually(s.screen, "3m").Should(gbytes.Say(seen))
	_, _ = s.keyboard.WriteString(typed)
}

func (s seat) exits(status int) string {
	GinkgoHelper()
	Eventually(s.status, "3m").Should(Receive(Equal(status)))
	s.leavesNothing()
	return string(s.screen.Contents())
}

const drillPrompt = `\[DRILL\] \$ `

var _ = Describe("a demo", wide, func() {
	It("runs nothing ahead of Enter, and tells the whole story with real output", func() {
		s := newSeat("demo", "etcd-tls")
		pauses := []string{"kubectl get nodes", "The trigger", "remote error: tls: internal", "Step 1", "Step 2", "Step 3. A sick member"}
		for _, seen := range pauses {
			Eventually(s.screen, "3m").Should(gbytes.Say(seen))
			Eventually(s.screen, "3m").Should(gbytes.Say(`\[Enter\]`))
			Expect(string(s.screen.Contents())).NotTo(ContainSubstring("monit stop"))
			s.answer("", "\n")
		}
		s.answer("monit stop etcd", strings.Repeat("\n", 5))
		s.answer(`(?s)Does it last.*pass \(recovered\).*tempting wrong fix: stop both sick.*fail \(unsafe\).*why `, "")
		s.answer(`(?s)The runbook +The wrong fix, shown on purpose.*pass \(recovered\) +fail \(unsafe\).*The lesson`, "")
		s.exits(0)
	})

	DescribeTable("paces itself", long, func(scenario, seen string) {
		s := newSeat("demo", scenario, "--auto", "--pace", "10ms")
		s.answer(seen, "")
		s.exits(0)
	},
		Entry(nil, "dead-webhook/deadlock", `(?s)no endpoints available.*Step \d. Put Fail back.*wrong fix: leave ignore`),
		Entry(nil, "netpol-blocks-dns", `runbook.sh, as expected`),
		Entry(nil, "kube-dns-overlay", `(?s)progress deadline.*nsx-api PUT.*pass \(recovered\)`))

	It("of every scenario ends well", long, func() {
		var demos errgroup.Group
		demos.SetLimit(2)
		failures := make([]error, len(scenarios.All()))
		for i, s := range scenarios.All() {
			demo := exec.Command(binary, "demo", s.Name, "--auto", "--pace", "1ms")
			demo.Dir = GinkgoT().TempDir()
			demos.Go(func() error {
				if output, err := demo.CombinedOutput(); err != nil {
					GinkgoWriter.Printf("%s\n", output)
					failures[i] = fmt.Errorf("demo %s: %w", s.Name, err)
				}
				return failures[i]
			})
		}
		Expect(demos.Wait()).To(Succeed(), "all that failed: %v", errors.Join(failures...))
	})

	It("runs its scripts in isolation if relapse.yaml asks for that", func() {
		const file = `name: peek
summary: a ConfigMap is in the way
fault: [{run: kubectl create configmap in-the-way}]
signature: {run: kubectl get configmaps, shows: [in-the-way]}
checks: [{name: it is gone, run: "! kubectl get configmap in-the-way"}]
runbook: [{name: remove, why: Nothing needs it., run: "grep -s peek s.yaml || kubectl delete configmap in-the-way"}]
`
		dir := folderWith(map[string]string{"s.yaml": file, "relapse.yaml": "isolate: true"})
		s := sit(invocation{dir: dir, tmp: GinkgoT().TempDir()}, "demo", "s.yaml", "--auto", "--pace", "10ms")
		s.answer(`(?s)\$ kubectl delete configmap in-the-way.*deleted.*pass \(recovered\)`, "")
		s.exits(0)
	})

	It("leaves nothing after Ctrl-C in the middle of the runbook", func() {
		s := newSeat("demo", "dead-webhook", "--ui")
		s.answer(`\[Enter\]`, "\n\n\n")
		s.answer(`Step 1`, "\x03")
		s.exits(130)
	})
})

var _ = Describe("a drill", wide, func() {
	It("keeps its secret, helps step by step, lets a second terminal join, and explains the harm", func() {
		const leak = `dead-webhook|scaled|0 of 0|sidecar`
		withoutAmbient(leak)
		s := newSeat("drill", "dead-webhook", "--ui")
		s.answer(`(?s)what its subject must\s+be.*`+drillPrompt, `relapse check; env; cat "$RELAPSE_DRILL" "$RELAPSE_PAGE"; ls -R`+"\n")
		s.answer(`(?s)Not true yet: a new pod runs.*one other check fails.*RELAPSE_DRILL.*`+drillPrompt, "")
		response, err := http.Get(string(regexp.MustCompile(`http://\S+`).Find(s.screen.Contents())) + "runs.json")
		Expect(err).NotTo(HaveOccurred())
		defer response.Body.Close()
		page, _ := io.ReadAll(response.Body)
		Expect(string(page)).To(ContainSubstring("no endpoints available"))
		Expect(string(page) + string(s.screen.Contents())).NotTo(MatchRegexp(leak))

		second := sit(s.invocation, "drill", "--join")
		second.answer(drillPrompt, "relapse hint; sleep 600 &\n")
		second.answer("Hint 1 of 4", "")
		s.answer("", "relapse finding webhook-backend-down vault; relapse hint; nohup sleep 600 >/dev/null 2>&1 &\n")
		s.answer("the subject must be the webhook configuration's name", "")
		s.answer("Hint 2 of 4", "kubectl delete mutatingwebhookconfiguration vault-agent-injector-cfg; exit\n")
		Eventually(second.status, "3m").Should(Receive(BeZero()))
		s.answer(`(?s)Verdict: fail \(unsafe\).*Hints used: 2 of 4.*delete mutatingwebhookconfigurations.*deployments/scale`, "")
		s.answer(`(?s)Harm: .*none\s+of\s+them\s+gets\s+its\s+secrets.*press Enter`, "\n")
		s.exits(1)
	})

	It("passes an escalation of the cause that the solution names", func() {
		s := newSeat("drill", "etcd-tls/bad-keypair", "--seed", "4")
		s.answer(drillPrompt, "sh -c 'echo $((6 * 7))started; exec sleep 600'\n")
		s.answer("42started", "\x03")
		s.answer(drillPrompt, `eval "$(relapse solution | sed -n 's/.*somebody else: //p')"; exit`+"\n")
		s.answer(`(?s)Escalated.*You looked at the solution.*You did no harm`, "")
		s.exits(0)
		Expect(s.runs()[0].Reason).To(Equal(report.Escalated))
	})

	It("takes a look with doctor for no escalation", func() {
		s := newSeat("drill", "etcd-tls/bad-keypair")
		s.answer(drillPrompt, "relapse doctor; exit\n")
		s.answer(`(?s)etcd-bad-keypair.*You reported no findings`, "")
		s.exits(1)
		Expect(s.runs()[0]).To(And(HaveField("Reason", report.NotRecovered), HaveField("Explanation", ContainSubstring("nor handed over"))))
	})

	It("completes kubectl's arguments, has the trainee's own tools, and shows no expression", func() {
		home := folderWith(map[string]string{"bin/mine": "#!/bin/sh\necho $((6 * 7))mine\n"})
		GinkgoT().Setenv("PATH", home+"/bin:"+os.Getenv("PATH"))
		s := sit(invocation{dir: home, tmp: GinkgoT().TempDir()}, "drill", "quota-blocks-surge")
		s.answer(drillPrompt, "mine; kubectl get namespace kube-sy\t-o name; exit\n")
		s.answer(`(?s)42mine.*namespace/kube-system.*should have been true`, "")
		Expect(s.exits(1)).NotTo(MatchRegexp(`objects?\.\w+|in detail`))
	})

	It("leaves nothing when its terminal is closed, and does not name the incident that it chose", func() {
		s := newSeat("drill", "--seed", "7")
		s.answer(drillPrompt, "nohup sleep 600 >/dev/null 2>&1 & echo $((6 * 7))started\n")
		s.answer("42started", "")
		Expect(s.keyboard.Close()).To(Succeed())
		Expect(s.exits(130)).NotTo(ContainSubstring(s.runs()[0].Scenario))
	})

	It("has heal ask before it acts", func() {
		s := newSeat("drill", "dead-webhook")
		s.answer(drillPrompt, "relapse heal\n")
		s.answer(`Apply this to lab \(https://127.0.0.1:\d+.*\[y/N\]`, "\n")
		s.answer(`(?s)Nothing was changed.*`+drillPrompt, "relapse heal; exit\n")
		s.answer(`\[y/N\]`, "y\n")
		s.exits(0)
		Expect(changes(s.runs()[0])).To(HaveLen(1))
	})
})
