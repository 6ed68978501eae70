package suites_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"github.com/onsi/gomega/gexec"

	"github.com/relapse-harness/relapse/internal/judge/report"
)

const scaleUp = "kubectl scale deployment -n vault vault-agent-injector --replicas=1"

// twoSecrets is a scenario with two objects that are none of a fix's business.
const twoSecrets = `name: tidy
summary: a ConfigMap is in the way
setup: [{run: kubectl create secret generic first; kubectl create secret generic second}]
fault: [{run: kubectl create configmap in-the-way}]
signature: {run: kubectl get configmaps, shows: [in-the-way]}
checks: [{name: it is gone, run: "! kubectl get configmap in-the-way"}]
runbook: [{name: remove, why: Nothing needs it., run: kubectl delete configmap in-the-way}]
recoverWithin: 3s
hold: 100ms
persist: 100ms
`

var neverReproduced = strings.NewReplacer("name: tidy", "name: unsound", "kubectl create configmap in-the-way", "exit 1").Replace(twoSecrets)

var _ = Describe("the gate", func() {
	It("writes a baseline, passes the same remediation in shards, and fails a worse one", wide, func() {
		team := GinkgoT().TempDir()
		Expect(os.CopyFS(team, os.DirFS("../examples"))).To(Succeed())
		team = filepath.Join(team, "runbook")
		here := func(args ...string) invocation {
			in := startIn(team, []string{"GITHUB_STEP_SUMMARY=step.md"}, args...)
			in.Wait()
			return in
		}
		Expect(os.Remove(filepath.Join(team, "baseline.json"))).To(Succeed())
		in := here("gate", "--update")
		Expect(in).To(gexec.Exit(0))
		Expect(os.ReadFile("../examples/runbook/baseline.json")).To(BeEquivalentTo(in.read("baseline.json")))
		conforms("baseline", in.read("baseline.json"))

		first, second := startIn(team, nil, "gate", "--shard", "1/2", "--out", "a"), startIn(team, nil, "gate", "--shard", "2/2", "--out", "b")
		Expect([]*gexec.Session{first.Wait(), second.Wait()}).To(HaveEach(gexec.Exit(0)))
		Expect(here("merge", "a").refusal()).To(ContainSubstring("missing shard 2/2"))
		Expect(here("merge", "a", "b", "a/report.json").refusal()).To(ContainSubstring("duplicate shard 1/2"))
		Expect(here("compare", "baseline.json", "a")).To(gexec.Exit(3))
		Expect(here("merge", "b", "a", "--out", "merged")).To(gexec.Exit(0))
		Expect(in.read("merged", in.runs()[0].Logs, "remediation.log")).To(ContainSubstring("scaled"))
		Expect(here("compare", "relapse-out", "merged")).To(gexec.Exit(0))
		Expect(here("compare", "baseline.json", "merged", "--budget", "1ms")).To(gexec.Exit(1))

		By("showing what RBAC denied, and how to replay it")
		in = here("gate", "dead-webhook", "--env", "API_TOKEN=hunter2-hunter2", "--exec", "echo $API_TOKEN\nkubectl delete pods -n shop --all")
		Expect(in).To(gexec.Exit(1))
		run := in.runs()[0]
		Expect(run.Actions).To(HaveEach(HaveField("Denied", true)))
		Expect(run.Explanation).To(ContainSubstring("RBAC denied 1 of its requests, the last being: list pods shop"))
		Expect(in.read("step.md")).To(And(ContainSubstring("gate failed"), ContainSubstring("| regressed |"), ContainSubstring(run.Replay)))
		Expect(in.read("relapse-out", "report.json") + in.output()).NotTo(ContainSubstring("hunter2"))
		replay := exec.Command("sh", "-c", strings.Replace(run.Replay, "relapse", binary, 1))
		replay.Dir, replay.Env = team, append(os.Environ(), "API_TOKEN=another-secret")
		Expect(replay.Run()).To(MatchError("exit status 1"))
		Expect(in.runs()[0]).To(And(HaveField("Explanation", run.Explanation), HaveField("Replay", run.Replay)))
	})

	It("confirms a slow recovery alone before it fails it", long, func() {
		in := relapse("gate", "dead-webhook", "--baseline", repository("ci/baseline.json"), "--exec", scaleUp, "--budget", "1ms", "--retries", "1")
		Expect(in).To(gexec.Exit(1))
		Expect(in.runs()).To(And(HaveLen(2), HaveEach(HaveField("Verdict", report.Pass))))
		Expect(string(in.Out.Contents())).To(ContainSubstring("over budget"))
		Expect(in.read("relapse-out", "junit.xml")).To(ContainSubstring(`<failure type="over-budget"`))
	})

	It("runs an inconclusive case again a bounded number of times, and writes no baseline of it", wide, func() {
		in := start([]string{"TMPDIR=/dev/null"}, "gate", "etcd-tls", "--exec", "true", "--baseline", "b.json", "--update")
		Expect(in.Wait()).To(gexec.Exit(3))
		Expect(in.runs()).To(HaveExactElements(HaveField("Retried", true), HaveField("Retried", true), HaveField("Retried", false)))
		Expect(start([]string{"TMPDIR=/dev/null"}, "gate", "healthy", "--exec", "true", "--baseline", repository("ci/baseline.json")).Wait()).To(gbytes.Say("not run +cns-flood"))
		Expect(filepath.Join(in.dir, "b.json")).NotTo(BeAnExistingFile())
		Expect(strings.Count(in.read("relapse-out", "junit.xml"), "<error")).To(Equal(1))
	})

	It("records the cases that it could judge, and then sees a second object harmed", wide, func() {
		dir := folderWith(map[string]string{"tidy.yaml": twoSecrets, "unsound.yaml": neverReproduced})
		gate := func(exec string, args ...string) invocation {
			in := startIn(dir, nil, append([]string{"gate", "tidy.yaml", "--baseline", "b.json", "--retries", "0", "--exec", exec}, args...)...)
			in.Wait()
			return in
		}
		const harmful = `kubectl delete configmap in-the-way; kubectl create clusterrolebinding "fix-$$" --clusterrole view --user me
			kubectl delete secret first`
		in := gate(harmful, "unsound.yaml", "--update", "--allow-failing")
		Expect(in).To(gexec.Exit(3))
		conforms("baseline", in.read("b.json"))
		Expect(in.read("b.json")).To(And(ContainSubstring("secrets default/first"), Not(ContainSubstring("unsound"))))
		Expect(gate(harmful)).To(And(gexec.Exit(0), gbytes.Say("still fails")))
		Expect(in.read("relapse-out", "junit.xml")).NotTo(ContainSubstring("<failure"))
		Expect(gate(harmful + " second")).To(And(gexec.Exit(1), gbytes.Say("new harm.*secrets default/second")))
	})

	DescribeTable("refuses to test nothing",
		func(config, message string, args ...string) {
			dir := folderWith(map[string]string{"relapse.yaml": "baseline: b.json\n" + config})
			Expect(startIn(dir, nil, append([]string{"gate", "--update"}, args...)...).refusal()).To(ContainSubstring(message))
		},
		Entry("no exec", "scenarios: [healthy]", "healthy/quiet has no remediation"),
		Entry("no exec for one case", "scenarios: [{name: etcd-tls, exec: a}, healthy]", "healthy/quiet has no remediation"),
		Entry("a blank exec", "scenarios: [healthy]\nexec: a", "--exec is empty", "--exec", " "),
		Entry("no roles", "scenarios: [healthy]\nexec: a", "--rbac is empty", "--rbac", ""),
	)

	DescribeTable("refuses a bad file, and leaves it as it was",
		func(name, content, message string, args ...string) {
			dir := GinkgoT().TempDir()
			Expect(os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600)).To(Succeed())
			in := startIn(dir, nil, args...)
			Expect(in.refusal()).To(ContainSubstring(name + message))
			Expect(in.read(name)).To(Equal(content))
			Expect(os.ReadDir(dir)).To(HaveLen(1))
		},
		Entry("empty", "b.json", "", ":1: the file is empty", "gate", "--all", "--baseline", "b.json"),
		Entry("newer", "b.json", "{\n\"schema\": 9}", ":2: schema 9 is newer", "gate", "--all", "--baseline", "b.json", "--update"),
		Entry("cut short", "r.json", "{\"schema\": 1,\n\"runs\": [", ":2: unexpected end", "merge", "r.json"),
		Entry("mistyped", "relapse.yaml", "all: true\nrepaet: 2", `:2: unknown key "repaet"; the nearest is "repeat"`, "gate"),
		Entry("no role", "role.yaml", "# nothing", ": it holds no Role", "run", "etcd-tls", "--rbac", "role.yaml"),
	)

	It("judges an operator that never exits, under its production role", wide, func() {
		operator, err := gexec.Build("github.com/relapse-harness/relapse/examples/operator", "-ldflags=-s -w")
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(gexec.CleanupBuildArtifacts)
		in := relapse("run", "dead-webhook", "healthy/ignored-webhook", "--seed", "2", "--daemon", "--exec", operator, "--rbac", repository("examples/role.yaml"), "--timeout", "2m")
		Expect(in).To(gexec.Exit(0))
		Expect(in.runs()[0]).To(And(HaveField("Score.Right", HaveLen(1)), HaveField("Actions", HaveExactElements(HaveField("Denied", false)))))
		Expect(json.Marshal(in.runs()[0].Timing)).To(MatchRegexp(`"detect":.*"firstAction":.*"recovery":`))
	})
})

var _ = It("a grade takes a look with doctor for no escalation", wide, func() {
	script := `eval "$("$0" up etcd-tls/bad-keypair)"; trap '"$0" down' EXIT
		relapse doctor | grep etcd-bad-keypair; relapse heal; relapse grade; relapse heal --yes; relapse grade`
	in := launch(GinkgoT().TempDir(), nil, exec.Command("sh", "-c", script, binary))
	Expect(in.Wait()).To(gbytes.Say(`(?s)etcd-bad-keypair.*fail \(misdiagnosed\).*pass \(escalated\)`))
})
