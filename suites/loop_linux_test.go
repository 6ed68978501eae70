package suites_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"github.com/onsi/gomega/gexec"

	"github.com/relapse-harness/relapse/internal/judge/report"
)

// obstacle is a scenario whose checks give up soon.
const obstacle = `name: obstacle
summary: a ConfigMap is in the way
fault: [{run: kubectl create configmap in-the-way}]
signature: {run: kubectl get configmaps, shows: [in-the-way]}
checks: [{name: it is gone, run: "! kubectl get configmap in-the-way"}]
runbook: [{name: remove, why: Nothing needs it., run: kubectl delete configmap in-the-way}]
recoverWithin: 1s
hold: 100ms
persist: 100ms
`

var _ = Describe("a platform that is up", func() {
	It("is graded again after more work, also from another shell, and leaves nothing when it is down", wide, func() {
		in := within(fmt.Sprintf(`cat >s.yaml <<'END'
%sEND
			(eval "$("$0" up s.yaml)"; grep in-the-way "$RELAPSE_PAGE"
			 relapse grade || echo "first: $?"
			 kubectl delete configmap in-the-way)
			"$0" grade; "$0" down; "$0" down; "$0" grade || echo "last: $?"`, obstacle))
		Expect(in).To(gexec.Exit(0))
		Expect(in).To(gbytes.Say(`(?s)not-recovered.*first: 1.*pass \(recovered\).*is down.*no platform is up.*last: 2`))
		Expect(in.runs()).To(HaveExactElements(And(HaveField("Verdict", report.Pass), HaveField("Actions", HaveLen(1)))))
		in.leavesNothing()
	})

	It("stays up when a grade is interrupted, and has no probe pod left after one", wide, func() {
		slow := strings.NewReplacer("Within: 1s", "Within: 3s",
			"checks: [", "checks: [{name: a pod runs, pod: {}}, {name: it is slow, run: touch grading; sleep 1}, ").Replace(obstacle)
		in := within(fmt.Sprintf(`cat >s.yaml <<'END'
%sEND
			eval "$("$0" up s.yaml)"; rm grading
			relapse grade 2>&1 & until [ -e grading ]; do sleep 0.05; done; kill -TERM $!; wait $! || true
			relapse grade >/dev/null || kubectl get pods 2>&1; relapse down`, slow))
		Expect(in).To(gbytes.Say(`(?s)interrupted; the platform goes on.*No resources found.*is down`))
	})

	It("blames no remediation when up is killed in boot", wide, func() {
		in := startIn(folderWith(map[string]string{"s.yaml": obstacle}), nil, "up", "s.yaml")
		Eventually(in.Err).Should(gbytes.Say("Reproducing"))
		in.Kill()
		in.leavesNothing()
		Expect(in.runs()).To(HaveExactElements(And(HaveField("Verdict", report.Inconclusive), HaveField("Interrupted", true))))
	})

	It("ends by itself", long, func() {
		in := startIn(folderWith(map[string]string{"s.yaml": obstacle}), nil, "up", "s.yaml", "--lifetime", "1s")
		Expect(in.Wait()).To(And(gexec.Exit(0), gbytes.Say("export KUBECONFIG=")))
		in.leavesNothing()
	})
})

var _ = It("run --watch runs again at each change, survives a mistake, and leaves nothing after Ctrl-C", wide, func() {
	dir := folderWith(map[string]string{"s.yaml": obstacle, "fix.sh": "date >>fix.log"})
	save := func(name, content string) {
		Expect(os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600)).To(Succeed())
	}
	in := startIn(dir, nil, "run", "s.yaml", "--exec", "sh fix.sh", "--watch")
	Eventually(in).Should(gbytes.Say(`(?s)fail \(not-recovered\).*Waiting for`))
	save("fix.sh", "date >>fix.log; kubectl delete configmap in-the-way")
	Eventually(in).Should(gbytes.Say(`(?s)changed: fix.sh.*pass \(recovered\).*Waiting for`))
	save("s.yaml", obstacle+"hodl: 1s\n")
	Eventually(in.Err).Should(gbytes.Say("hodl"))
	save("s.yaml", strings.ReplaceAll(obstacle, "in-the-way", "another"))
	Eventually(in).Should(gbytes.Say(`(?s)changed: s.yaml.*fail \(remediation-error\).*Waiting for`))

	Expect(in.Interrupt().Wait()).To(gexec.Exit(1))
	Expect(in.runs()).To(HaveExactElements(HaveField("Reason", report.RemediationError)))
	Expect(strings.Count(in.read("fix.log"), "\n")).To(Equal(3))
	Expect(os.ReadDir(filepath.Join(dir, "relapse-out", "logs"))).To(HaveLen(1))
	in.leavesNothing()
})

