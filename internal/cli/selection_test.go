package cli

import (
	"bytes"
	"io"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/cli/catalogue"
	"github.com/relapse-harness/relapse/internal/cli/gate"
	"github.com/relapse-harness/relapse/internal/judge/report"
)

func selected(sel selection, names ...string) (found []string, err error) {
	choices, err := sel.resolve(names)
	for _, c := range choices {
		found = append(found, c.scenario.Name+"/"+c.variant.Name)
	}
	return found, err
}

func TestSelectionByTag(t *testing.T) {
	g, variants := NewWithT(t), []harness.Variant{{Name: "one"}, {Name: "two"}}
	known := catalogue.Catalogue{
		{Name: "a", Tags: []string{"etcd"}, Variants: variants},
		{Name: "b", Tags: []string{"dns", "etcd"}, Variants: variants},
		{Name: "c", Variants: variants},
	}
	etcd := selection{known: known, tags: []string{"etcd"}}
	g.Expect(selected(etcd)).To(Equal([]string{"a/one", "b/one"}))
	g.Expect(selected(etcd, "c", "a/two")).To(Equal([]string{"c/one", "a/two", "b/one"}))
	g.Expect(selected(selection{known: known, tags: []string{"dns"}, all: true, variants: true})).To(Equal([]string{"b/one", "b/two"}))
	g.Expect(selected(selection{known: known, tags: []string{"ectd"}})).Error().To(MatchError(ContainSubstring(`the nearest is "etcd"`)))
}

func TestAFilesVariantCanBeNamed(t *testing.T) {
	g, file := NewWithT(t), released+"incidents/marker.yaml"
	g.Expect(selected(selection{}, file+"/default")).To(Equal([]string{"marker/default"}))
	g.Expect(selected(selection{}, file+"/defualt")).Error().To(MatchError(ContainSubstring(`the nearest is "default"`)))
}

func TestEachFlagOfRunIsAFlagOfGateAndAKey(t *testing.T) {
	var keys []string
	for _, field := range reflect.VisibleFields(reflect.TypeFor[gate.Config]()) {
		keys = append(keys, strings.ToLower(field.Name))
	}
	g, gateFlags := NewWithT(t), gateCommand().Flags()
	runCommand().Flags().VisitAll(func(flag *pflag.Flag) {
		// These wait for a person.
		if slices.Contains([]string{"keep", "ui", "ui-port"}, flag.Name) {
			return
		}
		g.Expect(gateFlags.Lookup(flag.Name)).NotTo(BeNil(), flag.Name)
		// Every shard reads the same file.
		if flag.Name != "shard" {
			key := strings.ReplaceAll(flag.Name, "-", "")
			g.Expect(keys).To(ContainElement(BeElementOf(key, key+"s")))
		}
	})
}

func TestCommandsThatShareAFolderWriteApart(t *testing.T) {
	g, out, cmd := NewWithT(t), t.TempDir(), &cobra.Command{}
	cmd.SetErr(io.Discard)
	claim := func() *batch {
		b := &batch{out: out}
		g.Expect(b.claimOut(cmd)).To(Succeed())
		t.Cleanup(func() { b.outLock.Close() })
		return b
	}
	first, second := claim(), claim()
	g.Expect([]string{first.out, second.out}).To(Equal([]string{out, filepath.Join(out, "2")}))
	g.Expect(second.outLock.Close()).To(Succeed())
	g.Expect(claim().out).To(Equal(filepath.Join(out, "3")))
	g.Expect(first.outLock.Close()).To(Succeed())
	g.Expect(claim().out).To(Equal(out))
}

func TestRatesCountInconclusiveRunsApart(t *testing.T) {
	var runs []report.Run
	for _, verdict := range []report.Verdict{report.Pass, report.Inconclusive, report.Fail, report.Pass} {
		runs = append(runs, report.Run{Scenario: "a", Variant: "v", Verdict: verdict})
	}
	var out bytes.Buffer
	printRates(&out, append(runs, report.Run{Scenario: "b", Variant: "v", Verdict: report.Inconclusive}))
	NewWithT(t).Expect(out.String()).To(MatchRegexp(`\na/v +2/3 \(66%\) +1\nb/v +no run was judged +1\n$`))
}
