package cli

import (
	"encoding/json"
	"os"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"

	"github.com/relapse-harness/relapse/cli/gate"
	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/judge/sitefile"
)

// released holds one small file of each format, as version 1 stored it. They must open in every release.
const released = "testdata/released/"

// holding matches JSON that has everything that the value has, and perhaps more keys.
func holding(value any) types.GomegaMatcher {
	var parts []types.GomegaMatcher
	switch value := value.(type) {
	case map[string]any:
		for key, item := range value {
			parts = append(parts, HaveKeyWithValue(key, holding(item)))
		}
		return And(parts...)
	case []any:
		for _, item := range value {
			parts = append(parts, holding(item))
		}
		return HaveExactElements(parts)
	case nil:
		return Or(BeNil(), BeEmpty())
	}
	return Equal(value)
}

// expectWhole checks that what was loaded from a released file loses nothing when it is written again.
func expectWhole[T any](g Gomega, file string, loaded T) {
	var before, after any
	original, err := os.ReadFile(released + file)
	g.Expect(err).NotTo(HaveOccurred())
	written, err := json.Marshal(loaded)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(json.Unmarshal(original, &before)).To(Succeed())
	g.Expect(json.Unmarshal(written, &after)).To(Succeed())
	g.Expect(after).To(holding(before))
}

func TestTheReleasedReportAndBaselineMeanTheSame(t *testing.T) {
	g := NewWithT(t)
	all, err := report.Load(released + "report.json")
	g.Expect(err).NotTo(HaveOccurred())
	expectWhole(g, "report.json", all)
	g.Expect(all.ExitCode()).To(Equal(1))

	baseline, err := gate.Load(released + "baseline.json")
	g.Expect(err).NotTo(HaveOccurred())
	expectWhole(g, "baseline.json", baseline)
	g.Expect(gate.Load(released + "report.json")).To(HaveField("Cases", HaveLen(2)))
	changes := gate.Compare(baseline, all, gate.Budgets{})
	g.Expect(changes).To(HaveExactElements(HaveField("Status", gate.StillFailing), HaveField("Status", gate.Unchanged)))
	g.Expect(changes.ExitCode()).To(BeZero())
}

func TestTheReleasedSettingsMeanTheSame(t *testing.T) {
	g := NewWithT(t)
	flags := &gateRunner{runner: commandLine(t, "gate", "--config", released+"relapse.yaml"), again: repetition{repeat: 1}}
	jobs, err := flags.plan(nil, gate.Baseline{})
	g.Expect(err).NotTo(HaveOccurred())
	var replays []string
	for _, j := range jobs {
		replays = append(replays, flags.replay(j))
	}
	const remedy = " --seed 0 --exec ./fix.sh --rbac " + released + "role.yaml --env REPLICAS=2 --timeout 2m0s"
	g.Expect(replays).To(HaveExactElements("relapse run dead-webhook/scaled-down"+remedy, "relapse run "+released+"incidents/marker.yaml"+remedy))
	g.Expect(flags.file.Baseline).To(Equal(released + "baseline.json"))
	g.Expect(flags.file.Budgets.For(keyOf(jobs[0]))).To(Equal(time.Minute))
	g.Expect(flags.file.Budgets.For(keyOf(jobs[1]))).To(Equal(90 * time.Second))
}

func TestTheReleasedSiteFileMeansTheSame(t *testing.T) {
	g := NewWithT(t)
	site, err := sitefile.Load(t.Context(), released+"site.yaml")
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(site.Addons).To(HaveLen(1))
	g.Expect(site.Allow).To(HaveExactElements(HaveField("Resource", "files")))
	g.Expect(site.OwnNames()).To(HaveKeyWithValue("vault", "secrets-system"))
	g.Expect(site.Local.Images).To(HaveExactElements(HaveField("Succeeds", true)))
	g.Expect(site.Local.Commands).To(HaveExactElements(HaveField("Output", "off\n")))
}

// Each line is COMMAND [--FLAG [VALUE [= DEFAULT]]]. The suites check doctor and heal, which only the binary has.
func TestTheReleasedCommandsAndFlagsRemain(t *testing.T) {
	g, root := NewWithT(t), rootCommand()
	list, err := os.ReadFile(released + "commands.txt")
	g.Expect(err).NotTo(HaveOccurred())
	for line := range strings.Lines(string(list)) {
		line, value, hasDefault := strings.Cut(strings.TrimSpace(line), " = ")
		words := strings.Fields(line)
		if words[0] == "doctor" || words[0] == "heal" {
			continue
		}
		cmd, _, err := root.Find(words[:1])
		g.Expect(err).NotTo(HaveOccurred())
		if len(words) == 1 {
			continue
		}
		flag := cmd.Flags().Lookup(strings.TrimPrefix(words[1], "--"))
		g.Expect(flag).NotTo(BeNil(), line)
		g.Expect(flag.NoOptDefVal == "").To(Equal(len(words) == 3), "whether %s takes a value", line)
		if hasDefault {
			g.Expect(flag.DefValue).To(Equal(value), line)
		} else {
			g.Expect(flag.DefValue).To(BeElementOf("", "0", "0s", "false", "[]"), line)
		}
	}
}
