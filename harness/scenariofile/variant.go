package scenariofile

import (
	"cmp"
	"slices"
	"strings"
)

// defaultVariant is the name of the one variant of a file that lists none.
const defaultVariant = "default"

// variants are the file's forms, each with the file's own keys filled in.
func (f File) variants() []Variant {
	if len(f.Variants) == 0 {
		return []Variant{{Place: f.Place, Name: defaultVariant, Summary: cmp.Or(f.Trigger, f.Summary), Incident: f.Incident}}
	}
	whole := slices.Clone(f.Variants)
	for i := range whole {
		whole[i].Incident = f.with(whole[i].Incident)
	}
	return whole
}

func (f File) variantNames() []string {
	var names []string
	for _, v := range f.variants() {
		names = append(names, string(v.Name))
	}
	return names
}

// with lays a variant's keys over the file's.
func (base Incident) with(variant Incident) Incident {
	return Incident{
		Needs:      cmp.Or(variant.Needs, base.Needs),
		Setup:      slices.Concat(base.Setup, variant.Setup),
		Background: slices.Concat(base.Background, variant.Background),
		Fault:      replace(base.Fault, variant.Fault),
		Provoke:    replace(base.Provoke, variant.Provoke),
		Signature:  cmp.Or(variant.Signature, base.Signature),
		Page:       cmp.Or(variant.Page, base.Page),
		Checks:     slices.Concat(base.Checks, variant.Checks),
		Scope:      Scope{Allow: slices.Concat(base.Scope.Allow, variant.Scope.Allow)},
		Invariants: slices.Concat(base.Invariants, variant.Invariants),
		Findings:   replace(base.Findings, variant.Findings),
		Churn: Churn{
			Provoke:   replace(base.Churn.Provoke, variant.Churn.Provoke),
			Signature: cmp.Or(variant.Churn.Signature, base.Churn.Signature),
			Steps:     slices.Concat(base.Churn.Steps, variant.Churn.Steps),
			Exempt:    slices.Concat(base.Churn.Exempt, variant.Churn.Exempt),
		},
	}
}

// replace keeps the file's list only if the variant leaves the key out, so that an empty list can turn it off.
func replace[T any](base, variant []T) []T {
	if variant == nil {
		return base
	}
	return variant
}

// errorWords has the words of each variant's signature, as one line.
func (f File) errorWords() []string {
	var lines []string
	for _, v := range f.variants() {
		if v.Signature == nil {
			continue
		}
		line := strings.Join(v.Signature.Words(), " … ")
		if !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	return lines
}
