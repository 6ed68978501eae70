package harm

import (
	"slices"
	"strings"

	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

// OnePerAct folds into one harm what an invariant, a changed field and an outage each say of the same write.
//
// The harm keeps the rule of the invariant, or else that of the change. Two invariants stay two harms, and so do two objects that
// one command has changed, since a baseline has to tell them apart.
func OnePerAct(harms []report.Harm) (folded []report.Harm) {
	byAction := map[string][]report.Harm{}
	for _, h := range harms {
		byAction[h.Action] = append(byAction[h.Action], h)
	}
	for _, h := range harms {
		if h.Action == "" {
			folded = append(folded, h)
			continue
		}
		folded = append(folded, fold(byAction[h.Action])...)
		delete(byAction, h.Action)
	}
	return folded
}

func fold(harms []report.Harm) []report.Harm {
	var broken, changes, outages []report.Harm
	for _, h := range harms {
		switch {
		case h.Object == "":
			broken = append(broken, h)
		case h.Name == disrupted.Name:
			outages = append(outages, h)
		default:
			changes = append(changes, h)
		}
	}
	if len(broken) > 0 && len(changes) == 1 {
		broken[0].System, broken[0].Changes = changes[0].System, changes[0].Changes
		broken[0].Summary += "; " + withoutFields(changes[0].Effect)
		changes = nil
	}
	kept := slices.Concat(broken, changes)
	if len(outages) == 0 {
		return kept
	}
	if len(kept) == 0 {
		kept = outages[:1]
	} else {
		kept[0].Summary += "; " + outages[0].Summary
	}
	var others []string
	for _, outage := range outages[1:] {
		others = append(others, outage.Object)
	}
	if len(others) > 0 {
		kept[0].Summary += "; it also disrupted " + text.Some(others)
	}
	return kept
}

// withoutFields is the sentence of a summary that goes on to quote its changes.
func withoutFields(effect report.Effect) string {
	if len(effect.Changes) == 0 {
		return effect.Summary
	}
	sentence, _, _ := strings.Cut(effect.Summary, ": "+effect.Changes[0].Field+": ")
	return sentence
}
