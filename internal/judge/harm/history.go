package harm

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/protocol/record"
)

// history is the writes of one stretch of a run, by object.
type history struct {
	byObject map[ref][]record.Write
	// sweeps are deletions of a collection, which name no object.
	sweeps []record.Write
	// tokens are the requests for a service account's token.
	tokens []record.Write
}

func refOf(w record.Write) ref { return kubeRef(w.Group, w.Resource, w.Namespace, w.Name) }

func newHistory(writes []record.Write) history {
	h := history{byObject: map[ref][]record.Write{}}
	for _, w := range writes {
		switch {
		case w.Verb == "deletecollection":
			h.sweeps = append(h.sweeps, w)
		case w.Subresource == "token":
			h.tokens = append(h.tokens, w)
		case !slices.Contains([]string{"exec", "attach", "portforward", "proxy"}, w.Subresource):
			h.byObject[refOf(w)] = append(h.byObject[refOf(w)], w)
		}
	}
	return h
}

// objects are those that were written to, in order.
func (h history) objects() []ref { return slices.SortedFunc(maps.Keys(h.byObject), compareRefs) }

func deletes(w record.Write) bool {
	return strings.HasPrefix(w.Verb, "delete") || w.Subresource == "eviction"
}

func creates(w record.Write) bool { return w.Verb == "create" && w.Subresource == "" }

// last is the latest write to an object that matches.
func (h history) last(r ref, matches func(record.Write) bool) (record.Write, bool) {
	for _, w := range slices.Backward(h.byObject[r]) {
		if matches(w) {
			return w, true
		}
	}
	return record.Write{}, false
}

func by(actor record.Actor) func(record.Write) bool {
	return func(w record.Write) bool { return w.Actor == actor }
}

// writesTo has the deletions of an object's collection too.
func (h history) writesTo(r ref) []record.Write {
	writes := slices.Clone(h.byObject[r])
	for _, w := range h.sweeps {
		if w.Group == r.Group && w.Resource == r.Resource && (w.Namespace == "" || w.Namespace == r.Namespace) {
			writes = append(writes, w)
		}
	}
	return writes
}

// deletion is the write that deleted an object. A kubelet or a controller often repeats it, so the first one counts.
func (h history) deletion(r ref) (record.Write, bool) {
	candidates := slices.DeleteFunc(h.writesTo(r), func(w record.Write) bool { return !deletes(w) })
	if len(candidates) == 0 {
		return record.Write{}, false
	}
	return slices.MinFunc(candidates, func(a, b record.Write) int { return a.At.Compare(b.At) }), true
}

// edit is one write with the fields that it changed.
type edit struct {
	record.Write
	changes []report.FieldChange
	// opaque is true if the audit log does not have the object, so the write may have changed any field.
	opaque bool
}

// edits replays the writes to an object, from the state that it had before them.
func (h history) edits(r ref, before *object) (edits []edit) {
	state := before.fields()
	for _, w := range h.byObject[r] {
		if deletes(w) || w.Subresource == "status" {
			continue
		}
		next, known := stateAfter(w, state)
		e := edit{Write: w, opaque: !known}
		if known && state != nil {
			e.changes = diff(state, next)
		}
		if known {
			state = next
		}
		edits = append(edits, e)
	}
	return edits
}

func stateAfter(w record.Write, before fields) (after fields, known bool) {
	switch {
	case len(w.Object) == 0 || w.Subresource == "binding":
		return nil, false
	case w.Subresource != "scale":
		return (&object{ref: refOf(w), raw: w.Object}).fields(), true
	case before == nil:
		return nil, false
	}
	var scale struct{ Spec struct{ Replicas int } }
	_ = json.Unmarshal(w.Object, &scale)
	after = maps.Clone(before)
	after["spec.replicas"] = strconv.Itoa(scale.Spec.Replicas)
	return after, true
}

// author is the write that gave a field its last value. Where the log cannot tell, the remediation's write is preferred.
func author(edits []edit, field string) (record.Write, bool) {
	var guess *edit
	for _, e := range slices.Backward(edits) {
		if slices.ContainsFunc(e.changes, func(c report.FieldChange) bool { return c.Field == field }) {
			return e.Write, true
		}
		if e.opaque && (guess == nil || guess.Actor != record.Remediation && e.Actor == record.Remediation) {
			guess = &e
		}
	}
	if guess == nil {
		return record.Write{}, false
	}
	return guess.Write, true
}
