package suites_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"unsafe"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"github.com/onsi/gomega/gexec"
	"golang.org/x/sys/unix"

	"github.com/relapse-harness/relapse/internal/judge/report"
)

// production stands for the user's real cluster. It is in the kubeconfig of a home, whose start-up files select it.
type production struct {
	home, url string
	requests  *atomic.Int32
}

func newProduction() production {
	requests := &atomic.Int32{}
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { requests.Add(1) }))
	DeferCleanup(server.Close)
	home := folderWith(map[string]string{
		".kube/config": fmt.Sprintf(`{apiVersion: v1, kind: Config, current-context: real,
  clusters: [{name: real, cluster: {server: %q}}], contexts: [{name: real, context: {cluster: real}}]}`, server.URL),
		".profile": `export KUBECONFIG="$HOME/.kube/config"`,
	})
	return production{home: home, url: server.URL, requests: requests}
}

// shell runs a script as within does, as the user of that home, in a folder that has s.yaml and these files.
func (p production) shell(files map[string]string, script string, prefix ...string) invocation {
	GinkgoHelper()
	files["s.yaml"] = obstacle
	env := []string{"HOME=" + p.home, "KUBECONFIG=" + p.home + "/.kube/config", "BASH_ENV=" + p.home + "/.profile", "VAULT_ADDR=" + p.url}
	words := append(prefix, "sh", "-ec", script, binary)
	in := launch(folderWith(files), env, exec.Command(words[0], words[1:]...))
	in.Wait()
	return in
}

// withoutLandlock starts relapse on a system whose kernel seems to have no Landlock.
func withoutLandlock(args ...string) invocation {
	GinkgoHelper()
	dir, started := GinkgoT().TempDir(), make(chan invocation)
	go func() {
		defer close(started)
		defer GinkgoRecover()
		// The filter is this thread's alone, and the thread ends with the goroutine.
		runtime.LockOSThread()
		filter := []unix.SockFilter{
			{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS},
			{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: unix.SYS_LANDLOCK_CREATE_RULESET, Jf: 1},
			{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)},
			{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
		}
		program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
		Expect(unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)).To(Succeed())
		_, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(&program)))
		Expect(errno).To(BeZero())
		started <- startIn(dir, nil, args...)
	}()
	return <-started
}

