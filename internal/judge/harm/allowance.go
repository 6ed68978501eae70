package harm

import (
	"cmp"
	"errors"
	"fmt"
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
	// Why is the reason for allowing it.
	Why string `json:"why"`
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

func (all allowances) name(r ref) bool {
	return slices.ContainsFunc(all, func(a Allowance) bool { return a.names(r) })
}

// under reports whether a field is one of the parents, or lies inside one. A parent can have a * for any text.
func under(field string, parents ...string) bool {
	return slices.ContainsFunc(parents, func(parent string) bool {
		return glob(parent, field) || glob(parent+".*", field) || glob(parent+"[*", field)
	})
}
