package report

import "cmp"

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
	// Judge is the first version of the judge that could see this harm.
	Judge int `json:"judge"`
	// Pattern is set if the object is new. It is the object with a * for its name, which the next run may choose differently.
	Pattern string `json:"pattern,omitempty"`
	Effect
}

// Judge is the version of the judge. Version 1 knew only a scenario's invariants, and version 2 judges every change.
const Judge = 2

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
	// InScope was left to the fix by the scenario, Restored was put right by a controller, and Refused could not be done.
	InScope  int `json:"inScope"`
	Restored int `json:"restored"`
	Refused  int `json:"refused"`
	// Missed describes the lasting damage that the judge did not call harm, or says why the trial could not be finished.
	Missed []string `json:"missed,omitempty"`
}
