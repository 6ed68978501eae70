package dns

import (
	"os"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"
)

func TestLoad(t *testing.T) {
	g := NewWithT(t)
	// Each chain ends in a handler that denies outside names.
	for corefile, plugins := range map[string]int{
		".:53 {\n kubernetes cluster.local\n}":                             2,
		".:53 {\n errors\n ready\n kubernetes cluster.local\n cache 30\n}": 3,
	} {
		config, k, err := load("Corefile", []byte(corefile), func(sentence string) { t.Error(sentence) })
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(config.Plugin).To(HaveLen(plugins))
		g.Expect(k.Zones).To(Equal([]string{"cluster.local."}))
	}
	for corefile, want := range map[string]string{
		"":                  "Corefile: expected one server block",
		".:53 {\n cache\n}": "Corefile: expected one server block",
		"a {\n kubernetes\n}\nb {\n kubernetes\n}":              "Corefile: expected one server block",
		".:53 {\n kubernetes cluster.local\n proxy .\n}":        "Corefile:3 - Error during parsing: Unknown directive 'proxy'",
		".:53 {\n kubernetes cluster.local\n cache 0\n}":        "plugin/cache: cache TTL can not be zero or negative",
		".:53 {\n kubernetes cluster.local {\n nonsense\n }\n}": "plugin/kubernetes: Corefile:3 - Error during parsing: unknown property 'nonsense'",
	} {
		_, _, err := load("Corefile", []byte(corefile), func(sentence string) { t.Error(sentence) })
		g.Expect(err).To(MatchError(ContainSubstring(want)))
	}
}

func TestNoQueryIsForwarded(t *testing.T) {
	g := NewWithT(t)
	var limits []string
	const corefile = ".:53 {\n kubernetes cluster.local\n forward . 127.0.0.1:5353\n}"
	config, _, err := load("Corefile", []byte(corefile), func(sentence string) { limits = append(limits, sentence) })
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(config.Plugin).To(HaveLen(2), "kubernetes, and the handler that denies outside names")
	g.Expect(limits).To(ConsistOf("CoreDNS's plugin forward is not modelled, and was ignored"))
}

func TestNoFileOfTheMachineIsImported(t *testing.T) {
	g := NewWithT(t)
	file := filepath.Join(t.TempDir(), "notes")
	g.Expect(os.WriteFile(file, []byte("private words\n"), 0o600)).To(Succeed())
	var limits []string
	corefile := "(common) {\n cache 30\n}\n.:53 {\n kubernetes cluster.local\n import common\n import " + file + "\n}"
	config, _, err := load("Corefile", []byte(corefile), func(sentence string) { limits = append(limits, sentence) })
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(config.Plugin).To(HaveLen(3), "the snippet's cache, kubernetes, and the handler that denies outside names")
	g.Expect(limits).To(ConsistOf("importing a file into a Corefile is not modelled, and was ignored"))
}
