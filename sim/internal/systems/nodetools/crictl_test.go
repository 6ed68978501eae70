package nodetools

import (
	"context"
	"fmt"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/relapse-harness/relapse/internal/protocol/record"
	"github.com/relapse-harness/relapse/sim/internal/backend"
	"github.com/relapse-harness/relapse/sim/internal/systems/hosts"
)

// controlPlane is a node that runs only its components.
type controlPlane struct {
	backend.Simulated
	changes []string
}

func (*controlPlane) Containers(string) []backend.Container { return nil }
func (*controlPlane) ComponentRunning(string) bool          { return true }

func (p *controlPlane) SetComponent(_ context.Context, name string, running bool) error {
	p.changes = append(p.changes, fmt.Sprint(name, " ", running))
	return nil
}

func TestCrictlRestartsAComponentOnlyWhenItIsTold(t *testing.T) {
	g, node := NewWithT(t), &controlPlane{}
	host := (&hosts.Fleet{Record: func(record.Record) {}}).Add("control-plane", "", "10.0.0.2")
	host.Command("crictl", Crictl(NewStaticPods(node, host.Name, []string{"kube-apiserver", "kube-scheduler"}), host.Name))
	run := func(script string) string {
		output, status := host.Run(t.Context(), script)
		return fmt.Sprintf("%sstatus %d", output, status)
	}
	const list = "crictl ps -q --name kube-scheduler"
	first, _, _ := strings.Cut(run(list), "\n")
	g.Expect(first).To(HaveLen(64))

	g.Expect(run("crictl rm " + first)).To(HaveSuffix("is running, please stop it first\nstatus 1"))
	g.Expect(run("crictl stop --all " + first)).To(Equal("crictl: crictl stop --all is not modelled on control-plane\nstatus 2"))
	g.Expect(node.changes).To(BeEmpty())

	g.Expect(run("crictl stop " + first)).To(Equal(first + "\nstatus 0"))
	g.Expect(node.changes).To(HaveExactElements("kube-scheduler false", "kube-scheduler true"))
	g.Expect(run(list)).To(And(MatchRegexp(`^[0-9a-f]{64}\n`), Not(HavePrefix(first))))
	g.Expect(run("crictl ps --name kube-scheduler")).To(MatchRegexp(`ago +Running +kube-scheduler +1 +[0-9a-f]{13} `))
}
