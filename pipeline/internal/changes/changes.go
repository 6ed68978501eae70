// Package changes finds the writes that came before a finding, in managedFields, revisions and events. They are suspects and not
// causes: a cluster keeps only each manager's last write, and no trace of a field or an object that was removed.
package changes

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
)

const (
	// window is how long before the trouble a write is suspect, unless the evidence names its object.
	window = 24 * time.Hour
	// slack allows for times that count whole seconds, and come from two clocks.
	slack = 2 * time.Second
	// mostChanges is how many a finding has.
	mostChanges = 8
	// mostStudied is how many findings have requests made for them alone. The others have what the shared lists show.
	mostStudied = 12
)

// Add gives its suspects to each diagnosis that wants them. What cannot be read is left out.
func Add(ctx context.Context, v *access.View, diagnoses []*plan.Diagnosis) {
	if len(diagnoses) == 0 || v.Reachable() != nil {
		return
	}
	s := surroundingsOf(v)
	studied := diagnoses[:min(len(diagnoses), mostStudied)]
	_, _ = rule.Gather(diagnoses, func(d *plan.Diagnosis) ([]struct{}, error) {
		d.Began = cmp.Or(d.Began, s.firstWarning(d.Chain))
		d.Changes = s.suspects(ctx, *d, slices.Contains(studied, d))
		return nil, nil
	})
}

// suspect is a change, and how much its object and its kind of write count for.
type suspect struct {
	plan.Change
	weight float64
}

func (s *surroundings) suspects(ctx context.Context, d plan.Diagnosis, study bool) (ranked []plan.Change) {
	began := cmp.Or(d.Began, s.Now())
	leads := s.leads(d, study)
	// A close object may need requests of its own, and those are made side by side.
	isClose := func(l lead) bool { return study && l.weight >= applies && l.Kind != "Node" }
	_, _ = rule.Gather(rule.Where(leads, isClose), func(l lead) ([]plan.Change, error) { return s.history(ctx, l.Object, true), nil })
	var all []suspect
	for _, l := range leads {
		for _, change := range s.history(ctx, l.Object, isClose(l)) {
			// A write of unknown age counts only for a close object, and an old one only for an object that the evidence names.
			untimed := change.Time.IsZero()
			if untimed && l.weight < involved || !untimed && began.Sub(change.Time) > window && l.weight < named {
				continue
			}
			change.Relation = l.relation
			if !d.Began.IsZero() && !change.Time.IsZero() {
				change.SecondsBefore = new(int64(d.Began.Sub(change.Time).Seconds()))
			}
			all = append(all, suspect{change, l.weight * weightOf(change)})
		}
	}
	slices.SortStableFunc(all, func(a, b suspect) int { return cmp.Compare(a.distance(began), b.distance(began)) })
	for _, each := range all[:min(len(all), mostChanges)] {
		ranked = append(ranked, each.Change)
	}
	return ranked
}

// weightOf counts an edit or a new policy for more than another creation.
// It counts least what Kubernetes' own components write in answer to something else.
func weightOf(change plan.Change) float64 {
	components := []string{"kube-controller-manager", "kubelet", "kube-apiserver", "kube-scheduler"}
	switch {
	case change.Note == "" && slices.Contains(components, change.Manager):
		return 0.1
	case change.Verb == created && !isPolicy(change.Object.Kind):
		return 1
	}
	return 3
}

// distance is small for a likely suspect. A write that came after the trouble began can only have kept it going.
func (s suspect) distance(began time.Time) float64 {
	// Within this time, the order of writes says less than what they were to.
	const together = time.Minute
	gap := began.Sub(s.Time)
	switch {
	case s.Time.IsZero():
		gap = time.Hour
	case gap < -slack:
		gap = window - gap
	}
	return (max(gap, 0) + together).Seconds() / s.weight
}

// Latest lists the last edits among the objects that a look has read, for a platform whose trouble shows nowhere in the cluster.
func Latest(ctx context.Context, v *access.View) (latest []plan.Change) {
	const recently, most = 30 * time.Minute, 5
	records := v.Records(func(r access.Record) bool {
		rescaled := r.Kind == "Deployment" && r.Generation > 1 && slices.ContainsFunc(r.Writes, isUntimed)
		return rescaled || v.Since(r.LastWrite()) < recently && (r.LastWrite().Sub(r.Created) > 0 || r.Generation > 1 || isPolicy(r.Kind))
	})
	if len(records) == 0 {
		return nil
	}
	slices.SortStableFunc(records, func(a, b access.Record) int { return b.LastWrite().Compare(a.LastWrite()) })
	s := readSurroundings(v)
	for i, r := range records {
		for _, change := range s.history(ctx, r.Object(), i < most) {
			if v.Since(change.Time) < recently && weightOf(change) > 1 {
				latest = append(latest, change)
			}
		}
	}
	slices.SortStableFunc(latest, func(a, b plan.Change) int { return b.Time.Compare(a.Time) })
	return latest[:min(len(latest), most)]
}

func isPolicy(kind string) bool {
	return strings.HasSuffix(kind, "Policy") || strings.HasSuffix(kind, "WebhookConfiguration")
}
