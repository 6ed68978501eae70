package cli

import (
	"bytes"
	"reflect"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/spf13/pflag"

	"github.com/relapse-harness/relapse/cli/catalogue"
	"github.com/relapse-harness/relapse/cli/config"
	"github.com/relapse-harness/relapse/harness"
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

func TestEachFlagOfRunIsAFlagOfGate(t *testing.T) {
	g, gateFlags := NewWithT(t), gateCommand().Flags()
	runCommand().Flags().VisitAll(func(flag *pflag.Flag) {
		// These wait for a person.
		if !slices.Contains([]string{"keep", "ui", "ui-port", "watch"}, flag.Name) {
			g.Expect(gateFlags.Lookup(flag.Name)).NotTo(BeNil(), flag.Name)
		}
	})
}

func TestASettingNamesOnlyCommandsThatThereAre(t *testing.T) {
	g, root := NewWithT(t), rootCommand()
	for _, field := range reflect.VisibleFields(reflect.TypeFor[config.Run]()) {
		for command := range strings.FieldsSeq(field.Tag.Get("in")) {
			cmd, _, err := root.Find([]string{command})
			g.Expect(cmd.Flags().Lookup(field.Tag.Get("flag")), err).NotTo(BeNil(), "%s in %s", field.Name, command)
		}
	}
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
