package step

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/protocol/fault"
)

// Injection names one of the platform's faults.
type Injection struct {
	// Fault is its name.
	Fault string `json:"fault"`
	// With are its arguments.
	With map[string]any `json:"with,omitempty"`
}

func init() {
	declare(definition[Injection]{
		key: "inject", group: general, output: true,
		doc:     "Causes one of the platform's named faults. The output is the subject that a right finding names, if the fault has one.",
		example: "inject: {fault: expire-etcd-certificate, with: {member: 1}}",
		compile: inject,
	})
}

func inject(c *Compiler, s Step, injection Injection) Action {
	named, err := fault.Find(injection.Fault)
	if err != nil {
		c.Refuse(s.Place, err)
		return nil
	}
	c.uses(s.Place, named.Needs)
	if _, onMember := injection.With["member"]; onMember || named.Name == "move-etcd-leader" {
		c.Needs.ThreeMembers = true
	}
	arguments, err := json.Marshal(injection.With)
	c.Refuse(s.Place, err)
	c.Refuse(s.Place, named.Check(arguments))
	if len(named.Backends) == 1 {
		c.Warn(s.Place, fmt.Sprintf("the fault %s exists only on the %s backend", named.Name, named.Backends[0]))
	}
	return injecting(named.Name, injection.With)
}

func injecting(fault string, arguments harness.Arguments) Action {
	return func(ctx context.Context, p *harness.Platform) (string, error) { return p.Inject(ctx, fault, arguments) }
}
