package suites_test

import (
	"context"
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/internal/protocol/self"
)

var (
	baselineBinaries = flag.String("baseline", "", "a folder with etcd and kube-apiserver, for BenchmarkBaseline")
	nodeImage        = flag.String("node-image", "", "the node image, for BenchmarkKind")
)

// BenchmarkBaseline is what envtest's users wait for before their test begins.
func BenchmarkBaseline(b *testing.B) {
	if *baselineBinaries == "" {
		b.Fatal("give -baseline, as make bench does")
	}
	var ready time.Duration
	for b.Loop() {
		environment := envtest.Environment{BinaryAssetsDirectory: *baselineBinaries, UseExistingCluster: new(false)}
		// It would otherwise look for a default route, which ci/isolated.sh does not have.
		environment.ControlPlane.GetAPIServer().Configure().Set("advertise-address", "192.0.2.1")
		began := time.Now()
		if _, err := environment.Start(); err != nil {
			b.Fatal(err)
		}
		ready += time.Since(began)
		if err := environment.Stop(); err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(ready.Seconds()/float64(b.N), "boot-s")
}

func BenchmarkEmbedded(b *testing.B) {
	for _, name := range five {
		b.Run(name, func(b *testing.B) { measureRun(b, name) })
	}
	b.Run("cns-flood-large", func(b *testing.B) { measureRun(b, "cns-flood/large") })
}

func BenchmarkKind(b *testing.B) {
	for _, name := range five {
		b.Run(name, func(b *testing.B) { measureRun(b, name, "--backend=kind", "--node-image="+*nodeImage) })
	}
}

// measureRun reports the mean time of the whole process and of each phase, and the highest memory.
func measureRun(b *testing.B, args ...string) {
	relapse, err := self.Binary()
	if err != nil {
		b.Fatal(err)
	}
	peak, phases := 0, map[string]float64{}
	for b.Loop() {
		out, before := b.TempDir(), processIDs()
		running, stop := context.WithCancel(b.Context())
		sampled := make(chan int)
		go func() {
			most := 0
			for poll.Pause(running, 250*time.Millisecond) {
				most = max(most, memoryBeyond(before))
			}
			sampled <- most
		}()
		output, err := exec.Command(relapse, append([]string{"run", "--out", out}, args...)...).CombinedOutput()
		stop()
		peak = max(peak, <-sampled)
		var r report.Report
		if data, _ := os.ReadFile(filepath.Join(out, "report.json")); err != nil || json.Unmarshal(data, &r) != nil {
			b.Fatalf("%v\n%s", err, output)
		}
		for _, phase := range r.Runs[0].Phases {
			phases[phase.Name] += phase.Seconds
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(b.Elapsed().Seconds()/float64(b.N), "all-s")
	b.ReportMetric(float64(peak)/1e6, "peak-MB")
	for name, seconds := range phases {
		b.ReportMetric(seconds/float64(b.N), name+"-s")
	}
}

func processIDs() map[int]bool {
	ids := map[int]bool{}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if id, err := strconv.Atoi(entry.Name()); err == nil {
			ids[id] = true
		}
	}
	return ids
}

var pss = regexp.MustCompile(`\nPss:\s+(\d+) kB`)

// memoryBeyond sums the PSS of every process that is newer than those given, since kind's containers are nobody's children.
func memoryBeyond(before map[int]bool) (bytes int) {
	for id := range processIDs() {
		if before[id] {
			continue
		}
		rollup, _ := os.ReadFile(filepath.Join("/proc", strconv.Itoa(id), "smaps_rollup"))
		if match := pss.FindSubmatch(rollup); match != nil {
			kB, _ := strconv.Atoi(string(match[1]))
			bytes += kB << 10
		}
	}
	return bytes
}
