package sitefile

import (
	"os"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

const configMap = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: notes}\n"

// load reads a site file that lies among some add-ons, with only that folder's bin on PATH.
func load(t *testing.T, content string) (*Site, error) {
	g, dir := NewWithT(t), t.TempDir()
	for path, content := range map[string]string{
		"site.yaml": content, "plain/notes.yaml": configMap, "plain/README.md": "not a manifest",
		"overlay/notes.yaml": configMap, "overlay/kustomization.yaml": "namePrefix: our-\nresources: [notes.yaml]\n",
		"bin/webhook": "#!/bin/sh\n", "bin/helm": "#!/bin/sh\ntest $3 = repo/chart || { echo Error: no such chart; exit 1; }\n",
	} {
		g.Expect(os.MkdirAll(filepath.Dir(filepath.Join(dir, path)), 0o700)).To(Succeed())
		g.Expect(os.WriteFile(filepath.Join(dir, path), []byte(content), 0o700)).To(Succeed())
	}
	t.Setenv("PATH", filepath.Join(dir, "bin"))
	return Load(t.Context(), filepath.Join(dir, "site.yaml"))
}

func TestLoad(t *testing.T) {
	g := NewWithT(t)
	s, err := load(t, `
names: {vault: secrets-system, vcenter: vc01.corp.example}
setup: [{applyFile: plain}, {kustomize: overlay}, {helm: {release: ours, chart: repo/chart, namespace: tools, set: [a=b c]}}]
images: [{image: corp/webhook, command: [./bin/webhook, --quiet]}]
allow:
commands: [{name: corp-status, output: fine, status: 3}]
`)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(s.Local).To(Equal(wire.Local{
		Images: []wire.ImageRule{{
			Image: "corp/webhook", Command: []string{s.dir + "/bin/webhook", "--quiet"}, Dir: s.dir,
			Env: []string{"PATH=" + s.dir + "/bin"},
		}},
		Commands: []wire.CannedCommand{{Name: "corp-status", Output: "fine", Status: 3}},
	}))
	g.Expect(s.Addons).To(HaveExactElements(
		HaveField("String()", "ConfigMap notes"), HaveField("String()", "ConfigMap our-notes"), HaveField("String()", "the release tools/ours")))
	g.Expect(s.Addons[2].helmLine(0)).To(ContainSubstring("upgrade --install ours repo/chart --namespace=tools --create-namespace '--set=a=b c'"))
}

func TestMistakesNameTheirLine(t *testing.T) {
	for content, want := range map[string]string{
		"name: {}":                                                      `unknown key "name"; the nearest is "names"`,
		"names: {vault: Our Vault}":                                     `"Our Vault" is not a name`,
		"setup: [{}]":                                                   "a step needs exactly one of",
		"setup: [{apply: '# none'}]":                                    "this step has no object",
		"setup: [{applyFile: gone}]":                                    "no such file",
		"setup: [{applyFile: overlay}]":                                 "use kustomize",
		"setup: [{kustomize: plain}]":                                   "build the kustomization",
		"setup: [{helm: {release: a, chart: ./gone}}]":                  "find the chart",
		"setup: [{helm: {release: a, chart: gone/chart}}]":              "helm cannot read the chart gone/chart: Error: no such chart",
		"setup: [{helm: {release: a, chart: repo/chart, values: [x]}}]": "find the values",
		"images: [{image: a, command: [gone]}]":                         "the command for a cannot be run",
		"images: [{image: a, succeeds: true, program: b}]":              "exactly one of program, succeeds and command",
		"allow: [{why: habit}]":                                         "names nothing",
		"allow: [{name: '*', verbs: [delete], why: habit}]":             "names nothing",
		"allow: [{resource: secrets, namespace: , why: habit}]":         "namespace is empty",
		"allow: [{resource: secrets, verbs: [], why: habit}]":           "verbs is empty",
		"allow: [{resource: secrets}]":                                  "an allowance needs why",
		"load: [gone.tar]":                                              "find the archive",
		"commands: [{name: corp status}]":                               "a name of one word",
	} {
		_, err := load(t, "\n"+content)
		NewWithT(t).Expect(err).To(MatchError(And(ContainSubstring("site.yaml:2: "), ContainSubstring(want))), content)
	}
}
