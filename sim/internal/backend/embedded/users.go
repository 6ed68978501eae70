package embedded

import (
	"cmp"
	"context"
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"

	"github.com/relapse-harness/relapse/internal/protocol/wire"
	"github.com/relapse-harness/relapse/sim/internal/cluster/network"
	"github.com/relapse-harness/relapse/sim/internal/cluster/users"
)

// Users is set once the cluster has started.
func (c *Cluster) Users() *users.Users { return c.users }

// startUsers shares the kubelets' informers, so the users cost the API server nothing.
func (c *Cluster) startUsers(ctx context.Context, factory informers.SharedInformerFactory) error {
	pods := factory.Core().V1().Pods().Lister()
	c.users = users.New(ctx, users.Config{
		Call: func(_ context.Context, call users.Call) wire.Failure {
			return c.Probe(cmp.Or(call.From, network.Outside), call.Service, call.To, call.Protocol)
		},
		Query: func(ctx context.Context, call users.Call) wire.Failure {
			return users.Resolve(ctx, c.Dialer(call.Node), call)
		},
		LatestPods: func(_ context.Context, namespace string) ([]*corev1.Pod, error) {
			return pods.Pods(namespace).List(labels.Everything())
		},
		PodNetwork: netip.MustParsePrefix(network.PodCIDR),
	})
	c.Observe(c.users.NetworkChanged)
	return c.users.Follow(factory)
}
