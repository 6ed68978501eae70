package realnode

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/internal/protocol/self"
)

// This file reads what systemd and containerd keep in /run, since asking them would start two programs for each look.

const (
	localUnits  = "/etc/systemd/system/"
	invocations = "/run/systemd/units/invocation:"
	tasks       = "/run/containerd/io.containerd.runtime.v2.task/k8s.io/"
)

// components are what Kubernetes' own processes read as they start, and where they say that they work.
var components = map[string]struct {
	files  []string
	health string
}{
	"containerd": {files: []string{"/etc/containerd/"}},
	"kubelet": {
		[]string{
			"/var/lib/kubelet/config.yaml", "/var/lib/kubelet/kubeadm-flags.env", "/var/lib/kubelet/pki/",
			"/etc/default/kubelet", "/etc/kubernetes/kubelet.conf",
		},
		"http://127.0.0.1:10248/healthz",
	},
	self.KubeAPIServer: {[]string{"/etc/kubernetes/pki/"}, "https://127.0.0.1:6443/readyz"},
	self.ControllerManager: {
		[]string{"/etc/kubernetes/controller-manager.conf", "/etc/kubernetes/pki/ca.crt", "/etc/kubernetes/pki/sa.key"},
		"https://127.0.0.1:10257/healthz",
	},
	self.Scheduler: {[]string{"/etc/kubernetes/scheduler.conf"}, "https://127.0.0.1:10259/healthz"},
}

// services remembers each that it has seen, so that one whose manifest or link is gone is listed as stopped or as disabled.
type services struct {
	mu sync.Mutex
	// isUnit is false for a static pod.
	isUnit map[string]bool
}

func glob(pattern string) []string {
	paths, _ := filepath.Glob(pattern) // The patterns are well formed.
	return paths
}

func (s *services) list() (all []Service) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.isUnit == nil {
		s.isUnit = map[string]bool{"kubelet": true, "containerd": true}
	}
	for _, unit := range slices.Concat(glob(localUnits+"*"), glob(localUnits+"*.wants/*")) {
		if target, _ := os.Readlink(unit); target != os.DevNull && slices.Contains([]string{".service", ".timer"}, filepath.Ext(unit)) {
			s.isUnit[strings.TrimSuffix(filepath.Base(unit), ".service")] = true
		}
	}
	running := runningContainers()
	for _, c := range running {
		if c.static != "" && !s.isUnit[c.static] {
			s.isUnit[c.static] = false
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.isUnit)) {
		service, files := Service{Name: name, Enabled: true}, components[name].files
		started := staticPodStart(name, running)
		if s.isUnit[name] {
			unit := unitOf(name)
			started, service.Enabled = unitStart(name), len(glob(localUnits+"*.wants/"+unit)) > 0
			files = append(slices.Clone(files), localUnits+unit, localUnits+unit+".d/")
		}
		service.Running = !started.IsZero()
		if service.Running && slices.ContainsFunc(files, func(file string) bool { return changedAfter(file, started) }) {
			service.Outdated = files
		}
		all = append(all, service)
	}
	for _, name := range transientUnits() {
		all = append(all, Service{Name: name, Running: true})
	}
	return all
}

// transientUnits are the timers that systemd-run has set, and its services that are running.
func transientUnits() (names []string) {
	for _, unit := range glob("/run/systemd/transient/*") {
		name := strings.TrimSuffix(filepath.Base(unit), ".service")
		if filepath.Ext(unit) == ".timer" || filepath.Ext(unit) == ".service" && !unitStart(name).IsZero() {
			names = append(names, name)
		}
	}
	return names
}

func unitOf(name string) string {
	if filepath.Ext(name) == ".timer" {
		return name
	}
	return name + ".service"
}

func hasUnit(name string) bool {
	return slices.ContainsFunc([]string{localUnits, "/run/systemd/system/", "/lib/systemd/system/"}, func(folder string) bool {
		_, err := os.Lstat(folder + unitOf(name))
		return err == nil
	})
}

// unitStart is zero for a unit that is not running.
func unitStart(name string) time.Time {
	info, err := os.Lstat(invocations + unitOf(name))
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}

func staticPodStart(name string, running []container) time.Time {
	at := slices.IndexFunc(running, func(c container) bool { return c.static == name })
	if at < 0 {
		return time.Time{}
	}
	return running[at].started
}

// changedAfter goes by the folder of a file that is missing, since it may have been removed.
func changedAfter(name string, since time.Time) (changed bool) {
	check := func(name string) error {
		info, err := os.Lstat(name)
		changed = changed || err == nil && time.Unix(info.Sys().(*syscall.Stat_t).Ctim.Unix()).After(since)
		return err
	}
	if filepath.WalkDir(name, func(name string, _ fs.DirEntry, _ error) error { return check(name) }) != nil {
		_ = check(filepath.Dir(filepath.Clean(name)))
	}
	return changed
}

// staticPodFolder is the kubelet's folder for a static pod, whose id is a digest and so has no hyphens.
var staticPodFolder = regexp.MustCompile(`/var/lib/kubelet/pods/[0-9a-f]{32}/`)

func runningContainers() (running []container) {
	const cri = "io.kubernetes.cri."
	node, _ := os.Hostname() // Without it, a static pod has its whole name.
	for _, folder := range glob(tasks + "*") {
		var spec struct{ Annotations map[string]string }
		data, _ := os.ReadFile(folder + "/config.json") // A container that has just ended has none.
		pid, err := os.Stat(folder + "/init.pid")
		if err != nil || json.Unmarshal(data, &spec) != nil || spec.Annotations[cri+"container-type"] != "container" {
			continue
		}
		notes := spec.Annotations
		c := container{
			id: filepath.Base(folder), sandbox: notes[cri+"sandbox-id"], started: pid.ModTime(),
			namespace: notes[cri+"sandbox-namespace"], pod: notes[cri+"sandbox-name"], name: notes[cri+"container-name"],
		}
		if staticPodFolder.Match(data) {
			c.static = strings.TrimSuffix(c.pod, "-"+node)
		}
		running = append(running, c)
	}
	return running
}

// restartService removes a static pod's container, since the kubelet would count one that has stopped towards its back-off.
func restartService(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	script, start := `systemctl daemon-reload; systemctl restart "$0"`, func() time.Time { return unitStart(name) }
	if !hasUnit(name) {
		script = `crictl ps --quiet --name "^$0$" | xargs --no-run-if-empty crictl rm --force`
		start = func() time.Time { return staticPodStart(name, runningContainers()) }
	}
	old := start()
	if output, err := exec.CommandContext(ctx, "sh", "-ec", script, name).CombinedOutput(); err != nil {
		return errors.New(cmp.Or(text.LastLine(string(output)), err.Error()))
	}
	for first := (time.Time{}); poll.Pause(ctx, 100*time.Millisecond); {
		switch now := start(); {
		case !first.IsZero() && !now.Equal(first):
			return errors.New("it ended as soon as it had started")
		case now.IsZero() || now.Equal(old):
		case isHealthy(ctx, components[name].health):
			return nil
		default:
			first = now
		}
	}
	return fmt.Errorf("wait until it works: %w", ctx.Err())
}

// prober checks no certificate, as the kubelet's does not.
var prober = &http.Client{
	Timeout:   5 * time.Second,
	Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true},
}

func isHealthy(ctx context.Context, url string) bool {
	if url == "" {
		return true
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return false
	}
	response, err := prober.Do(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusOK
}
