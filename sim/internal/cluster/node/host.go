package node

import (
	"fmt"
	"maps"
	"net/netip"
	"path"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/kubernetes/pkg/kubelet/eviction"
	evictionapi "k8s.io/kubernetes/pkg/kubelet/eviction/api"
	"sigs.k8s.io/yaml"

	"github.com/relapse-harness/relapse/internal/protocol/fixture"
	"github.com/relapse-harness/relapse/sim/internal/cluster/network"
	"github.com/relapse-harness/relapse/sim/internal/cluster/shell"
)

// This file has the machine under the kubelet: its size, and the files that the kubelet reads and keeps.

const (
	resolvConfFile = "/etc/resolv.conf"
	// ConfigFile is the kubelet's configuration, where kubeadm puts it. A kubelet without the file runs with DefaultConfig.
	ConfigFile = "/var/lib/kubelet/config.yaml"
	// DefaultConfig has the settings that are modelled.
	DefaultConfig = `apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
clusterDNS:
- ` + fixture.DNSIP + `
clusterDomain: cluster.local
maxPods: 250
resolvConf: ` + resolvConfFile + "\n"
)

var defaultSize = corev1.ResourceList{
	corev1.ResourceCPU: resource.MustParse("16"), corev1.ResourceMemory: resource.MustParse("64Gi"),
	corev1.ResourceEphemeralStorage: resource.MustParse("100Gi"),
}

// install makes a host's files the node's.
func (n *Node) install(files *shell.Memory) {
	// A mounted file comes back when a VM is recreated.
	var content atomic.Pointer[[]byte]
	content.Store(new([]byte(network.ResolvConf{Servers: []netip.Addr{network.SiteDNS}}.Text())))
	files.Mount(resolvConfFile, shell.File{
		Read: func() ([]byte, error) { return *content.Load(), nil },
		Write: func(data []byte) error {
			content.Store(&data)
			return nil
		},
		Remove: func() error { return nil },
	})
	files.Space().Resize(n.size.Load().StorageEphemeral().Value())
	files.Space().Watch(n.watchPressure)
	n.host.Store(files)
}

// Resize changes the machine's CPU, memory or disk, and returns once the node's object says so.
func (n *Node) Resize(change corev1.ResourceList) error {
	size := n.size.Load().DeepCopy()
	maps.Copy(size, change)
	n.size.Store(&size)
	n.host.Load().Space().Resize(size.StorageEphemeral().Value())
	n.watchPressure()
	return n.report()
}

func (n *Node) capacity() corev1.ResourceList {
	capacity := n.size.Load().DeepCopy()
	capacity[corev1.ResourcePods] = *resource.NewQuantity(n.settings.Load().MaxPods, resource.DecimalSI)
	return capacity
}

// scratchFolder is an empty folder on the node's disk, which the host shows below home until remove deletes home.
func (n *Node) scratchFolder(home, below string) (files *shell.Memory, remove func()) {
	host, at := n.host.Load(), path.Join(home, below)
	files = host.Space().NewMemory()
	host.Attach(at, files.Unshare())
	return files, func() {
		files.Reset(func(string) bool { return false })
		host.Detach(at)
		// Each folder goes if it is empty.
		for ; fixture.Within(at, home); at = path.Dir(at) {
			_ = host.Remove(at)
		}
	}
}

// settings are the part of a KubeletConfiguration that is modelled.
type settings struct {
	ClusterDNS   []netip.Addr      `json:"clusterDNS"`
	MaxPods      int64             `json:"maxPods"`
	ResolvConf   string            `json:"resolvConf"`
	EvictionHard map[string]string `json:"evictionHard"`

	thresholds []evictionapi.Threshold
}

var (
	modelledSettings = strings.Fields("clusterDNS maxPods resolvConf evictionHard")
	defaultSettings  = sync.OnceValue(func() *settings {
		parsed, _ := parseSettings([]byte(DefaultConfig)) // A test reads it.
		return parsed
	})
)

func parseSettings(config []byte) (parsed *settings, err error) {
	parsed = &settings{MaxPods: 110, ResolvConf: resolvConfFile}
	if err := yaml.Unmarshal(config, parsed); err != nil {
		return nil, err
	}
	if parsed.EvictionHard == nil {
		parsed.EvictionHard = eviction.DefaultEvictionHard
	}
	parsed.thresholds, err = eviction.ParseThresholdConfig(nil, parsed.EvictionHard, nil, nil, nil)
	return parsed, err
}

// loadSettings is what a kubelet does as it starts.
func (n *Node) loadSettings() error {
	installed := []byte(DefaultConfig)
	if n.bootstrapState() != nil {
		installed = append(installed, bootstrapSetting+": true\n"...)
	}
	config, err := n.host.Load().ReadFile(ConfigFile)
	if err != nil {
		config = installed
	}
	parsed, err := parseSettings(config)
	if err != nil {
		return fmt.Errorf("failed to load kubelet config file, path: %s, error: %w", ConfigFile, err)
	}
	// Leaving this setting out is a change too.
	given, usual := map[string]any{bootstrapSetting: false}, map[string]any{bootstrapSetting: false}
	// Both have been read once already.
	_, _ = yaml.Unmarshal(config, &given), yaml.Unmarshal(installed, &usual)
	for _, key := range slices.Sorted(maps.Keys(given)) {
		if !slices.Contains(modelledSettings, key) && !reflect.DeepEqual(given[key], usual[key]) {
			n.NotModelled("the kubelet's setting " + key + " is not modelled, and was ignored")
		}
	}
	n.settings.Store(parsed)
	n.restartEvictions()
	return nil
}
