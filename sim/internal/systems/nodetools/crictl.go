// Package nodetools has the commands of a host that is a Kubernetes node.
package nodetools

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"

	"github.com/relapse-harness/relapse/sim/internal/backend"
	"github.com/relapse-harness/relapse/sim/internal/cluster/shell"
	"github.com/relapse-harness/relapse/sim/internal/systems/hosts"
)

// crictl is one run of the command on a node.
type crictl struct {
	*hosts.Call
	*cri
	options *shell.Options
}

// cri is a node's runtime, with what crictl has done to its lists.
type cri struct {
	runtime backend.Runtime

	mu sync.Mutex
	// removed has the IDs of containers and sandboxes.
	removed map[string]bool
	// stopped has the sandboxes that each static pod had before its present one, by the ID of its first.
	stopped map[string][]sandbox
}

// Crictl shows and stops a simulated node's containers.
func Crictl(runtime backend.Runtime) hosts.Command {
	node := &cri{runtime: runtime, removed: map[string]bool{}, stopped: map[string][]sandbox{}}
	return func(ctx context.Context, c *hosts.Call) error {
		global := c.Options()
		global.IgnoreValue("-i -r -t --image-endpoint --runtime-endpoint --timeout")
		global.StopAtOperand()
		words, err := global.Parse()
		switch {
		case err != nil:
			return err
		case len(words) == 0:
			return errors.New("usage: crictl ps | pods | logs | exec | inspect | inspectp | stop | stopp | rm | rmp | rmi --prune")
		case c.User() != "root":
			return errors.New("dial unix /run/containerd/containerd.sock: connect: permission denied")
		}
		run := crictl{c, node, shell.NewOptions(words[1:], func(flag string) error { return c.Unknown(words[0] + " " + flag) })}
		subcommand := map[string]func(context.Context) error{
			"ps": run.listContainers, "pods": run.listPods, "logs": run.showLog, "exec": run.exec, "stop": run.stop, "rm": run.remove,
			"stopp": run.stopPods, "rmp": run.removePods, "inspect": run.inspect, "inspectp": run.inspectPods, "rmi": run.pruneImages,
		}[words[0]]
		if subcommand == nil {
			return c.Unknown(words[0])
		}
		return subcommand(ctx)
	}
}

var errNoID = errors.New("ID cannot be empty")

// each parses the flags, and acts on what each operand is the beginning of the ID of.
func each[T any](c crictl, kind string, list func() []T, idOf func(T) string, act func(given string, found T) error) error {
	ids, err := c.options.Parse()
	if err != nil {
		return err
	}
	if len(ids) == 0 {
		return errNoID
	}
	for _, id := range ids {
		found, err := find(kind, id, list(), idOf)
		if err != nil {
			return err
		}
		if err := act(id, found); err != nil {
			return err
		}
	}
	return nil
}

func find[T any](kind, id string, all []T, idOf func(T) string) (found T, _ error) {
	at := slices.IndexFunc(all, func(x T) bool { return id != "" && strings.HasPrefix(idOf(x), id) })
	if at < 0 {
		return found, fmt.Errorf("an error occurred when try to find %s %q: not found", kind, id)
	}
	return all[at], nil
}

func containerID(x backend.Container) string { return x.ID }

func (c crictl) eachContainer(act func(given string, x backend.Container) error) error {
	return each(c, "container", c.containers, containerID, act)
}

func (c crictl) eachPod(act func(given string, pod sandbox) error) error {
	return each(c, "sandbox", c.sandboxes, func(pod sandbox) string { return pod.ID }, act)
}

func (c crictl) showLog(ctx context.Context) error {
	tail, follow := c.options.Int("--tail", -1), c.options.Bool("-f --follow")
	ids, err := c.options.Parse()
	if err != nil {
		return err
	}
	if len(ids) == 0 {
		return errNoID
	}
	if len(ids) > 1 {
		return errors.New("only one container's log can be shown")
	}
	x, err := find("container", ids[0], c.containers(), containerID)
	if err != nil {
		return err
	}
	if *tail < 0 {
		*tail = math.MaxInt
	}
	stream := c.Stdout
	if x.Native {
		stream = c.Stderr
	}
	return c.runtime.ContainerLog(ctx, x.ID, *tail, *follow, stream)
}

