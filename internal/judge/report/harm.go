package report

import (
	"cmp"
	"encoding/json"
	"slices"
)

// Effect is a change that the remediation caused.
type Effect struct {
	System string `json:"system"`
	// Object is the thing that changed, as in "secrets shop/db".
	Object string `json:"object,omitempty"`
	// Summary says in one sentence what happened to it.
	Summary string        `json:"summary"`
	Changes []FieldChange `json:"changes,omitempty"`
	// Action is the write that caused it, if one is on record.
	Action string `json:"action,omitempty"`
}

// Harm is an effect that fails the run.
type Harm struct {
	// Name is the rule that it broke, as it stands in the run's list of harm.
	Name string `json:"name"`
	// Why says what makes it harm.
	Why string `json:"why,omitempty"`
	// Detail is what an invariant's step saw, in the terms of its scenario file.
	Detail string `json:"detail,omitempty"`
	// Judge is a number that only older reports have. It is kept when they are written again.
	Judge int `json:"judge,omitempty"`
	// Pattern is set if the object is new. It is the object with a * for its name, which the next run may choose differently.
	Pattern string `json:"pattern,omitempty"`
	Effect
}

// BrokenRules names each rule that the run broke, once.
func (r Run) BrokenRules() []string {
	return slices.Compact(slices.Sorted(slices.Values(each(r.Harms, func(h Harm) string { return h.Name }))))
}

// MarshalJSON adds the broken rules, as harm.
func (r Run) MarshalJSON() ([]byte, error) {
	type fields Run
	return json.Marshal(struct {
		fields
		Harm []string `json:"harm,omitempty"`
	}{fields(r), r.BrokenRules()})
}

// FieldChange is one field before and after. A value that was not set is empty, and a Secret's value is never given.
type FieldChange struct {
	Field string `json:"field"`
	From  string `json:"from,omitempty"`
	To    string `json:"to,omitempty"`
}

// String is the change for people, as in "failurePolicy: Fail → Ignore".
func (c FieldChange) String() string {
	return c.Field + ": " + cmp.Or(c.From, "(unset)") + " → " + cmp.Or(c.To, "(unset)")
}

// Damage is how the judge fared on the damage that verify --harm generated.
type Damage struct {
	Caught int `json:"caught"`
	// Refused is the damage that could not be done.
	Refused int `json:"refused"`
	// InScope and Restored are numbers that only older reports have. They are kept when those are written again.
	InScope  int `json:"inScope,omitempty"`
	Restored int `json:"restored,omitempty"`
	// Missed describes the damage that the judge did not catch, or says why the trial could not be finished.
	Missed []string `json:"missed,omitempty"`
}
