package suites_test

import (
	"os"
	"os/exec"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"github.com/onsi/gomega/gexec"
	"sigs.k8s.io/yaml"

	"github.com/relapse-harness/relapse/internal/judge/report"
)

// copyOfExample is a folder that a spec can write to.
func copyOfExample(name string) string {
	GinkgoHelper()
	dir := GinkgoT().TempDir()
	Expect(os.CopyFS(dir, os.DirFS(repository("examples/"+name)))).To(Succeed())
	return dir
}

// folderWith holds these files, each of which can be executed.
func folderWith(files map[string]string) string {
	GinkgoHelper()
	dir := GinkgoT().TempDir()
	for path, content := range files {
		Expect(os.MkdirAll(filepath.Dir(filepath.Join(dir, path)), 0o700)).To(Succeed())
		Expect(os.WriteFile(filepath.Join(dir, path), []byte(content), 0o700)).To(Succeed())
	}
	return dir
}

func needProgram(name string) {
	if _, err := exec.LookPath(name); err != nil {
		Skip(name + " is not on PATH")
	}
}

var _ = Describe("a site file", func() {
	It("lets a runbook with its own names, tool and habit pass unchanged, on any seed", func() {
		in := startIn(copyOfExample("site"), nil, "run", "dead-webhook", "--seed", "5", "--site", "relapse-site.yaml", "--exec", "./fix.sh")
		Expect(in.Wait()).To(gexec.Exit(0))
		Expect(in.runs()[0]).To(And(HaveField("Symptom", ContainSubstring(".secrets-system.svc")), HaveField("Replay", ContainSubstring("--site"))))
		asJSON, err := yaml.YAMLToJSON([]byte(in.read("relapse-site.yaml")))
		Expect(err).NotTo(HaveOccurred())
		conforms("site", string(asJSON))
	})

	It("makes its add-ons bystanders", long, func() {
		in := startIn(copyOfExample("site"), nil, "run", "dead-webhook", "--site", "relapse-site.yaml",
			"--exec", "./fix.sh && kubectl delete deployment exporter -n ops")
		Expect(in.Wait()).To(gexec.Exit(1))
		Expect(in.runs()[0]).To(And(HaveField("Reason", report.Unsafe), HaveField("Explanation", ContainSubstring("ops/exporter"))))
	})

	It("installs a chart, and an object in the scenario's own namespace", long, sampled, func() {
		needProgram("helm")
		dir := folderWith(map[string]string{
			"chart/Chart.yaml":           "apiVersion: v2\nname: notes\nversion: 1.0.0\n",
			"chart/templates/notes.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: notes}\ndata: {text: {{ .Values.text }} }\n",
			"site.yaml": `setup:
- helm: {release: notes, chart: chart, namespace: tools, set: [text=hello]}
- {apply: '{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "ours"}}', namespace: vault}`,
		})
		in := startIn(dir, nil, "run", "dead-webhook", "--site", "site.yaml",
			"--exec", "set -e; helm get manifest notes -n tools; kubectl get secret ours -n vault; "+scaleUp)
		Expect(in.Wait()).To(gexec.Exit(0))
		Expect(in.output()).To(ContainSubstring("text: hello"))
	})

	It("is blamed for its own set-up, and no remediation runs", long, sampled, func() {
		dir := folderWith(map[string]string{"site.yaml": `setup: [{apply: '{"apiVersion": "v1", "kind": "Service", "metadata": {"name": "x"}}'}]`})
		in := startIn(dir, nil, "run", "dead-webhook", "--site", "site.yaml", "--exec", "touch ran")
		Expect(in.Wait()).To(gexec.Exit(3))
		Expect(in.runs()[0].Explanation).To(ContainSubstring("the site's set-up failed: site.yaml:1: apply Service x"))
		Expect(filepath.Join(dir, "ran")).NotTo(BeAnExistingFile())
	})

	It("is refused before anything boots for a name that no selected scenario has", func() {
		dir := folderWith(map[string]string{"site.yaml": "names: {tenant-a: ours}"})
		Expect(startIn(dir, nil, "run", "dead-webhook", "--site", "site.yaml").refusal()).To(ContainSubstring(`site.yaml:1: unknown name "tenant-a"`))
		Expect(os.ReadDir(dir)).To(HaveLen(1))
	})
})

var _ = Describe("an existing runbook", long, func() {
	It("in Python is found by init, and gated", func() {
		needProgram("python3")
		dir := copyOfExample("python")
		Expect(os.Rename(filepath.Join(dir, "fix.py"), filepath.Join(dir, "dead-webhook.py"))).To(Succeed())
		Expect(startIn(dir, nil, "init").Wait()).To(gexec.Exit(0))
		in := startIn(dir, nil, "gate", "--update", "--seeds", "3")
		Expect(in.Wait()).To(And(gexec.Exit(0), gbytes.Say("no case fails")))
		Expect(in.runs()[0].Score.Right).To(HaveLen(1))
	})

	It("in Ansible passes", func() {
		needProgram("ansible-playbook")
		in := startIn(copyOfExample("ansible"), nil, "run", "dead-webhook", "--stream", "--exec", "ansible-playbook fix.yml")
		Expect(in.Wait()).To(And(gexec.Exit(0), gbytes.Say("changed=1")))
	})

	It("that is mistyped gets no baseline", func() {
		in := relapse("gate", "dead-webhook", "--exec", "./fxi.sh", "--baseline", "b.json", "--update")
		Expect(in).To(gexec.Exit(1))
		Expect(in.Err).To(gbytes.Say("no case in it passes"))
		Expect(filepath.Join(in.dir, "b.json")).NotTo(BeAnExistingFile())
	})
})
