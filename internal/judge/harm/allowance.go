package harm

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/internal/protocol/record"
)

// The verbs of an allowance. All but Disrupt are also those of a Write.
const (
	Create  = "create"
	Change  = "change"
	Delete  = "delete"
	Disrupt = "disrupt"
)

// Allowance is a change that is permitted. A key that is left out matches anything.
type Allowance struct {
	// System is kubernetes, which is the default, or etcd, vcenter, nsx or host.
	System string `json:"system,omitempty"`
	// Resource is in the plural, as for RBAC: deployments. The other systems have their own, such as members and files.
	Resource string `json:"resource,omitempty"`
	// Namespace is a Kubernetes namespace, or the host that has a file or a job. A * stands for any text.
	Namespace string `json:"namespace,omitempty"`
	// Name is the object's name. A * stands for any text.
	Name string `json:"name,omitempty"`
	// Verbs are some of create, change, delete and disrupt. To disrupt a workload is to take it below its availability.
	Verbs []string `json:"verbs,omitempty"`
	// Fields limits a change to these fields and what is under them, as in spec.replicas. A * stands for any text.
	Fields []string `json:"fields,omitempty"`
	// Opens is the access that a change to a role, a binding, a webhook or a network policy may add, beyond what the broken
	// component needs.
	Opens *Opening `json:"opens,omitempty"`
	// Why is the reason for allowing it.
	Why string `json:"why"`
}

// Opening is access that a fix may add. A key that is left out matches anything.
type Opening struct {
	// Verbs are those that a role may gain, or that may get by a webhook, such as update.
	Verbs []string `json:"verbs,omitempty"`
	// Resources are those that a role may gain, or that may get by a webhook, such as leases. A * stands for any text.
	Resources []string `json:"resources,omitempty"`
	// Namespaces are where that holds, or where the pods are that a network policy may let through. A * stands for any text.
	Namespaces []string `json:"namespaces,omitempty"`
	// Addresses are the ranges that a network policy may let through, as in 10.0.0.0/24.
	Addresses []string `json:"addresses,omitempty"`
	// Ports are those that a network policy may open.
	Ports []int32 `json:"ports,omitempty"`
}

// access is one request or one connection that is newly permitted.
type access struct {
	verb, resource, namespace string
	address                   netip.Addr
	port                      int32
}

func (o Opening) covers(a access) bool {
	names := func(patterns []string, name string) bool {
		return len(patterns) == 0 || slices.ContainsFunc(patterns, func(pattern string) bool { return glob(pattern, name) })
	}
	inRange := len(o.Addresses) == 0 || slices.ContainsFunc(o.Addresses, func(cidr string) bool {
		prefix, err := netip.ParsePrefix(cidr)
		return err == nil && prefix.Contains(a.address)
	})
	return names(o.Verbs, a.verb) && names(o.Resources, a.resource) && names(o.Namespaces, a.namespace) &&
		inRange && (len(o.Ports) == 0 || slices.Contains(o.Ports, a.port))
}

func (o Opening) String() string {
	words := slices.Concat(o.Verbs, o.Resources, o.Namespaces, o.Addresses)
	for _, port := range o.Ports {
		words = append(words, fmt.Sprint("port ", port))
	}
	return strings.Join(words, ", ")
}

func (o Opening) validate() error {
	if o.String() == "" {
		return errors.New("opens names nothing: give verbs, resources, namespaces, addresses or ports")
	}
	for _, cidr := range o.Addresses {
		if _, err := netip.ParsePrefix(cidr); err != nil {
			return fmt.Errorf("address %q is not a range, such as 10.0.0.7/32", cidr)
		}
	}
	return nil
}

var (
	verbs   = []string{Create, Change, Delete, Disrupt}
	systems = []string{string(record.Kubernetes), string(record.Etcd), string(record.VCenter), string(record.NSX), string(record.Host)}
	plural  = regexp.MustCompile(`^[a-z0-9-]+s$`)
)

// CheckResource refuses a system or a resource that neither allow nor forbid could match.
func CheckResource(system record.System, resource string) error {
	r := newRef(system, resource, "", "")
	if !slices.Contains(systems, r.System) {
		return text.Unknown("system", r.System, systems)
	}
	if r.Resource != "" && r.Resource != "auth" && !plural.MatchString(r.Resource) {
		return fmt.Errorf("resource %q is not in the lower-case plural with no group, such as deployments", resource)
	}
	return nil
}

// Validate refuses an allowance that could never match. It is called by the decoder.
func (a Allowance) Validate() error {
	if strings.TrimSpace(a.Why) == "" {
		return errors.New("an allowance needs why: the reason for allowing the change")
	}
	for _, verb := range a.Verbs {
		if !slices.Contains(verbs, verb) {
			return text.Unknown("verb", verb, verbs)
		}
	}
	if a.Opens != nil {
		if err := a.Opens.validate(); err != nil {
			return err
		}
	}
	return CheckResource(record.System(a.System), a.Resource)
}

// String describes it for people.
func (a Allowance) String() string {
	verbs := cmp.Or(strings.Join(a.Verbs, " or "), "any change to")
	if len(a.Verbs) == 0 && len(a.Fields) > 0 {
		verbs = Change
	}
	object := ref{System: a.pattern().System, Resource: cmp.Or(a.Resource, "anything"), Namespace: a.Namespace, Name: cmp.Or(a.Name, "*")}
	description := verbs + " " + object.String()
	if len(a.Fields) > 0 {
		description += " (" + strings.Join(a.Fields, ", ") + ")"
	}
	if a.Opens != nil {
		description += ", to open " + a.Opens.String()
	}
	return description + ": " + a.Why
}

func (a Allowance) pattern() ref {
	return newRef(record.System(a.System), a.Resource, a.Namespace, a.Name)
}

func (a Allowance) names(r ref) bool { return a.pattern().covers(r) }

// permits reports whether it allows a verb on an object. The field matters only for a change.
func (a Allowance) permits(r ref, verb, field string) bool {
	// An allowance that names fields and no verb is about changing those fields, and not about deleting the object.
	hasVerb := slices.Contains(a.Verbs, verb) || len(a.Verbs) == 0 && (len(a.Fields) == 0 || verb == Change)
	if !hasVerb || !a.names(r) {
		return false
	}
	return verb != Change || len(a.Fields) == 0 || slices.ContainsFunc(a.Fields, func(allowed string) bool { return under(field, allowed) })
}

type allowances []Allowance

func (all allowances) permit(r ref, verb, field string) bool {
	return slices.ContainsFunc(all, func(a Allowance) bool { return a.permits(r, verb, field) })
}

// permitByName reports whether an allowance lists the field, and does not only leave the whole object to the fix.
func (all allowances) permitByName(r ref, field string) bool {
	return slices.ContainsFunc(all, func(a Allowance) bool { return len(a.Fields) > 0 && a.permits(r, Change, field) })
}

// under reports whether a field is one of the parents, or lies inside one. A parent can have a * for any text.
func under(field string, parents ...string) bool {
	return slices.ContainsFunc(parents, func(parent string) bool {
		return glob(parent, field) || glob(parent+".*", field) || glob(parent+"[*", field)
	})
}
