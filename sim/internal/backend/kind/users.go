package kind

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/relapse-harness/relapse/internal/protocol/wire"
	"github.com/relapse-harness/relapse/sim/internal/cluster/network"
	"github.com/relapse-harness/relapse/sim/internal/cluster/users"
)

const (
	// callPeriod is the longest pause between two rounds of calls.
	callPeriod = 500 * time.Millisecond
	// listLimit keeps an API server that is down from holding up the calls.
	listLimit = 5 * time.Second
)

// The operations with which a node's agent calls for the users.
const (
	connect wire.Op[users.Call, wire.Failure] = "connect"
	query   wire.Op[users.Call, wire.Failure] = "query"
)

// Users is set once the cluster has started.
func (c *Cluster) Users() *users.Users { return c.users }

func (c *Cluster) startUsers(ctx context.Context, admin *rest.Config) error {
	client, err := kubernetes.NewForConfig(admin)
	if err != nil {
		return fmt.Errorf("make a Kubernetes client: %w", err)
	}
	callers := map[string]*wire.Client{}
	for _, n := range c.nodes {
		callers[n.name] = n.Agent
	}
	onNode := func(op wire.Op[users.Call, wire.Failure]) func(context.Context, users.Call) wire.Failure {
		return func(ctx context.Context, call users.Call) wire.Failure {
			caller := callers[cmp.Or(call.Node, c.nodes[0].String())]
			if caller == nil {
				return wire.NotCalled
			}
			outcome, err := op.Call(ctx, caller, call)
			if err != nil && !c.closed.Load() {
				c.Crash(fmt.Errorf("call a Service from a node: %w", err))
			}
			return outcome
		}
	}
	c.users = users.New(ctx, users.Config{
		Call: onNode(connect), Query: onNode(query), PodNetwork: netip.MustParsePrefix(network.PodCIDR), Period: callPeriod,
		LatestPods: func(ctx context.Context, namespace string) ([]*corev1.Pod, error) {
			return listPods(ctx, client, namespace)
		},
	})
	factory := informers.NewSharedInformerFactory(client, 0)
	if err := c.users.Follow(factory); err != nil {
		return err
	}
	factory.Start(ctx.Done())
	return nil
}

func listPods(ctx context.Context, client kubernetes.Interface, namespace string) (pods []*corev1.Pod, err error) {
	ctx, cancel := context.WithTimeout(ctx, listLimit)
	defer cancel()
	list, err := client.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("list the pods in %s: %w", namespace, err)
	}
	for i := range list.Items {
		pods = append(pods, &list.Items[i])
	}
	return pods, nil
}
