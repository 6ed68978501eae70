package remediation

import (
	"bufio"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"
	. "github.com/onsi/gomega"

	"github.com/relapse-harness/relapse/internal/judge/supervise"
	"github.com/relapse-harness/relapse/internal/protocol/self"
)

// TestMain lets this test binary stand for relapse, and for a judge that is then killed.
func TestMain(m *testing.M) {
	self.IsRelapse = true
	switch {
	case len(os.Args) == 4 && os.Args[1] == "judge":
		p, err := Start(Config{Dir: os.Args[2], Command: os.Args[3], Stream: func(line string) { fmt.Println(line) }, Redact: strings.Clone})
		if err != nil {
			panic(err)
		}
		defer p.Kill()
		_, _ = os.Stdin.Read(make([]byte, 1))
	case len(os.Args) == 3 && os.Args[1] == "serve":
		_ = http.ListenAndServe(os.Args[2], http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "its own") }))
	case len(os.Args) == 3 && os.Args[1] == "get":
		os.Exit(get(os.Args[2]))
	default:
		m.Run()
	}
}

func begin(t *testing.T, c Config) *Process {
	t.Helper()
	if c.Dir == "" {
		c.Dir = t.TempDir()
	}
	p, err := Start(c)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Kill)
	return p
}

// finish runs a command to its end, and returns what it printed.
func finish(t *testing.T, c Config) (string, error) {
	t.Helper()
	p := begin(t, c)
	<-p.Exited
	p.Kill()
	return p.Output(), p.Err
}

const sleeper = `sh -c 'echo $$; exec sleep 600'`

var escapes = map[string]string{
	"a background job": sleeper + " &",
	"timeout":          "timeout 600 " + sleeper + " &",
	"job control":      "bash -c \"set -m; sh -c 'echo \\$\\$; exec sleep 600' &\"",
	"setsid":           "setsid " + sleeper + " &",
	"a double fork":    "( (env -i setsid nohup " + sleeper + " &) &)",
}

func TestEveryDescendantLingersAndIsKilled(t *testing.T) {
	for name, command := range escapes {
		t.Run(name, func(t *testing.T) {
			g, p := NewWithT(t), begin(t, Config{Command: command})
			<-p.Exited
			g.Eventually(p.Output, "1m").Should(HaveSuffix("\n"))
			pid, err := strconv.Atoi(strings.TrimSpace(p.Output()))
			g.Expect(err).NotTo(HaveOccurred())
			g.Expect(p.Lingers()).To(BeTrue())
			p.Kill()
			g.Expect(syscall.Kill(pid, 0)).To(MatchError(syscall.ESRCH))
			g.Expect(p.Lingers()).To(BeFalse())
		})
	}
}

func TestDescendantsEndWithAKilledJudge(t *testing.T) {
	g, judge := NewWithT(t), exec.Command("/proc/self/exe", "judge", t.TempDir(), escapes["a double fork"])
	_, err := judge.StdinPipe()
	g.Expect(err).NotTo(HaveOccurred())
	output, err := judge.StdoutPipe()
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(judge.Start()).To(Succeed())
	var pid int
	g.Expect(fmt.Fscan(output, &pid)).To(Equal(1))
	g.Expect(judge.Process.Kill()).To(Succeed())
	g.Expect(judge.Wait()).To(MatchError("signal: killed"))
	g.Eventually(func() error { return syscall.Kill(pid, 0) }, "1m").Should(MatchError(syscall.ESRCH))
}

func TestTheCommandsEndIsReported(t *testing.T) {
	g, p := NewWithT(t), begin(t, Config{Command: "exit 7"})
	<-p.Exited
	g.Expect(p.Lingers()).To(BeFalse())
	failure, _ := errors.AsType[supervise.ExitError](p.Err)
	g.Expect(failure.ExitCode()).To(Equal(7))
	_, err := finish(t, Config{Command: "kill 0"})
	g.Expect(err).To(MatchError("signal: terminated"))
}

func TestEnvironment(t *testing.T) {
	t.Setenv("HELM_KUBECONTEXT", "production")
	t.Setenv("COLOUR", "red")
	c := Config{Command: `cat "$RELAPSE_PAGE"; echo "$COLOUR$HELM_KUBECONTEXT"`, Page: "pods are refused", Env: []string{"COLOUR=\xff"}}
	NewWithT(t).Expect(finish(t, c)).To(Equal("pods are refused\n\xff\n"))
}

func TestStreamRedactsASecretThatComesInPieces(t *testing.T) {
	var lines []string
	stream := lineStream{show: func(line string) { lines = append(lines, line) }, redact: strings.NewReplacer("hunter2", "***").Replace}
	for _, piece := range []string{"a hun", "ter2\n\n", strings.Repeat("x", longestLine) + "hun", "ter2\nlast"} {
		_, _ = stream.Write([]byte(piece))
	}
	stream.flush()
	NewWithT(t).Expect(lines).To(HaveExactElements("a ***", "", HaveSuffix("x [the rest of this line is left out]"), "last"))
}

func TestAShellGetsItsTerminal(t *testing.T) {
	for _, isolation := range []Isolation{{Mode: Unconfined}, {Mode: Confined}, {Mode: Isolated, NoFolder: true}} {
		if isolation.Mode.Sandboxed() {
			needIsolation(t)
		}
		g := NewWithT(t)
		screen, terminal, err := pty.Open()
		g.Expect(err).NotTo(HaveOccurred())
		defer screen.Close()
		begin(t, Config{Args: []string{"/bin/sh", "-c", "test -t 0 && echo mine >/dev/tty; read _"}, Terminal: terminal, Isolation: isolation})
		terminal.Close()
		g.Expect(bufio.NewReader(screen).ReadString('\n')).To(Equal("mine\r\n"))
	}
}
