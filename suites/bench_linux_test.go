package suites_test

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/procfs"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/internal/protocol/self"
)

var (
	baselineBinaries = flag.String("baseline", "", "a folder with etcd and kube-apiserver, whose start is the baseline")
	nodeImage        = flag.String("node-image", "", "the node image, for BenchmarkKind")
)

// baseline is what envtest's users wait for before their test begins.
func baseline(b *testing.B) time.Duration {
	if *baselineBinaries == "" {
		b.Fatal("give -baseline, as make bench does")
	}
	// With no logger, controller-runtime prints a stack trace among the results.
	ctrllog.SetLogger(logr.Discard())
	environment := envtest.Environment{BinaryAssetsDirectory: *baselineBinaries, UseExistingCluster: new(false)}
	// It would otherwise look for a default route, which ci/isolated.sh does not have.
	environment.ControlPlane.GetAPIServer().Configure().Set("advertise-address", "192.0.2.1")
	began := time.Now()
	if _, err := environment.Start(); err != nil {
		b.Fatal(err)
	}
	ready := time.Since(began)
	if err := environment.Stop(); err != nil {
		b.Fatal(err)
	}
	return ready
}

func BenchmarkEmbedded(b *testing.B) {
	for _, name := range five {
		b.Run(name, func(b *testing.B) { measure(b, name) })
	}
	b.Run("together", func(b *testing.B) { measure(b, five...) })
	b.Run("untreated", measureUntreated)
	b.Run("watch", measureWatch)
}

func BenchmarkLarge(b *testing.B) { measure(b, "cns-flood/large") }

func BenchmarkKind(b *testing.B) {
	for _, name := range five {
		b.Run(name, func(b *testing.B) { measure(b, name, "--backend=kind", "--node-image="+*nodeImage) })
	}
}

// measure reports the mean time of the whole process and of each phase, and the highest memory.
// The baseline is timed before each run, since a shared machine's speed changes from one minute to the next.
func measure(b *testing.B, args ...string) {
	var whole, baselines time.Duration
	var cpu float64
	phases := map[string]float64{}
	for b.Loop() {
		baselines += baseline(b)
		began, cpuBefore := time.Now(), machineCPU(b)
		runs := runToPass(b, args)
		whole += time.Since(began)
		cpu += machineCPU(b) - cpuBefore
		for _, run := range runs {
			for _, phase := range run.Phases {
				phases[phase.Name] += phase.Seconds / float64(len(runs))
			}
		}
	}
	n := float64(b.N)
	reportTime(b, whole, baselines)
	b.ReportMetric(cpu/n, "cpu-s")
	b.ReportMetric(float64(peakMemory(b, args))/1e6, "peak-MB")
	for name, seconds := range phases {
		b.ReportMetric(seconds/n, name+"-s")
	}
}

func reportTime(b *testing.B, took, baselines time.Duration) {
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(took.Seconds()/float64(b.N), "all-s")
	b.ReportMetric(baselines.Seconds()/float64(b.N), "baseline-s")
	b.ReportMetric(took.Seconds()/baselines.Seconds(), "x-baseline")
}

func measureUntreated(b *testing.B) {
	var whole, baselines time.Duration
	for b.Loop() {
		baselines += baseline(b)
		began := time.Now()
		output, _ := runCommand(b, b.TempDir(), "dead-webhook", "--exec", "true").CombinedOutput() // It exits with 1.
		whole += time.Since(began)
		if !bytes.Contains(output, []byte("fail (not-recovered)")) {
			b.Fatalf("want not-recovered:\n%s", output)
		}
	}
	reportTime(b, whole, baselines)
}

