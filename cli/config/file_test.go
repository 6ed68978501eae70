package config

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/relapse-harness/relapse/cli/gate"
)

func TestTheMostSpecificExecCounts(t *testing.T) {
	g, path := NewWithT(t), filepath.Join(t.TempDir(), "relapse.yaml")
	const content = "seeds: [-1, 2-4]\nscenarios: [{name: etcd-tls/leader, exec: b}, {name: etcd-tls, exec: a}, cns-flood]"
	g.Expect(os.WriteFile(path, []byte(content), 0o600)).To(Succeed())
	c, err := Load(path, true)
	g.Expect(c.Seeds, err).To(Equal([]Seeds{{-1}, {2, 3, 4}}))
	g.Expect(c.ExecFor(gate.Key{Scenario: "etcd-tls", Variant: "leader"})).To(Equal("b"))
	g.Expect(c.ExecFor(gate.Key{Scenario: "etcd-tls", Variant: "bad-keypair"})).To(Equal("a"))
	g.Expect(c.ExecFor(gate.Key{Scenario: "cns-flood"})).To(BeEmpty())
}

func TestConfig(t *testing.T) {
	g, dir := NewWithT(t), t.TempDir()
	load := func(content string) (File, error) {
		g.Expect(os.WriteFile(filepath.Join(dir, "relapse.yaml"), []byte(content), 0o600)).To(Succeed())
		return Load(filepath.Join(dir, "relapse.yaml"), true)
	}
	c, err := load("baseline: b.json\nbudgets:\n  recovery: 1m\n  scenarios: [{name: etcd-tls/leader, recovery: 5s}, {name: etcd-tls, recovery: 9s}]\n")
	g.Expect(c.Baseline, err).To(Equal(filepath.Join(dir, "b.json")))
	for key, want := range map[gate.Key]time.Duration{{}: time.Minute, {Scenario: "etcd-tls"}: 9 * time.Second, {Scenario: "etcd-tls", Variant: "leader"}: 5 * time.Second} {
		g.Expect(c.Budgets.For(key)).To(Equal(want))
	}
	g.Expect(load("env:\nfolders:\nrules: []")).Error().NotTo(HaveOccurred())
	for content, want := range map[string]string{
		"all: true\nbudget: {}":                     `:2: unknown key "budget"; the nearest is "budgets"`,
		"scenarios:\n- etcd-tls\n- cns-flod":        `:3: unknown scenario "cns-flod"`,
		"timeout: 30":                               `:1: "30" is not a time`,
		"\nrepeat: 0":                               `:2: "0" is not a whole number above 0`,
		"env: [KUBECONFIG=/x]":                      ":1: KUBECONFIG cannot be set",
		"budgets:\n  recovery:\n":                   ":2: recovery is empty",
		"scenarios:\n- {exec: ./fix.sh}":            ":2: this scenario has no name",
		"scenarios:\n- {name: etcd-tls, exec: ' '}": ":2: exec is empty",
		"scenarios:\n- {name: etcd-tls, exec: a}\n- {name: etcd-tls, exec: b}": ":3: etcd-tls has another exec",
		"exec:":                                 ":1: exec is empty",
		"exec: ' '":                             ":1: exec is empty",
		"\nisolate:":                            ":2: isolate is empty",
		"rbac: ''":                              ":1: rbac is empty",
		"rbac: ~":                               ":1: rbac is empty",
		"site:":                                 ":1: site is empty",
		"rules:":                                ":1: rules is empty",
		"rules: ['']":                           ":1: this item of the list is empty",
		"expectAlert:":                          ":1: expectAlert is empty",
		"scenarios:\n- name: etcd-tls\n  exec:": ":3: exec is empty",
		"tags: [nothing]":                       `:1: unknown tag "nothing"`,
		"seeds: [9-1]":                          `:1: "9-1" is not a whole number, or a rising range`,
		"isolate: network":                      `:1: "network" is not true, files or off`,
		"budgets:\n  scenarios:\n  - name: etcd-tls": ":3: a budget needs name and recovery",
	} {
		g.Expect(load(content)).Error().To(MatchError(ContainSubstring("relapse.yaml" + want)))
	}
}
