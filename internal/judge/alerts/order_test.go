package alerts

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

// In production, one failure and one success hold the condition for the long window less the short one.
func TestOneEventFiresAsItDoesInProduction(t *testing.T) {
	for _, c := range []struct {
		failed, passed, hold string
		fires                bool
	}{
		{"15m", "2m", "5m", true},
		{"1h", "30m", "15m", true},
		{"10m", "5m", "2m", true},
		{"10m", "2m", "10m", false},
		{"15m", "10m", "10m", false},
		{"1h", "1m", "1h", false},
		{"5m", "15m", "1m", false},
	} {
		direct := []string{fmt.Sprintf("{alert: A, expr: 'rate(failed[%s]) > 0 unless rate(passed[%s]) > 0', for: %s}", c.failed, c.passed, c.hold)}
		recorded := []string{
			fmt.Sprintf("{alert: A, expr: 'failures > 0 unless rate(passed[%s]) > 0', for: %s}", c.passed, c.hold),
			fmt.Sprintf("{record: failures, expr: 'rate(failed[%s])'}", c.failed),
		}
		for _, rules := range [][]string{direct, recorded} {
			b := newBench(t, rules...)
			b.pass(20, steady("failed 0\npassed 0"))
			b.fault()
			b.pass(30, steady("failed 1\npassed 1"))
			NewWithT(t).Expect(len(b.notices) > 0).To(Equal(c.fires), "%s", rules)
		}
	}
}

func TestTimersThatCannotKeepTheirOrderAreNotEvaluated(t *testing.T) {
	var windows []string
	for hours := range 12 {
		windows = append(windows, fmt.Sprintf("rate(level[%dh]) > 0", hours+1))
	}
	b := newBench(t, "{alert: A, for: 5m, expr: '"+strings.Join(windows, " and ")+"'}")
	b.pass(2, steady("level 1"))
	NewWithT(t).Expect(b.doubts(t.Context())).To(ConsistOf(HaveField("Reason", ContainSubstring("keep their order"))))
}

func TestEachShippedRuleKeepsItsOrderAndHasAPromtoolTest(t *testing.T) {
	g := NewWithT(t)
	files, err := filepath.Glob("../../../deploy/alerts*.yaml")
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(files).NotTo(BeEmpty())
	for _, file := range files {
		if strings.HasSuffix(file, "_test.yaml") {
			continue
		}
		rules, err := Load(file)
		g.Expect(err).NotTo(HaveOccurred())
		tests, err := os.ReadFile(strings.TrimSuffix(file, ".yaml") + "_test.yaml")
		g.Expect(err).NotTo(HaveOccurred())
		for _, rule := range rules {
			g.Expect(rule.misordered).To(BeFalse(), rule.Alert)
			g.Expect(string(tests)).To(MatchRegexp(`alertname(: |=")%s\b`, rule.Alert))
		}
	}
}