// measureWatch reports the time from a save to the verdict, and the cores that the platform uses while it waits for the save.
func measureWatch(b *testing.B) {
	dir := b.TempDir()
	save := func() {
		fix := "kubectl scale -n vault deployment/vault-agent-injector --replicas=1\n"
		if err := os.WriteFile(filepath.Join(dir, "fix.sh"), []byte(fix), 0o600); err != nil {
			b.Fatal(err)
		}
	}
	save()
	cmd := runCommand(b, b.TempDir(), "dead-webhook", "--watch", "--exec", "sh fix.sh")
	cmd.Dir, cmd.Stderr = dir, os.Stderr
	output, err := cmd.StdoutPipe()
	if err != nil {
		b.Fatal(err)
	}
	if err := cmd.Start(); err != nil {
		b.Fatal(err)
	}
	defer func() {
		_ = cmd.Process.Signal(os.Interrupt)
		_ = cmd.Wait() // The verdicts have been read.
	}()
	lines := bufio.NewScanner(output)
	awaitPass := func() {
		for lines.Scan() && !strings.Contains(lines.Text(), "Waiting for a file") {
			if strings.Contains(lines.Text(), "pass (recovered)") {
				return
			}
		}
		b.Fatal("the run did not pass")
	}
	awaitRest := func() {
		for lines.Scan() && !strings.Contains(lines.Text(), "Waiting for a file") {
		}
		// The next platform says nothing when it is ready.
		for tries := 0; busyCores(b, time.Second) > 0.5; tries++ {
			if tries == 60 {
				b.Fatal("the machine does not become idle")
			}
		}
	}
	awaitPass()
	var whole, baselines time.Duration
	var idle float64
	for b.Loop() {
		awaitRest()
		idle += busyCores(b, 10*time.Second)
		baselines += baseline(b)
		began := time.Now()
		save()
		awaitPass()
		whole += time.Since(began)
	}
	reportTime(b, whole, baselines)
	b.ReportMetric(idle/float64(b.N), "idle-cores")
}

func busyCores(b *testing.B, over time.Duration) float64 {
	before := machineCPU(b)
	time.Sleep(over)
	return (machineCPU(b) - before) / over.Seconds()
}

func runCommand(b *testing.B, out string, args ...string) *exec.Cmd {
	relapse, err := self.Binary()
	if err != nil {
		b.Fatal(err)
	}
	return exec.Command(relapse, append([]string{"run", "--out", out}, args...)...)
}

func runToPass(b *testing.B, args []string) []report.Run {
	out := b.TempDir()
	output, err := runCommand(b, out, args...).CombinedOutput()
	if err != nil {
		b.Fatalf("%v\n%s", err, output)
	}
	data, err := os.ReadFile(filepath.Join(out, "report.json"))
	if err != nil {
		b.Fatal(err)
	}
	var r report.Report
	if err := json.Unmarshal(data, &r); err != nil {
		b.Fatal(err)
	}
	return r.Runs
}

// machineCPU is the seconds for which the machine has been busy. A process's own count would miss the control plane.
func machineCPU(b *testing.B) float64 {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		b.Fatal(err)
	}
	stat, err := proc.Stat()
	if err != nil {
		b.Fatal(err)
	}
	cpu := stat.CPUTotal
	return cpu.User + cpu.Nice + cpu.System + cpu.IRQ + cpu.SoftIRQ
}

// peakMemory takes a run of its own, because reading the processes' memory slows them down.
func peakMemory(b *testing.B, args []string) (size int) {
	before := processIDs()
	running, stop := context.WithCancel(b.Context())
	var sampler sync.WaitGroup
	sampler.Go(func() {
		for poll.Pause(running, 250*time.Millisecond) {
			size = max(size, memoryBeyond(before))
		}
	})
	runToPass(b, args)
	stop()
	sampler.Wait()
	return size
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
func memoryBeyond(before map[int]bool) (size int) {
	for id := range processIDs() {
		if before[id] {
			continue
		}
		rollup, _ := os.ReadFile(filepath.Join("/proc", strconv.Itoa(id), "smaps_rollup"))
		if match := pss.FindSubmatch(rollup); match != nil {
			kB, _ := strconv.Atoi(string(match[1]))
			size += kB << 10
		}
	}
	return size
}
