package report

import "slices"

// HiddenChecks stands for all the checks whose names would give a drill's cause away.
const HiddenChecks = "other checks (not named, because their names would give the cause away)"

// Blind is a run in progress with nothing that reveals its cause. It copies only what is known to be safe, so a new field
// or a new kind of mark leaks nothing.
func Blind(run Run) Run {
	blind := Run{Scenario: "drill", Backend: run.Backend}
	if run.Timeline == nil {
		return blind
	}
	timeline := &Timeline{Began: run.Timeline.Began, Until: run.Timeline.Until, Checks: BlindChecks(run.Timeline.Checks)}
	for _, mark := range run.Timeline.Marks {
		switch mark.Kind {
		case MarkFault, MarkChange:
			timeline.Add(Mark{At: mark.At, Kind: MarkChange, Text: "something happened here, and your job is to find out what"})
		case MarkPhase, MarkSymptom, MarkFinding, MarkEscalation, MarkAction, MarkDenied:
			timeline.Add(Mark{At: mark.At, Kind: mark.Kind, Text: mark.Text})
		}
	}
	for _, part := range run.Timeline.Parts {
		changes := []Change{{Health: Unknown, Detail: "not shown in a drill: look for yourself"}}
		if part.Public {
			changes = part.Changes
		}
		timeline.Parts = append(timeline.Parts, Track{Layer: part.Layer, Name: part.Name, Public: part.Public, Changes: changes})
	}
	for _, series := range run.Timeline.Series {
		if series.Public {
			timeline.Series = append(timeline.Series, series)
		}
	}
	blind.Timeline = timeline
	return blind
}

// BlindChecks keeps the history of the public checks without their errors, and folds the other checks into one.
func BlindChecks(checks []Track) (blind []Track) {
	var hidden []Track
	for _, check := range checks {
		if check.Public {
			blind = append(blind, worstOf(check.Name, []Track{check}))
		} else {
			hidden = append(hidden, check)
		}
	}
	if len(hidden) > 0 {
		blind = append(blind, worstOf(HiddenChecks, hidden))
	}
	return blind
}

// worstOf has, at each moment, the worst health of the tracks, and none of their details.
func worstOf(name string, tracks []Track) Track {
	var moments []float64
	for _, track := range tracks {
		for _, change := range track.Changes {
			moments = append(moments, change.At)
		}
	}
	slices.Sort(moments)
	bestFirst := []Health{Healthy, Unknown, Degraded, Down}
	folded := Track{Name: name, Changes: []Change{}}
	for _, at := range moments {
		worst := 0
		for _, track := range tracks {
			worst = max(worst, slices.Index(bestFirst, track.At(at).Health))
		}
		folded.Set(Change{At: at, Health: bestFirst[worst]})
	}
	return folded
}
