package kind

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"time"

	"sigs.k8s.io/kind/pkg/cluster/nodes"

	"github.com/relapse-harness/relapse/internal/client/kube"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/internal/protocol/self"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
	"github.com/relapse-harness/relapse/sim/internal/cluster/realnode"
)

// binaryInNode is where each node has relapse mounted.
const binaryInNode = realnode.Private + "/relapse"

// sharedKernel is for every unit. containerd passes it on to all containers, the privileged ones too.
const sharedKernel = "[Service]\nSystemCallFilter=~@module @reboot @swap clock_settime settimeofday\nSystemCallErrorNumber=EPERM\n"

var (
	//go:embed node.sh
	nodeScript string
	//go:embed sudo.sh
	sudoScript string
)

// node is a container, and the agent in it.
type node struct {
	realnode.Node
	container nodes.Node
	// name is the node's own, which the container does not have.
	name, address string
}

func (n *node) String() string { return n.name }

// Node leads into a node that has started. Index 0 is the control plane.
func (c *Cluster) Node(index int) realnode.Node { return c.nodes[index].Node }

// startAgent runs Agent in a node, where it ends with the node or with this process. It spares the engine's exec, which is slow.
func (c *Cluster) startAgent(ctx context.Context, n *node) error {
	stdin, requests, err := os.Pipe()
	if err != nil {
		return err
	}
	replies, stdout, err := os.Pipe()
	if err != nil {
		return err
	}
	go func() {
		defer stdin.Close()
		defer stdout.Close()
		// kind's own Command keeps a copy of all that it passes on.
		cmd := exec.Command(string(c.engine), "exec", "--privileged", "--interactive", n.container.String(), binaryInNode, self.Agent)
		cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, stdout, c.Log("kind")
		err := cmd.Run()
		fmt.Fprintf(c.Log("kind"), "the agent on node %s has ended: %v\n", n, err)
	}()
	n.Agent = wire.NewClient(replies, requests)
	return n.Agent.CheckVersion(ctx)
}

// prepare needs every node's address.
func (c *Cluster) prepare(n *node) error {
	var lines []string
	for _, other := range c.nodes {
		lines = append(lines, other.address+" "+other.name+" "+other.container.String())
	}
	_, err := shell(n, kube.Render(nodeScript, struct {
		Name, Private, SharedKernel string
		Nodes                       []string
	}{n.name, realnode.Private, sharedKernel, lines}))
	return err
}

// shell runs a script with all of the node's privileges, and returns what it printed.
func shell(n *node, script string, args ...string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	defer cancel()
	output, err := n.Run(ctx, realnode.Script{Text: script, Args: args})
	if failure, ok := errors.AsType[realnode.ScriptError](err); ok {
		err = errors.New(cmp.Or(text.LastLine(failure.Stderr), "a command failed"))
	}
	if err != nil {
		return output, fmt.Errorf("on node %s: %w", n, err)
	}
	return output, nil
}
