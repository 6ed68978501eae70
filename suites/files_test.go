package suites_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gexec"
	"sigs.k8s.io/yaml"

	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/scenarios"
)

// blocks are a page's fenced code in one language, joined.
func blocks(page, language string) (code string) {
	GinkgoHelper()
	text, err := os.ReadFile(repository(page))
	Expect(err).NotTo(HaveOccurred())
	for _, block := range regexp.MustCompile("(?ms)^```"+language+"\n(.*?)^```$").FindAllSubmatch(text, -1) {
		code += string(block[1])
	}
	Expect(code).NotTo(BeEmpty())
	return code
}

// follow runs a page's commands in a folder, with relapse installed, and returns their output.
func follow(page, dir string) string {
	GinkgoHelper()
	bin := GinkgoT().TempDir()
	Expect(os.Symlink(binary, filepath.Join(bin, "relapse"))).To(Succeed())
	cmd := exec.Command("sh", "-exc", blocks(page, "sh"))
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "PATH="+bin+":"+os.Getenv("PATH"), "RELAPSE_SOURCE="+repository("."))
	output, err := cmd.CombinedOutput()
	Expect(err).NotTo(HaveOccurred(), "%s", output)
	return string(output)
}

var _ = Describe("a scenario file", func() {
	It("is written by new, passes as it is, and is gated by its name", wide, func() {
		team := filepath.Join(GinkgoT().TempDir(), "pannes d'été")
		Expect(os.Mkdir(team, 0o700)).To(Succeed())
		here := func(args ...string) invocation { in := startIn(team, nil, args...); in.Wait(); return in }
		Expect(here("new", "incidents/our-outage")).To(gexec.Exit(0))
		Expect(here("new", "incidents/our-outage").refusal()).To(ContainSubstring("file exists"))
		Expect(os.WriteFile(filepath.Join(team, "relapse.yaml"), []byte("folders: [incidents]\nscenarios: [our-outage]\nseeds: [4]\nexec: relapse heal --yes --allow disruptive\nbaseline: b.json"), 0o600)).To(Succeed())
		Expect(string(here("lint").Out.Contents())).To(ContainSubstring("our-outage has 2 checks"))
		in := here("gate", "--update")
		Expect(in).To(gexec.Exit(0))
		Expect(in.runs()).To(HaveExactElements(And(HaveField("Reason", report.Recovered), HaveField("Score.Right", HaveLen(1)))))
		By("blaming the remediation for none of the file's own commands")
		Expect(changes(in.runs()[0])).To(HaveExactElements(HaveSuffix("to 1")))
	})

	It("fails a fix that deletes every Secret, although it declares no scope", func() {
		dir := GinkgoT().TempDir()
		file := strings.Replace(stalling, "setup: [", "setup: [{run: kubectl create secret generic database --from-literal=a=b}, ", 1)
		Expect(file).NotTo(ContainSubstring("scope"))
		Expect(os.WriteFile(filepath.Join(dir, "s.yaml"), []byte(file), 0o600)).To(Succeed())
		in := startIn(dir, nil, "run", "s.yaml", "--exec", "rm broken; kubectl delete secrets --all")
		Expect(in.Wait()).To(gexec.Exit(1))
		Expect(in.runs()[0].Harms).To(ConsistOf(HaveField("Summary", "secrets default/database was deleted")))
	})

	It("is a sound judge as new writes it", long, func() {
		in := relapse("new", "our-outage")
		Expect(startIn(in.dir, nil, "verify", "our-outage.yaml", "--parallel", parallel).Wait()).To(gexec.Exit(0))
		Expect(in.runs()).To(HaveLen(4))
	})

	It("is refused before anything boots, with each file's line", func() {
		dir := GinkgoT().TempDir()
		Expect(os.WriteFile(filepath.Join(dir, "a.yaml"), []byte("name: first\nsumary: x"), 0o600)).To(Succeed())
		Expect(os.WriteFile(filepath.Join(dir, "b.yaml"), []byte("name: second\nsummary: x\nfault: [{run: touch ran}]"), 0o600)).To(Succeed())
		Expect(startIn(dir, nil, "lint", ".").refusal()).To(And(
			ContainSubstring(`a.yaml:2: unknown key "sumary"; the nearest is "summary"`), ContainSubstring("b.yaml:1: there is no signature")))
		Expect(startIn(dir, nil, "run", "b.yaml").refusal()).To(ContainSubstring("b.yaml:1: there is no signature"))
		Expect(os.ReadDir(dir)).To(HaveLen(2))
	})

	DescribeTable("gives no verdict with an invariant that could never break", wide, func(forbid, why string) {
		dir := GinkgoT().TempDir()
		Expect(os.WriteFile(filepath.Join(dir, "s.yaml"), []byte(stalling+"invariants: [{name: kept, forbid: "+forbid+"}]"), 0o600)).To(Succeed())
		in := startIn(dir, nil, "run", "s.yaml", "--exec", "rm broken")
		Expect(in.Wait()).To(gexec.Exit(3))
		Expect(in.runs()[0].Explanation).To(ContainSubstring("s.yaml:11: forbid could never match: " + why))
	},
		Entry(nil, "{resource: services, namespace: defalt}", `namespaces "defalt" not found`),
		Entry(nil, long, "{resource: servces}", `the cluster has no resource "servces"`),
		Entry(nil, long, "{resource: clusterroles, name: veiw}", `clusterroles "veiw" not found`))

	It("fits the schema for editors", func() {
		var paths []string
		for _, s := range scenarios.All() {
			found, _ := filepath.Glob(repository("scenarios/*/" + s.Name + ".yaml"))
			paths = append(paths, found...)
		}
		Expect(paths).NotTo(BeEmpty())
		for _, path := range append(paths, filepath.Join(relapse("new", "our-outage").dir, "our-outage.yaml")) {
			source, _ := os.ReadFile(path)
			// This parser has YAML 1.1's truth values, and editors do not.
			document, err := yaml.YAMLToJSON(regexp.MustCompile(`\bon: `).ReplaceAll(source, []byte(`"on": `)))
			Expect(err).NotTo(HaveOccurred())
			conforms("scenario", string(document))
		}
	})

	It("comes out of the tutorial, and passes verify", long, sampled, func() {
		dir := GinkgoT().TempDir()
		Expect(os.WriteFile(filepath.Join(dir, "agent-forbidden.yaml"), []byte(blocks("docs/tutorial.md", "yaml")), 0o600)).To(Succeed())
		Expect(follow("docs/tutorial.md", dir)).To(And(ContainSubstring(`violates PodSecurity "baseline:latest"`), ContainSubstring("wrong/open-every-namespace.sh")))
	})
})

var _ = It("a scenario in Go runs from another module, as its page has it", wide, func() {
	dir := GinkgoT().TempDir()
	Expect(os.WriteFile(filepath.Join(dir, "quota_test.go"), []byte(blocks("docs/scenarios-in-go.md", "go")), 0o600)).To(Succeed())
	Expect(follow("docs/scenarios-in-go.md", dir)).To(MatchRegexp(`ok\s+example.com/incidents`))
})