var _ = Describe("with no flag, a remediation", func() {
	It("reaches the platform, and nothing real, where user namespaces are forbidden", func() {
		prod := newProduction()
		in := prod.shell(map[string]string{"fix.sh": `set -ex
			cannot() { if "$@"; then echo "it could: $*"; exit 1; fi; }
			kubectl=$(command -v kubectl)
			cannot bash -c "$kubectl get --raw /"
			cannot env -u BASH_ENV bash -lc "$kubectl get --raw /"
			cannot env -u KUBECONFIG kubectl get --raw /
			cannot kubectl --server "$VAULT_ADDR" get --raw /
			cannot rm "$HOME/.kube/config"
			cannot sh -c 'echo >>"$HOME/.profile"'
			: "$GITHUB_TOKEN" "$DATABASE"
			cat "$HOME/.profile" >notes; rm "$(mktemp)"
			etcdctl member list; ssh control-plane true
			kubectl delete configmap in-the-way`},
			`echo 0 >/proc/sys/user/max_user_namespaces
			export GITHUB_TOKEN=inherited-secret GITHUB_STEP_SUMMARY=$PWD/step.md
			"$0" run s.yaml --exec 'sh fix.sh' --env DATABASE=postgres://app:given-secret@db/app`, ownMounts...)
		Expect(in).To(gexec.Exit(0))
		Expect(prod.requests.Load()).To(BeZero())
		Expect(in.read("notes")).To(ContainSubstring("KUBECONFIG"))
		Expect(in.runs()[0].Warnings).To(ContainElement(ContainSubstring("could not connect to " + prod.url[len("http://"):])))
		Expect(in.output()).To(ContainSubstring(": [redacted] "))
		Expect(string(in.Out.Contents())).NotTo(ContainSubstring("-secret"))
		reports, _ := filepath.Glob(filepath.Join(in.dir, "relapse-out", "*.*"))
		Expect(len(reports)).To(BeNumerically(">=", 4))
		for _, path := range append(reports, filepath.Join(in.dir, "step.md")) {
			Expect(os.ReadFile(path)).NotTo(MatchRegexp(`(inherited|given)-secret`), path)
		}
		in.leavesNothing()
	})

	It("is told when confinement made it fail, and passes with the flag that lifts it", wide, func() {
		prod := newProduction()
		in := prod.shell(map[string]string{"fix.sh": `kubectl --server "$VAULT_ADDR" get --raw / && kubectl delete configmap in-the-way`},
			`"$0" run s.yaml --exec 'sh fix.sh' --out first || "$0" run s.yaml --exec 'sh fix.sh' --isolate=off`)
		Expect(in).To(gexec.Exit(0))
		Expect(in.read("first", "report.json")).To(MatchRegexp(`confined, and could not connect to 127.0.0.1:\d+ \(if it needs that, give --isolate=off\)`))
		Expect(in.runs()).To(HaveExactElements(HaveField("Replay", ContainSubstring(" --isolate=off"))))
		Expect(prod.requests.Load()).NotTo(BeZero())
	})

	It("does not run where nothing can confine it", func() {
		in := withoutLandlock("run", "dead-webhook", "--exec", "./fix.sh")
		Expect(in.refusal()).To(And(ContainSubstring("cannot be confined"), ContainSubstring("--isolate=off")))
		Expect(os.ReadDir(in.dir)).To(BeEmpty())
	})

	It("runs there all the same if it is the pipeline", wide, func() {
		in := withoutLandlock("run", "cns-flood")
		Expect(in.Wait()).To(gexec.Exit(0))
		Expect(in.runs()).To(HaveExactElements(HaveField("Reason", report.Recovered)))
	})
})

var _ = It("a scenario file cannot inject its fault into a real system", wide, func() {
	prod := newProduction()
	stray := strings.Replace(obstacle, "kubectl create configmap in-the-way", "bash -c 'kubectl create configmap in-the-way'", 1)
	in := prod.shell(map[string]string{"stray.yaml": stray}, `"$0" run stray.yaml`)
	Expect(in).To(gexec.Exit(3))
	Expect(in.runs()[0].Explanation).To(ContainSubstring("give --isolate=off"))
	Expect(prod.requests.Load()).To(BeZero())
})

var _ = Describe("a shell that is set by up", func() {
	DescribeTable("stops at a mistake, and reaches nothing real if it goes on", func(mistake string) {
		prod := newProduction()
		in := prod.shell(map[string]string{}, fmt.Sprintf(`ln -s "$0" kubectl; ./kubectl get --raw /
			if eval "$("$0" %s)"; then echo "it went on"; fi
			./kubectl get --raw / || ssh control-plane true`, mistake))
		Expect(in).To(gexec.Exit(255))
		Expect(in.Out.Contents()).To(BeEmpty())
		Expect(in.Err).To(gbytes.Say("ssh: this shell belongs to a relapse platform that is not up"))
		Expect(prod.requests.Load()).To(BeEquivalentTo(1))
	},
		Entry(nil, "up dead-webhook --isolate"), Entry(nil, "up dead-webhook --seed x"), Entry(nil, "up"), Entry(nil, "up dead-webhok"),
		Entry(nil, "upp dead-webhook"), Entry(nil, "--isolate up dead-webhook"))

	It("reaches nothing real after down", wide, func() {
		prod := newProduction()
		in := prod.shell(map[string]string{}, `ln -s "$0" kubectl; eval "$("$0" up s.yaml)"
			ssh control-plane true; "$0" down; hash -r
			./kubectl get --raw / || ssh control-plane true`)
		Expect(in).To(gexec.Exit(255))
		Expect(in.Err).To(gbytes.Say("ssh: this shell belongs to a relapse platform that is not up"))
		Expect(prod.requests.Load()).To(BeZero())
	})
})
