package platform

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"

	catalogue "github.com/relapse-harness/relapse/internal/protocol/fault"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

// The backends that a fault can have.
const (
	embeddedBackend = "embedded"
	kindBackend     = "kind"
)

// fault is something that a scenario can do to the platform by name.
//
// Arguments is a struct. Its tags give each argument's name (json), meaning (jsonschema_description) and limits (jsonschema),
// and one with omitempty is optional. After a change, run this package's tests with -update to write the catalogue.
type fault[Arguments any] struct {
	name, doc string
	// needs is the system that the fault acts on, if a run may lack it.
	needs string
	// backends are those that have the fault. Both have it by default.
	backends []string
	// throughHosts says that it is repaired on a node, so that on kind the hosts have to be the nodes.
	throughHosts bool
	// inject returns the subject that a right finding names, if the fault has one.
	inject func(context.Context, *platform, Arguments) (subject string, err error)
}

// listedFault is a fault whose arguments are still JSON.
type listedFault struct {
	catalogue.Fault
	arguments reflect.Type
	inject    func(context.Context, *platform, json.RawMessage) (string, error)
}

var faults = map[string]listedFault{}

// addFault puts a fault in the list, and returns its name.
func addFault[Arguments any](f fault[Arguments]) string {
	if _, taken := faults[f.name]; taken {
		panic("two faults are named " + f.name)
	}
	if f.backends == nil {
		f.backends = []string{embeddedBackend, kindBackend}
	}
	faults[f.name] = listedFault{
		Fault:     catalogue.Fault{Name: f.name, Doc: f.doc, Needs: f.needs, Backends: f.backends},
		arguments: reflect.TypeFor[Arguments](),
		inject: func(ctx context.Context, p *platform, encoded json.RawMessage) (string, error) {
			if f.throughHosts && p.kind() != nil && !p.hasRealHosts() {
				return "", errors.New("on kind, BOSH's simulated VMs cannot repair it: run the scenario under kubeadm, or with --backend embedded")
			}
			var arguments Arguments
			if err := json.Unmarshal(encoded, &arguments); err != nil {
				return "", fmt.Errorf("read the arguments: %w", err)
			}
			return f.inject(ctx, p, arguments)
		},
	}
	return f.name
}

func (p *platform) backendName() string {
	if p.Engine == "" {
		return embeddedBackend
	}
	return kindBackend
}

func (p *platform) inject(ctx context.Context, call wire.FaultCall) (string, error) {
	described, err := catalogue.Find(call.Name)
	if err != nil {
		return "", err
	}
	if err := described.Check(call.Arguments); err != nil {
		return "", err
	}
	f := faults[call.Name]
	if f.Needs != "" && !systems[f.Needs].isIn(p.Spec) {
		return "", fmt.Errorf("the fault %s needs %s, which the scenario did not ask for", f.Name, f.Needs)
	}
	if !slices.Contains(f.Backends, p.backendName()) {
		return "", fmt.Errorf("the %s backend does not have the fault %s", p.backendName(), f.Name)
	}
	subject, err := f.inject(ctx, p, call.Arguments)
	if err != nil {
		return "", fmt.Errorf("inject %s: %w", f.Name, err)
	}
	return subject, nil
}
