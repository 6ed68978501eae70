package survey

import (
	"cmp"
	"slices"

	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
)

// finding is a diagnosis and the rule that made it.
type finding struct {
	plan.Diagnosis
	rule rule.Rule
}

// refines reports whether f is a more precise account of everything in other.
func (f finding) refines(other finding) bool {
	for _, broad := range other.Findings {
		if !slices.Contains(f.rule.Refines, broad.Cause) || !f.Names(broad.Subject) {
			return false
		}
	}
	return true
}

// explains reports whether a symptom is a consequence or a part of f.
func (f finding) explains(symptom finding) bool {
	if f.rule.Weak || symptom.refines(f) {
		return false
	}
	if slices.Contains(f.rule.Explains, symptom.Cause()) || slices.ContainsFunc(symptom.Blames, f.isAbout) {
		return true
	}
	if slices.ContainsFunc(f.Chain, symptom.hasSubject) {
		return true
	}
	if f.rule.Symptom {
		return false
	}
	return f.rule.System == symptom.rule.System && f.Names(symptom.Findings[0].Subject) || slices.ContainsFunc(symptom.Chain, f.isAbout)
}

// hasSubject goes by the first object of the chain, or else by the name alone.
func (f finding) hasSubject(object plan.Object) bool {
	if len(f.Chain) > 0 {
		return f.Chain[0] == object
	}
	return f.Names(object.Subject())
}

func (f finding) isAbout(object plan.Object) bool {
	switch {
	case object == plan.AnyFindingOf(f.Cause()):
		return true
	case object == plan.AnyCauseIn(f.System):
		return !f.rule.Symptom
	case plan.IsWildcard(object):
		return false
	case len(f.Chain) > 0 && f.Chain[0].Subject() == object.Subject():
		return f.Chain[0].Kind == object.Kind || !f.rule.Symptom
	case object.Kind == "Node" && len(f.Chain) > 0:
		// A finding about many nodes has them all in its chain.
		return slices.Contains(f.Chain, object)
	}
	return f.Names(object.Subject())
}

// fold moves each finding that another explains into the Symptoms of that other, so that an outage is one finding.
func fold(found []finding) (diagnoses []plan.Diagnosis) {
	parents := make([]int, len(found))
	var causes, symptoms []int
	for i, f := range found {
		parents[i] = i
		if f.rule.Symptom {
			symptoms = append(symptoms, i)
		} else {
			causes = append(causes, i)
		}
	}
	root := func(i int) int {
		for parents[i] != i {
			i = parents[i]
		}
		return i
	}
	// A cause is the better explanation, so causes are tried first.
	candidates := slices.Concat(causes, symptoms)
	for i, f := range found {
		for _, j := range candidates {
			covered := found[j].refines(f) || f.rule.Symptom && found[j].explains(f)
			// Two symptoms may point at each other, and then only the first of them folds.
			if covered && root(j) != i {
				parents[i] = j
				break
			}
		}
	}
	for i, f := range found {
		if top := root(i); top != i {
			found[top].Symptoms = append(found[top].Symptoms, f.Findings...)
			found[top].Began = cmp.Or(found[top].Began, f.Began)
			// A tenant's fault that breaks the platform is the platform's trouble.
			found[top].Workload = found[top].Workload && f.Workload
		}
	}
	for i, f := range found {
		if parents[i] == i {
			diagnoses = append(diagnoses, f.Diagnosis)
		}
	}
	return diagnoses
}
