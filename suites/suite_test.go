// Package suites_test runs the built binary, as a user would.
package suites_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gexec"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/protocol/self"
)

var binary string

// make test runs the specs that have neither of these labels.
var (
	// wide marks the specs that CI also runs for every change, with make test-wide.
	wide = Label("wide")
	// long marks the specs that only make test-long runs.
	long = Label("long")
	// sampled marks the long specs that CI runs too: one or two of each subject, and none that goes through the catalogue.
	sampled = Label("sampled")
)

// five are the incidents that the targets for speed and steadiness are about.
var five = []string{"cns-flood", "dead-webhook", "etcd-tls", "webhook-dns-race", "kube-dns-overlay"}

func TestSuites(t *testing.T) {
	var err error
	if binary, err = self.Binary(); err != nil {
		t.Fatalf("run the suites with make test: %v", err)
	}
	// A summary of these runs is not the CI job's.
	t.Setenv("GITHUB_STEP_SUMMARY", "")
	// doctor and heal read these, and no test may reach the caller's own platform.
	for _, name := range []string{"RELAPSE_TARGET", "GOVC_URL", "NSX_URL", "ETCDCTL_ENDPOINTS", "KUBERNETES_SERVICE_HOST", "KUBERNETES_MASTER"} {
		t.Setenv(name, "")
	}
	t.Setenv("KUBECONFIG", os.DevNull)
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	// up leaves its stand-ins in the user's cache. Go's own cache has to stay where it is, for the specs that build.
	goCache, err := exec.Command("go", "env", "GOCACHE").Output()
	if err != nil {
		t.Fatalf("find Go's cache: %v", err)
	}
	t.Setenv("GOCACHE", strings.TrimSpace(string(goCache)))
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	RegisterFailHandler(Fail)
	// This only ends a spec that hangs. Nothing here asserts on speed.
	SetDefaultEventuallyTimeout(15 * time.Minute)
	config, _ := GinkgoConfiguration()
	if testing.Short() {
		config.LabelFilter = "!wide && !long"
	}
	RunSpecs(t, "relapse", config)
}

// withoutAmbient empties, for one spec, the caller's variables that would be mistaken for a leak.
func withoutAmbient(leak string) {
	pattern := regexp.MustCompile(leak)
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); name != "PATH" && pattern.MatchString(entry) {
			GinkgoT().Setenv(name, "")
		}
	}
}

// invocation is one run of the binary, with folders and a session of its own.
type invocation struct {
	*gexec.Session
	dir, tmp string
	session  int
}

func start(env []string, args ...string) invocation {
	GinkgoHelper()
	return startIn(GinkgoT().TempDir(), env, args...)
}

func startIn(dir string, env []string, args ...string) invocation {
	GinkgoHelper()
	return launch(dir, env, exec.Command(binary, args...))
}

func launch(dir string, env []string, cmd *exec.Cmd) invocation {
	GinkgoHelper()
	in := invocation{dir: dir, tmp: GinkgoT().TempDir()}
	cmd.Dir, cmd.Env = in.dir, append(append(os.Environ(), "TMPDIR="+in.tmp), env...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	var err error
	in.Session, err = gexec.Start(cmd, GinkgoWriter, GinkgoWriter)
	Expect(err).NotTo(HaveOccurred())
	in.session = cmd.Process.Pid
	DeferCleanup(func() { in.Kill().Wait() })
	return in
}

func relapse(args ...string) invocation {
	GinkgoHelper()
	in := start(nil, args...)
	in.Wait()
	return in
}

func (in invocation) read(path ...string) string {
	GinkgoHelper()
	data, err := os.ReadFile(filepath.Join(append([]string{in.dir}, path...)...))
	Expect(err).NotTo(HaveOccurred())
	return string(data)
}

func (in invocation) runs() []report.Run {
	GinkgoHelper()
	var r report.Report
	conforms("report", in.read("relapse-out", "report.json"))
	Expect(json.Unmarshal([]byte(in.read("relapse-out", "report.json")), &r)).To(Succeed())
	Expect(r.Schema).To(Equal(1))
	return r.Runs
}

// refusal is what it said as it exited with bad usage.
func (in invocation) refusal() string {
	GinkgoHelper()
	Expect(in.Wait()).To(gexec.Exit(2))
	return string(in.Err.Contents())
}

func repository(path string) string {
	GinkgoHelper()
	absolute, err := filepath.Abs(filepath.Join("..", path))
	Expect(err).NotTo(HaveOccurred())
	return absolute
}

// conforms checks a document against one of the published JSON Schemas.
func conforms(name, document string) {
	GinkgoHelper()
	schema, err := jsonschema.NewCompiler().Compile(repository("schemas/" + name + ".json"))
	Expect(err).NotTo(HaveOccurred())
	value, err := jsonschema.UnmarshalJSON(strings.NewReader(document))
	Expect(err).NotTo(HaveOccurred())
	Expect(schema.Validate(value)).To(Succeed())
}

// output is what the remediation of the first run printed.
func (in invocation) output() string {
	GinkgoHelper()
	return in.read("relapse-out", in.runs()[0].Logs, "remediation.log")
}