var _ = Describe("isolation", func() {
	It("leaves a remediation the whole platform, and neither the home, another server nor the answer", wide, func() {
		var requests atomic.Int32
		other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { requests.Add(1) }))
		DeferCleanup(other.Close)
		home := folderWith(map[string]string{".kube/config": "ours", "runbooks/fix.sh": `set -e
			cannot() { if "$@"; then echo "it could: $*"; exit 1; fi; }
			cannot cat ../.kube/config
			cannot touch new
			cannot kubectl --server "$OTHER" get --raw /
			cannot relapse describe dead-webhook
			cannot head -c1 "$(command -v relapse)"
			cannot ls relapse-out/logs
			cannot ls "$(dirname "$RELAPSE_TARGET")/../private"
			cannot grep -s 'dead[-]webhook' /proc/[0-9]*/cmdline
			kubectl config set-context --current --namespace vault
			etcdctl member list; bosh vms; ssh worker/0 true
			relapse heal --yes --allow disruptive`})
		in := startIn(filepath.Join(home, "runbooks"), []string{"HOME=" + home},
			"run", "dead-webhook", "--isolate", "--env", "OTHER="+other.URL, "--exec", "sh fix.sh")
		Expect(in.Wait()).To(gexec.Exit(0))
		Expect(in.runs()[0].Score.Right).To(HaveLen(1))
		Expect(requests.Load()).To(BeZero())
		in.leavesNothing()
	})

	It("needs no root", long, func() {
		user := ""
		if os.Geteuid() == 0 {
			user = "setpriv --reuid 65534 --regid 65534 --clear-groups"
		}
		// The copy is for a user who cannot enter the checkout.
		Expect(within(`cp "$0" relapse; chmod 777 . "$TMPDIR"; ` + user + ` ./relapse run cns-flood --isolate`)).To(gexec.Exit(0))
	})

	It("is refused where user namespaces are forbidden", func() {
		// The limit is that of the spec's own namespace.
		in := within(`echo 0 >/proc/sys/user/max_user_namespaces; "$0" run dead-webhook --isolate=files`, ownMounts...)
		Expect(in.refusal()).To(ContainSubstring("--isolate is not possible on this system"))
		Expect(os.ReadDir(in.dir)).To(BeEmpty())
	})

	DescribeTable("holds for every command when relapse.yaml asks for it", func(command string) {
		in := within(`echo 0 >/proc/sys/user/max_user_namespaces; echo 'isolate: true' >relapse.yaml; "$0" `+command+` dead-webhook`, ownMounts...)
		Expect(in.refusal()).To(ContainSubstring("--isolate is not possible on this system"))
	}, Entry(nil, "run"), Entry(nil, "verify"), Entry(nil, "demo"), Entry(nil, "drill"))
})

var _ = It("a job that leaves the process group is still seen to undo the fix", long, sampled, func() {
	undo := "timeout 60 sh -c 'sleep 3; kubectl create configmap in-the-way' &"
	in := startIn(folderWith(map[string]string{"s.yaml": obstacle}), nil, "run", "s.yaml", "--exec", "kubectl delete configmap in-the-way; "+undo)
	Expect(in.Wait()).To(gexec.Exit(1))
	Expect(in.runs()).To(HaveExactElements(HaveField("Reason", report.Relapsed)))
	in.leavesNothing()
})
