package objects

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/changes"
	"github.com/relapse-harness/relapse/pipeline/internal/custom"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
	"github.com/relapse-harness/relapse/pipeline/internal/workload"
)

func init() {
	rule.Register(rule.Rule{
		Cause:   "field-contested",
		System:  rule.Objects,
		Symptom: true,
		Weak:    true,
		Subject: "the object, as NAME or NAMESPACE/NAME",
		Evidence: "A field passes from one manager to another and back during the look, or a Deployment's events show that its replicas " +
			"or its template keep being set back",
		Reads:   workload.Reads(custom.Reads("configmaps")...),
		Refines: ofWorkload,
		Detect:  detectContested,
	})
}

// manyRounds is how often a change has to be undone before that is no longer somebody's second thoughts.
const manyRounds = 3

func detectContested(ctx context.Context, v *access.View) ([]plan.Diagnosis, error) {
	index, err := workload.All(v)
	if err != nil {
		return nil, err
	}
	found, eventsErr := byEvents(v, index)
	if v.Capture != nil {
		return found, eventsErr
	}
	_ = noteLargeKinds(v) // objects-multiplying reports the error.
	busy := v.Records(func(r access.Record) bool {
		told := slices.ContainsFunc(found, func(d plan.Diagnosis) bool { return d.Chain[0] == r.Object() })
		return !told && isBusy(v, r)
	})
	const mostWatched = 8
	slices.SortStableFunc(busy, func(a, b access.Record) int { return cmp.Compare(b.Generation, a.Generation) })
	watched, err := rule.Each(busy[:min(len(busy), mostWatched)], func(r access.Record) (*plan.Diagnosis, error) { return watch(ctx, v, r) })
	return append(found, watched...), errors.Join(eventsErr, err)
}

// isBusy is true for an object that has been changed many times, and just now. Some kinds, such as ConfigMaps, count no generations,
// and for those a second manager has to do.
func isBusy(v *access.View, r access.Record) bool {
	const justNow, manyGenerations, settled = 3 * time.Second, 4 * manyRounds, 10 * time.Second
	if v.Since(r.LastWrite()) > justNow || r.Kind == "Node" {
		return false
	}
	return r.Generation >= manyGenerations || r.Kind == "ConfigMap" && len(r.Writes) > 1 && r.LastWrite().Sub(r.Created) > settled
}

// watch reads an object's managedFields several times, since they show only who holds a field now.
func watch(ctx context.Context, v *access.View, r access.Record) (*plan.Diagnosis, error) {
	const looks = 8
	holders := map[string][]string{}
	for look := 0; ; look++ {
		for field, manager := range changes.Holders(r) {
			holders[field] = slices.Compact(append(holders[field], manager))
		}
		if look == looks {
			break
		}
		// The pauses differ, so that they cannot keep step with the writers.
		if !poll.Pause(ctx, v.SecondLook*time.Duration(look+4)/128) {
			return nil, ctx.Err()
		}
		now, err := r.Reread(ctx, v.Kube)
		if err != nil {
			return nil, rule.Optional("whether managers fight over "+r.Object().String(), client.IgnoreNotFound(err))
		}
		r = access.RecordOf(r.GroupVersionKind(), now)
	}
	for _, field := range slices.Sorted(maps.Keys(holders)) {
		if turns := holders[field]; len(turns) > len(rule.Distinct(turns)) {
			evidence := fmt.Sprintf("during this look, its field %s passed from %s", field, strings.Join(turns, " to "))
			return new(contested(v, r.Ref, evidence)), nil
		}
	}
	return nil, nil
}

func contested(v *access.View, ref access.Ref, evidence string) plan.Diagnosis {
	d := plan.Escalate(ref.Object().Subject(), evidence, "leave the field to one of its writers. An edit by hand would be undone too",
		describe(v, ref))
	return d.Affecting("whatever relies on it").Through(ref.Object()).OfTenant(ofTenant(ref.Object()))
}

var (
	scaling  = regexp.MustCompile(`Scaled (up|down) replica set (\S+)`)
	rescales = access.EventsWith("SuccessfulRescale")
)

// swings are the repeated scalings of one Deployment, by ReplicaSet.
type swings struct{ up, down map[string]access.Event }

func byEvents(v *access.View, index *workload.Index) (found []plan.Diagnosis, _ error) {
	changed := rule.Where(index.Workloads, func(w *workload.Workload) bool {
		return w.Deployment != nil && w.Deployment.Generation >= 2*manyRounds
	})
	if len(changed) == 0 {
		return nil, nil
	}
	events, err := access.Scalings(v)
	all := map[plan.Object]swings{}
	for _, e := range events {
		match := scaling.FindStringSubmatch(e.Message)
		if match == nil || !e.Repeating(v.Now()) || e.Last.Sub(e.First) > time.Duration(e.Count)*10*time.Minute {
			continue
		}
		if all[e.About].up == nil {
			all[e.About] = swings{map[string]access.Event{}, map[string]access.Event{}}
		}
		if match[1] == "up" {
			all[e.About].up[match[2]] = e
		} else {
			all[e.About].down[match[2]] = e
		}
	}
	for _, w := range changed {
		if d := all[w.Object].diagnose(v, w); d != nil {
			found = append(found, *d)
		}
	}
	return found, err
}

func (s swings) diagnose(v *access.View, w *workload.Workload) *plan.Diagnosis {
	both := rule.Where(slices.Sorted(maps.Keys(s.up)), func(set string) bool { return s.down[set].Count > 0 })
	if len(both) == 0 {
		return nil
	}
	up, down := s.up[both[0]], s.down[both[0]]
	field, other := "spec.template", ""
	if len(both) == 1 {
		var alone bool
		if other, alone = autoscalerOf(v, w, up.Count+down.Count); alone {
			return nil
		}
		field = "spec.replicas"
	}
	evidence := fmt.Sprintf("its %s keeps being set back: %q has come %d times, and %q %d times", field, up.Message, up.Count,
		down.Message, down.Count)
	record, _ := v.Record(w.Object)
	var managers []string
	for held, manager := range changes.Holders(record) {
		if strings.HasPrefix(held, field) {
			managers = append(managers, manager)
		}
	}
	if len(managers) > 0 {
		evidence += "; the field is now held by " + text.Some(rule.Distinct(managers))
	}
	// It has no beginning here, since its suspects are those who go on writing.
	return new(contested(v, record.Ref, evidence+other))
}

// autoscalerOf has a clause on the autoscaler that has the workload's name, or else on any of its namespace that is as busy.
// alone is true if the autoscalers there account for the scalings in both directions, as they do when the load comes and goes.
func autoscalerOf(v *access.View, w *workload.Workload, scalings int32) (clause string, alone bool) {
	events, _ := rescales(v) // Without them no autoscaler is named.
	counts := map[string]int32{}
	for _, e := range events {
		if e.About.Namespace == w.Namespace {
			counts[e.About.Name] += e.Count
		}
	}
	if own := counts[w.Name]; own > 0 {
		counts = map[string]int32{w.Name: own}
	}
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		alone = alone || counts[name]*4 > scalings*3
		if counts[name] >= manyRounds {
			clause += fmt.Sprintf("; HorizontalPodAutoscaler %s has rescaled %d times", name, counts[name])
		}
	}
	return clause, alone
}
