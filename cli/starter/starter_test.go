package starter

import (
	"os"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"
	"sigs.k8s.io/yaml"

	"github.com/relapse-harness/relapse/cli/config"
	"github.com/relapse-harness/relapse/internal/judge/sitefile"
)

func TestWrite(t *testing.T) {
	g, top := NewWithT(t), t.TempDir()
	folder := filepath.Join(top, "ops")
	for path, content := range map[string]string{
		"../.git/HEAD": "", "dead_webhook.py": "", "storage/cns-flood's fix.sh": "#!/bin/bash\n", "etcd-tls.yml": "- hosts: localhost\n",
		"tidy\nup.sh": "", "values.yaml": "replicas: 2\n", "README.md": "", ".hidden/vault.sh": "",
	} {
		g.Expect(os.MkdirAll(filepath.Dir(filepath.Join(folder, path)), 0o700)).To(Succeed())
		g.Expect(os.WriteFile(filepath.Join(folder, path), []byte(content), 0o600)).To(Succeed())
	}
	options := Options{Folder: folder, CI: "github"}
	g.Expect(Write(options)).To(And(HaveField("Runbooks", HaveLen(4)), HaveField("Written", HaveLen(3))))

	file, err := config.Load(filepath.Join(folder, "relapse.yaml"), true)
	g.Expect(err).NotTo(HaveOccurred())
	execs := map[string]string{}
	for _, entry := range file.Scenarios {
		execs[entry.Name] = entry.Exec
	}
	g.Expect(execs).To(Equal(map[string]string{
		"dead-webhook": "python3 ./dead_webhook.py", "cns-flood": `bash './storage/cns-flood'"'"'s fix.sh'`,
		"etcd-tls": "ansible-playbook ./etcd-tls.yml",
	}))
	g.Expect(sitefile.Load(t.Context(), file.Site)).To(HaveField("Addons", BeEmpty()))
	g.Expect(os.ReadFile(filepath.Join(top, ".github/workflows/relapse.yml"))).To(WithTransform(yaml.YAMLToJSON,
		And(ContainSubstring(`"working-directory":"ops"`), ContainSubstring("secrets.RELAPSE_SOURCE"))))
	g.Expect(Write(options)).Error().To(MatchError(ContainSubstring("is there already")))
}

func TestAnEmptyFolderGetsFilesThatLoadAndKeepsItsOwn(t *testing.T) {
	g, folder := NewWithT(t), t.TempDir()
	site := filepath.Join(folder, "relapse-site.yaml")
	g.Expect(os.Mkdir(filepath.Join(folder, ".git"), 0o700)).To(Succeed())
	g.Expect(os.WriteFile(site, []byte("ours"), 0o600)).To(Succeed())
	g.Expect(Write(Options{Folder: folder, CI: "gitlab"})).To(HaveField("Kept", ConsistOf(site)))
	g.Expect(os.ReadFile(site)).To(BeEquivalentTo("ours"))
	g.Expect(config.Load(filepath.Join(folder, "relapse.yaml"), true)).To(HaveField("Scenarios", HaveLen(1)))
	g.Expect(os.ReadFile(filepath.Join(folder, "relapse.gitlab-ci.yml"))).To(WithTransform(yaml.YAMLToJSON, ContainSubstring("relapse gate")))
}
