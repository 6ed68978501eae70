package nodetools

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/relapse-harness/relapse/internal/protocol/record"
	"github.com/relapse-harness/relapse/sim/internal/backend"
	"github.com/relapse-harness/relapse/sim/internal/systems/hosts"
)

// kubelet starts a container again as soon as it is stopped.
type kubelet struct {
	backend.Runtime
	containers []backend.Container
}

func (k *kubelet) Containers() []backend.Container { return k.containers }

func (k *kubelet) StopContainer(id string) error {
	old := &k.containers[slices.IndexFunc(k.containers, func(c backend.Container) bool { return c.ID == id })]
	next := *old
	next.ID, next.Restarts, next.Started = fmt.Sprint(old.Restarts+1)+id[1:], old.Restarts+1, time.Now().Add(time.Second)
	old.State = "Exited"
	k.containers = slices.Insert(k.containers, 0, next)
	return nil
}

func TestCrictl(t *testing.T) {
	started := time.Now().Add(-5 * time.Minute)
	container := func(name, letter string, static bool) backend.Container {
		pod := backend.Sandbox{ID: strings.Repeat(letter, 64), Namespace: "ns", Name: name + "-pod", Created: started, Ready: true}
		pod.Static, pod.IP = static, "10.244.1.2"
		return backend.Container{ID: "0" + strings.Repeat(letter, 63), Name: name, State: running, Started: started, Sandbox: pod}
	}
	node := &kubelet{containers: []backend.Container{container("etcd", "e", true), container("web", "b", false)}}
	host := (&hosts.Fleet{Record: func(record.Record) {}}).Add("node", "", "10.0.0.2")
	host.Command("crictl", Crictl(node))
	for _, step := range []struct{ script, want string }{
		{"crictl ps --name etcd", `(?s)^CONTAINER +IMAGE .*\n0e{12} +\w{13} +5 minutes ago +Running +etcd +0 +e{13} +etcd-pod +ns\nstatus 0$`},
		{"crictl ps -q --label io.kubernetes.container.name=web", `^0b{63}\nstatus 0$`},
		{"crictl rm 0e", `is running, please stop it first\nstatus 1$`},
		{"crictl stop --all 0e", `crictl stop --all is not modelled on node\nstatus 2$`},
		{"crictl inspectp -o go-template --template '{{.status.network.ip}}' bb", `^10.244.1.2\nstatus 0$`},
		{"crictl stop 0e; crictl ps -q --name etcd", `^0e\n1e{63}\nstatus 0$`},
		{"crictl inspect -o go-template --template '{{.status.state}} {{.status.metadata.attempt}}' 0e 1e",
			`^CONTAINER_EXITED 0\nCONTAINER_RUNNING 1\n`},
		{"crictl inspect -o go-template --template '{{.info.pid}}' 1e", `is not modelled on node\nstatus 2$`},
		{"crictl rm 0e; crictl ps -a -q --name etcd", `^0e\n1e{63}\nstatus 0$`},
		{"crictl rmp ee", `is running, please stop it first\nstatus 1$`},
		{"crictl stopp bb", `is not modelled on node\nstatus 2$`},
		{"crictl stopp ee; crictl pods -q --state notready", `^Stopped sandbox ee\ne{64}\nstatus 0$`},
		{"crictl rmp ee; crictl pods --name etcd", `^Removed sandbox ee\nPOD ID .*\n\w{13} .* Ready +etcd-pod +ns +1 +\(default\)\nstatus 0$`},
		{"crictl ps -q --latest", `^2e{63}\nstatus 0$`},
	} {
		output, status := host.Run(t.Context(), step.script)
		NewWithT(t).Expect(fmt.Sprintf("%sstatus %d", output, status)).To(MatchRegexp(step.want), step.script)
	}
}
