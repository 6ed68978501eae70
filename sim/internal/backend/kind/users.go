package kind

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/kind/pkg/cluster/nodes"

	"github.com/relapse-harness/relapse/internal/protocol/self"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
	"github.com/relapse-harness/relapse/sim/internal/cluster/network"
	"github.com/relapse-harness/relapse/sim/internal/cluster/users"
)

const (
	// binaryInNode is where each node has relapse mounted.
	binaryInNode = "/usr/local/bin/relapse"
	// callPeriod is the longest pause between two rounds of calls.
	callPeriod = 500 * time.Millisecond
	// listLimit keeps an API server that is down from holding up the calls.
	listLimit = 5 * time.Second
)

// The operations of a node's caller.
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
	for _, node := range c.nodes {
		callers[node.String()], err = c.startCaller(ctx, node)
		if err != nil {
			return fmt.Errorf("start the caller on node %s: %w", node, err)
		}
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

// startCaller runs Caller in a node, where it ends with the node or with this process.
func (c *Cluster) startCaller(ctx context.Context, node nodes.Node) (*wire.Client, error) {
	stdin, requests, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	replies, stdout, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	go func() {
		defer stdin.Close()
		defer stdout.Close()
		// kind's own Command keeps a copy of all that it passes on.
		cmd := exec.Command(string(c.engine), "exec", "--privileged", "--interactive", node.String(), binaryInNode, self.Caller)
		cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, stdout, c.Log("kind")
		err := cmd.Run()
		fmt.Fprintf(c.Log("kind"), "the caller on node %s has ended: %v\n", node, err)
	}()
	caller := wire.NewClient(replies, requests)
	return caller, caller.CheckVersion(ctx)
}
