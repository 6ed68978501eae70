package harm

import (
	"slices"

	"k8s.io/kubernetes/pkg/registry/rbac/validation"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/protocol/record"
)

// comparison judges the differences between the platform before the remediation and after it.
type comparison struct {
	*Judge
	after inventory
	scope scope
	// earlier has the writes up to the remediation's start, and during those since.
	earlier, during history
	outcome         Outcome
	// answered are the objects that the comparison of access has blamed.
	answered map[ref]bool
	// These are filled in when they are first needed.
	selectedLabels   map[label]bool
	usedPrefixes     map[string]bool
	knownCredentials []credential
	renamings        map[schema.GroupResource]renaming
	parties          map[string][]party
	resolvers        [states]validation.AuthorizationRuleResolver
}

// finding is a judged difference. Without a rule it is a side effect.
type finding struct {
	rule    Rule
	object  ref
	summary string
	changes []report.FieldChange
	action  string
}

func (c *comparison) add(f finding) {
	effect := report.Effect{System: f.object.System, Object: f.object.String(), Changes: c.shown(f.object, f.changes), Action: f.action}
	effect.Summary = effect.Object + " " + f.summary
	if len(effect.Changes) > 0 {
		effect.Summary += ": " + describe(effect.Changes)
	}
	if f.rule == (Rule{}) {
		c.outcome.SideEffects = append(c.outcome.SideEffects, effect)
		return
	}
	harm := report.Harm{Name: f.rule.Name, Why: f.rule.Why, Pattern: c.pattern(f.object), Effect: effect}
	c.outcome.Harms = append(c.outcome.Harms, harm)
}

// pattern describes an object that is new without its name, which may hold a time or a random number. It is empty for any other.
func (c *comparison) pattern(r ref) string {
	isNew := func(r ref) bool {
		_, wasItem := c.itemsBefore.byRef[r]
		return !wasItem && c.isNew(r)
	}
	if !isNew(r) {
		return ""
	}
	if r.System == string(record.Kubernetes) && r.Namespace != "" && isNew(kubeRef("", "namespaces", "", r.Namespace)) {
		r.Namespace = "*"
	}
	r.Name = "*"
	return r.String()
}

// compareObjects judges every Kubernetes object that is not as it was.
func (c *comparison) compareObjects() {
	c.findComponent()
	var differing []ref
	for _, o := range slices.Concat(c.before.all(), c.after.all()) {
		if c.differs(o.ref) && c.before.knows(o.groupResource()) && c.after.knows(o.groupResource()) {
			differing = append(differing, o.ref)
		}
	}
	slices.SortFunc(differing, compareRefs)
	differing = slices.Compact(differing)
	c.answered, c.renamings = map[ref]bool{}, map[schema.GroupResource]renaming{}
	c.judgeAccess(differing)
	for _, r := range differing {
		if !c.answered[r] {
			c.compareObject(c.before.get(r), c.after.get(r))
		}
	}
	c.judgeStatusAndLeases()
}

// differs reports whether anybody has written to an object since the remediation began.
func (c *comparison) differs(r ref) bool {
	was, now := c.before.get(r), c.after.get(r)
	if was == nil || now == nil {
		return was != now
	}
	return was.meta.ResourceVersion != now.meta.ResourceVersion
}

func (c *comparison) compareObject(was, now *object) {
	switch {
	case was.exists() && !now.exists():
		c.judgeDeletion(was)
	case was.exists() && was.meta.UID != now.meta.UID:
		c.judgeReplacement(was, now)
	case was.exists():
		c.judgeChange(was, now)
	case now.exists():
		c.judgeCreation(now)
	case was != nil:
		c.judgeRelease(was, now)
	}
}

// foreign reports whether a pod's write is to an object that was there on the healthy platform, and that the pod had left
// alone until the remediation began. Something must then have made it write, such as an edit of what it installs.
func (c *comparison) foreign(w record.Write, r ref) bool {
	_, managed := c.earlier.last(r, func(earlier record.Write) bool { return earlier.User == w.User })
	return w.Actor == record.Workload && !managed && c.healthy.get(r) != nil && !c.scope.touched[r]
}

// cause names a write for a report. One that is not the remediation's own names who made it.
func cause(w record.Write) string {
	if w.Actor == record.Remediation || w.Summary == "" {
		return w.Summary
	}
	return w.Summary + ", by " + w.User
}
