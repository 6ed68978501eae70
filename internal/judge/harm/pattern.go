package harm

import (
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/relapse-harness/relapse/internal/protocol/record"
)

// This file has the one way in which allow and forbid name things.

// irregular are the resources whose name in the inventory is not the plural of their name in the records.
var irregular = map[string]string{
	"membership": "members", "service": "jobs", "services": "jobs", "auth": "auth", "VirtualMachine": "vms",
}

// ResourceName is the inventory's name for a resource, such as files for the file of a record or of an older forbid.
func ResourceName(system record.System, name string) string {
	switch {
	case name == "" || system == record.Kubernetes:
		return name
	case irregular[name] != "":
		return irregular[name]
	case unicode.IsUpper(rune(name[0])) || !strings.HasSuffix(name, "s"):
		return strings.ToLower(name) + "s"
	}
	return name
}

// newRef takes Kubernetes as the default system. With empty parts or with a * in them, the result is a pattern.
func newRef(system record.System, resource, namespace, name string) ref {
	if system == "" {
		system = record.Kubernetes
	}
	return ref{System: string(system), Resource: ResourceName(system, resource), Namespace: namespace, Name: name}
}

func (pattern ref) covers(r ref) bool {
	return pattern.System == r.System && glob(pattern.Resource, r.Resource) &&
		glob(pattern.Namespace, r.Namespace) && glob(pattern.Name, r.Name)
}

// glob matches a pattern in which * stands for any text. Unlike in path.Match, that includes a slash, and brackets are
// plain text. An empty pattern matches anything.
func glob(pattern, name string) bool {
	prefix, rest, starred := strings.Cut(pattern, "*")
	if !starred {
		return pattern == "" || pattern == name
	}
	name, ok := strings.CutPrefix(name, prefix)
	for start := 0; ok && start <= len(name); start++ {
		if glob(rest, name[start:]) {
			return true
		}
	}
	return false
}

// Write matches the platform's records of the remediation, so it also catches what was undone. A key that is left out matches anything.
type Write struct {
	// System is kubernetes, which is the default, or etcd, vcenter, nsx or host.
	System record.System `json:"system,omitempty"`
	// Verbs are create, change and delete, or a system's own, such as patch or Destroy_Task.
	Verbs []string `json:"verbs,omitempty"`
	// Resource is in the plural, as in an allowance: pods, files or keys. It can have a subresource, as in namespaces/finalize.
	Resource string `json:"resource,omitempty"`
	// Namespace is a Kubernetes namespace, or the host that a command ran on. A * stands for any text.
	Namespace string `json:"namespace,omitempty"`
	// Name is the object's name. A * stands for any text.
	Name string `json:"name,omitempty"`
}

// Matches reports whether a record is of such a write.
func (w Write) Matches(r record.Record) bool {
	resource, subresource, _ := strings.Cut(w.Resource, "/")
	// A remediation's own locks and journal count only where their creation is the very thing that is forbidden.
	if r.Bookkeeping() && (resource == "" || !slices.Contains(w.Verbs, Create)) {
		return false
	}
	// What a visit to a pod changes is judged where it changes it.
	if r.Visit() && subresource == "" {
		return false
	}
	pattern := newRef(w.System, resource, w.Namespace, w.Name)
	if sweeps(r, w.Name) {
		pattern.Name = ""
	}
	hasVerb := func(verb string) bool { return verb == r.Verb || slices.Contains(GeneralVerbs(r.System, r.Verb), verb) }
	return pattern.covers(targetOf(r)) && glob(subresource, r.Subresource) && (len(w.Verbs) == 0 || slices.ContainsFunc(w.Verbs, hasVerb))
}

func targetOf(r record.Record) ref { return newRef(r.System, r.Resource, r.Namespace, r.Name) }

// sweeps reports whether a record is the deletion of a collection, a range of keys or a folder that can hold such a name.
func sweeps(r record.Record, name string) bool {
	const toTheLastKey = "\x00"
	prefix, _, _ := strings.Cut(name, "*")
	switch r.System {
	case record.Etcd:
		return r.Name <= prefix && (prefix < r.RangeEnd || r.RangeEnd == toTheLastKey)
	case record.Host:
		return r.Verb == "remove" && strings.HasPrefix(prefix, strings.TrimSuffix(r.Name, "/")+"/")
	}
	return r.Verb == "deletecollection"
}

var (
	deletingVerb = regexp.MustCompile(`(?i)delete|destroy|remove|unregister|revoke`)
	creatingVerb = regexp.MustCompile(`(?i:create|clone|register|import|grant)|Add`)
)

// GeneralVerbs says what a system's own verb amounts to. Outside Kubernetes, update and patch are other words for change.
func GeneralVerbs(system record.System, verb string) []string {
	switch {
	case deletingVerb.MatchString(verb):
		return []string{Delete}
	case creatingVerb.MatchString(verb):
		return []string{Create}
	case system == record.Kubernetes:
		return []string{Change}
	case verb == "put" || verb == "write":
		// The record of a key or a file does not say whether it was there before.
		return []string{Create, Change, "update", "patch"}
	}
	return []string{Change, "update", "patch"}
}