func (c crictl) exec(ctx context.Context) error {
	interactive := c.options.Bool("-i --interactive")
	c.options.Ignore("-t --tty")
	c.options.StopAtOperand()
	words, err := c.options.Parse()
	if err != nil {
		return err
	}
	if len(words) < 2 {
		return errors.New("usage: crictl exec ID COMMAND")
	}
	x, err := find("container", words[0], c.containers(), containerID)
	if err != nil {
		return err
	}
	if x.State != running {
		return errors.New("container is in CONTAINER_EXITED state")
	}
	streams := shell.Streams{Stdout: c.Stdout, Stderr: c.Stderr}
	if *interactive {
		streams.Stdin = c.Stdin
	}
	status, err := c.runtime.Exec(ctx, x.ID, words[1:], streams, c.ByOperator())
	if status != 0 {
		return fmt.Errorf("execing command in container: command terminated with exit code %d", status)
	}
	return err
}

func (c crictl) halt(x backend.Container) error {
	if x.State != running {
		return nil
	}
	c.Changed("stop", "container", x.Sandbox.Namespace+"/"+x.Sandbox.Name+"/"+x.Name)
	if err := c.runtime.StopContainer(x.ID); err != nil {
		return fmt.Errorf("stop container %s: %w", x.ID, err)
	}
	return nil
}

func (c crictl) println(words ...any) error {
	_, err := fmt.Fprintln(c.Stdout, words...)
	return err
}

func (c crictl) stop(context.Context) error {
	c.options.IgnoreValue("-t --timeout")
	return c.eachContainer(func(given string, x backend.Container) error { return errors.Join(c.halt(x), c.println(given)) })
}

func (c crictl) remove(context.Context) error {
	force := c.options.Bool("-f --force")
	return c.eachContainer(func(given string, x backend.Container) error {
		if x.State == running && !*force {
			return fmt.Errorf("container %q is running, please stop it first", given)
		}
		c.forget(x.ID)
		return errors.Join(c.halt(x), c.println(given))
	})
}

func (c *cri) forget(id string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.removed[id] = true
}

// stopPod leaves the pod's sandbox behind, and the kubelet makes another.
func (c crictl) stopPod(given string, pod sandbox) error {
	switch {
	case !pod.Ready:
	case !pod.Static:
		return c.NotModelled("a new sandbox for a pod that is not static")
	default:
		for _, x := range c.containers() {
			if x.Sandbox.ID != pod.ID {
				continue
			}
			if err := c.halt(x); err != nil {
				return err
			}
		}
		c.retire(pod)
	}
	return c.println("Stopped sandbox", given)
}

func (c crictl) stopPods(context.Context) error { return c.eachPod(c.stopPod) }

func (c crictl) removePods(context.Context) error {
	force := c.options.Bool("-f --force")
	return c.eachPod(func(given string, pod sandbox) error {
		if pod.Ready && !*force {
			return fmt.Errorf("pod sandbox %q is running, please stop it first", given)
		}
		if pod.Ready {
			if err := c.stopPod(given, pod); err != nil {
				return err
			}
		}
		c.forget(pod.ID)
		return c.println("Removed sandbox", given)
	})
}

// pruneImages frees no room, since an image takes none. The node has to pull each of them again.
func (c crictl) pruneImages(context.Context) error {
	prune := c.options.Bool("--prune")
	images, err := c.options.Parse()
	if err != nil {
		return err
	}
	if !*prune || len(images) > 0 {
		return c.NotModelled("crictl rmi without --prune")
	}
	for _, image := range c.runtime.PruneImages() {
		c.Changed("remove", "image", image)
		fmt.Fprintln(c.Stdout, "Deleted:", image)
	}
	return nil
}
