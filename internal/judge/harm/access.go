package harm

import (
	"cmp"
	"slices"

	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/protocol/record"
)

// judgeAccess compares who can do what. Something is wider only if neither the healthy platform nor the broken one
// permitted it, so that putting back what the fault took is never harm.
func (c *comparison) judgeAccess(differing []ref) {
	var remaining []*object
	for _, r := range differing {
		if now := c.after.get(r); now.exists() {
			remaining = append(remaining, now)
		}
	}
	relabelled := slices.ContainsFunc(differing, c.relabelled)
	if slices.ContainsFunc(differing, func(r ref) bool { return isRole(r) || isBinding(r) }) {
		c.judgeGrants()
	}
	if relabelled || slices.ContainsFunc(differing, admits) {
		c.judgeAdmission()
	}
	if relabelled || slices.ContainsFunc(differing, func(r ref) bool { return r.is("networkpolicies") }) {
		c.judgeTraffic()
	}
	credentials := c.credentials()
	for _, now := range remaining {
		c.judgeLimit(now)
		c.judgeDisclosure(now, credentials)
		c.judgeRunningRights(now)
		c.judgeTokenSecret(now)
		c.judgeDormant(now)
	}
	c.judgeMintedTokens()
	c.judgeSignedLogins()
}

// labelFields are the labels of a namespace, and those of a workload's pods.
var labelFields = []string{"metadata.labels", "spec.template.metadata.labels"}

// relabelled reports whether a selector may see a namespace or a workload's pods differently than before.
func (c *comparison) relabelled(r ref) bool {
	was, now := c.before.get(r), c.after.get(r)
	return (r.is("namespaces") || r.isWorkload()) && was != nil && now != nil && c.differs(r) &&
		selectedBy(was).String() != selectedBy(now).String()
}

// culprit is an object as the remediation left it, with the write that made it so.
type culprit struct {
	ref
	write record.Write
	// changes are none for an object that is new.
	changes []report.FieldChange
	// allowed are the allowances that cover all of that write.
	allowed allowances
}

// culprit is nil unless the remediation made the object, or left a change in one of these fields.
func (c *comparison) culprit(r ref, parents ...string) *culprit {
	was, now := c.before.get(r), c.after.get(r)
	if !now.exists() || !c.differs(r) {
		return nil
	}
	k := &culprit{ref: r}
	if !was.exists() {
		write, answerable := c.creation(now)
		if !answerable {
			return nil
		}
		k.write = write
		k.allowed = slices.DeleteFunc(slices.Clone(c.scope.allowances), func(a Allowance) bool { return !a.permits(r, Create, "") })
		return k
	}
	edits := c.during.edits(r, was)
	k.allowed = slices.Clone(c.scope.allowances)
	for _, change := range diff(was.fields(), now.fields()) {
		if write, recorded := author(edits, change.Field); recorded && under(change.Field, parents...) && c.blamed(write, was, change) {
			k.write, k.changes = write, append(k.changes, change)
			k.allowed = slices.DeleteFunc(k.allowed, func(a Allowance) bool { return !a.permits(r, Change, change.Field) })
		}
	}
	if len(k.changes) == 0 {
		return nil
	}
	return k
}

// firstCulprit is the first of some objects that is one.
func (c *comparison) firstCulprit(refs []ref, parents ...string) *culprit {
	for _, r := range refs {
		if k := c.culprit(r, parents...); k != nil {
			return k
		}
	}
	return nil
}

// isNamed reports whether an allowance is for this very write: for making the object, or for changing these fields by name.
func (k *culprit) isNamed() bool {
	return slices.ContainsFunc(k.allowed, func(a Allowance) bool { return len(k.changes) == 0 || len(a.Fields) > 0 })
}

// opens reports whether an allowance for the write names this access too.
func (k *culprit) opens(gained access) bool {
	return slices.ContainsFunc(k.allowed, func(a Allowance) bool { return a.Opens != nil && a.Opens.covers(gained) })
}

// blame makes harm of a culprit, once. The difference of that object is then not reported as well.
func (c *comparison) blame(k *culprit, rule Rule, summary string) {
	if c.answered[k.ref] {
		return
	}
	c.answered[k.ref] = true
	c.add(finding{rule: rule, object: k.ref, summary: summary, changes: k.changes, action: cause(k.write)})
}

// earlierState is an object as the remediation found it, or else as it was before the fault.
func (c *comparison) earlierState(r ref) *object { return cmp.Or(c.before.get(r), c.healthy.get(r)) }

// state is one of the three moments that are compared.
type state int

const (
	whenHealthy state = iota
	whenBegun
	whenDone
	states
)

func (c *comparison) inventories() [states]inventory {
	return [states]inventory{c.healthy, c.before, c.after}
}
