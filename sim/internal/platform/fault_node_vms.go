package platform

import (
	"context"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/internal/client/kube"
	"github.com/relapse-harness/relapse/internal/protocol/site"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

var _ = addFault(fault[wire.None]{
	name: "node-vms",
	doc: "Makes each worker a VM of the same name in vCenter's folder kubernetes, and gives its Node that VM as providerID. " +
		"The node then runs only while its VM does.",
	needs:    "vcenter",
	backends: []string{embeddedBackend},
	inject: func(ctx context.Context, p *platform, _ wire.None) (string, error) {
		cluster, err := kube.Client(p.admin)
		if err != nil {
			return "", fmt.Errorf("make a Kubernetes client: %w", err)
		}
		for i, name := range p.access.Workers {
			uuid := site.UUID(p.Site.Seed, "vm/"+name)
			if err := p.vcenter.CreateNode(ctx, p.vcenterSession, "kubernetes", name, uuid, p.cluster.NodeAddress(i+1)); err != nil {
				return "", fmt.Errorf("create the VM of %s: %w", name, err)
			}
			node := &corev1.Node{}
			node.Name = name
			patch := fmt.Appendf(nil, `{"spec": {"providerID": "vsphere://%s"}}`, uuid)
			if err := cluster.Patch(ctx, node, client.RawPatch(types.MergePatchType, patch)); err != nil {
				return "", fmt.Errorf("give %s its providerID: %w", name, err)
			}
			patch = fmt.Appendf(nil, `{"status": {"nodeInfo": {"systemUUID": %q}}}`, guestUUID(uuid))
			if err := cluster.Status().Patch(ctx, node, client.RawPatch(types.MergePatchType, patch)); err != nil {
				return "", fmt.Errorf("give %s its systemUUID: %w", name, err)
			}
		}
		p.vcenter.WatchVMs(p.powerFollower())
		return "", nil
	},
})

// guestUUID is a VM's UUID as Linux reads it from SMBIOS, which keeps the first three groups with their lowest byte first.
func guestUUID(uuid string) string {
	groups := strings.Split(uuid, "-")
	for i, group := range groups[:3] {
		data, _ := hex.DecodeString(group) // The platform has made the UUID.
		slices.Reverse(data)
		groups[i] = hex.EncodeToString(data)
	}
	return strings.Join(groups, "-")
}

// powerFollower starts and stops the workers as their VMs do. It leaves alone a node that another fault has switched off.
func (p *platform) powerFollower() func() {
	var mu sync.Mutex
	stopped := map[string]bool{}
	return func() {
		mu.Lock()
		defer mu.Unlock()
		state := p.vcenter.State()
		for _, name := range p.access.Workers {
			if stopped[name] != state.Runs(name) {
				continue
			}
			stopped[name] = !stopped[name]
			// Each fails only for a node that is not a worker.
			if stopped[name] {
				_ = p.simulated.StopNode(name)
			} else {
				_ = p.simulated.StartNode(name)
			}
		}
	}
}
