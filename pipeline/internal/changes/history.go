package changes

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/action"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/workload"
)

// The verbs of a change.
const (
	created = "created"
	changed = "changed"
	deleted = "deleted"
	started = "started"
)

// history lists what is known of the writes to one object. study allows requests for that object alone.
// Many findings may share an object, such as a node, so each history is made once.
func (s *surroundings) history(ctx context.Context, o plan.Object, study bool) []plan.Change {
	type key struct {
		plan.Object
		study bool
	}
	once, _ := s.histories.LoadOrStore(key{o, study}, sync.OnceValue(func() []plan.Change { return s.readHistory(ctx, o, study) }))
	return once.(func() []plan.Change)()
}

func (s *surroundings) readHistory(ctx context.Context, o plan.Object, study bool) (all []plan.Change) {
	if o == apiServer {
		return s.starts()
	}
	r, known := s.Record(o)
	if !known && study {
		r, known = s.read(ctx, o)
	}
	if !known {
		return nil
	}
	creation := plan.Change{Object: o, Verb: created, Time: r.Created}
	for _, write := range r.Writes {
		fields := fieldsOf(write)
		change := plan.Change{Object: o, Verb: changed, Manager: write.Manager, Fields: summarize(slices.Clone(fields))}
		if write.Time != nil {
			change.Time = write.Time.Time
		}
		switch {
		case len(fields) == 0:
		// The first of the writes that are as old as the object made it. If its manager has written since, it is among the others.
		case creation.Manager == "" && write.Subresource == "" && !change.Time.After(r.Created) && isWhole(write, r):
			creation.Manager = write.Manager
		case slices.Equal(fields, []string{"spec.replicas"}):
			all = append(all, s.scaled(change))
		default:
			all = append(all, change)
		}
	}
	if w := s.index.Find(o); w != nil && study && r.Generation > 1 {
		all = s.withRevision(ctx, w, all)
	}
	if !r.Deleted.IsZero() {
		all = append(all, plan.Change{Object: o, Verb: deleted, Time: r.Deleted})
	}
	return append(all, creation)
}

var apiServer = plan.Object{Kind: "Process", Name: "kube-apiserver"}

// starts stands for the changes to the API server's keys and flags, which take effect when it starts and leave no other trace.
func (s *surroundings) starts() (all []plan.Change) {
	metrics, _ := access.APIServerMetrics(s.View) // What cannot be read is left out.
	for _, seconds := range slices.Sorted(maps.Keys(metrics)) {
		all = append(all, plan.Change{Object: apiServer, Verb: started, Time: time.Unix(int64(seconds), 0)})
	}
	return all
}

// isWhole reports whether no other manager of an object's first second holds more of it.
func isWhole(write metav1.ManagedFieldsEntry, r access.Record) bool {
	return !slices.ContainsFunc(r.Writes, func(other metav1.ManagedFieldsEntry) bool {
		return !isUntimed(other) && !other.Time.After(r.Created) && len(fieldsOf(other)) > len(fieldsOf(write))
	})
}

func isUntimed(write metav1.ManagedFieldsEntry) bool { return write.Time == nil }

// read is for the two kinds that are too many to list. Of a Secret it asks only for the metadata, and only if the caller has the right.
func (s *surroundings) read(ctx context.Context, o plan.Object) (_ access.Record, known bool) {
	allowed := o.Kind == "ConfigMap" || o.Kind == "Secret" && s.MayList(corev1.Resource("secrets"))
	if !allowed {
		return access.Record{}, false
	}
	ref := access.Ref{APIVersion: "v1", Kind: o.Kind, Namespace: o.Namespace, Name: o.Name}
	object, err := ref.Reread(ctx, s.Kube)
	if err != nil {
		return access.Record{}, false
	}
	return access.RecordOf(ref.GroupVersionKind(), object), true
}

// scaled takes the time from the controller's event, since a write through the scale subresource has none.
func (s *surroundings) scaled(change plan.Change) plan.Change {
	if w := s.index.Find(change.Object); w != nil {
		change.Fields = []string{fmt.Sprintf("spec.replicas (set to %d)", w.Wanted)}
	}
	if !change.Time.IsZero() {
		return change
	}
	events, _ := access.Scalings(s.View) // Without them the time stays unknown.
	if i := slices.IndexFunc(events, func(e access.Event) bool { return e.About == change.Object }); i >= 0 {
		change.Time, change.Note = events[i].Last, "the time is that of the event "+events[i].Message
	}
	return change
}

// revision is one template that a workload has had.
type revision struct {
	number   int64
	template corev1.PodTemplateSpec
	made     time.Time
	// earlier has the numbers that it had before, if the workload has returned to it.
	earlier string
}

// withRevision replaces what managedFields say of the latest write to a template with the exact difference from the revision before.
func (s *surroundings) withRevision(ctx context.Context, w *workload.Workload, all []plan.Change) []plan.Change {
	revisions := s.revisionsOf(ctx, w)
	if len(revisions) < 2 {
		return all
	}
	slices.SortFunc(revisions, func(a, b revision) int { return cmp.Compare(b.number, a.number) })
	now, before := revisions[0], revisions[1]
	// Admission may have changed the newest revision, which then says nothing of what was written.
	if len(Diff(now.template, *w.Template)) > 0 {
		return all
	}
	change := plan.Change{Object: w.Object, Verb: changed, Time: now.made, Note: fmt.Sprint("revision ", now.number)}
	change.Fields = firstFields(Diff(before.template, now.template))
	if now.earlier != "" {
		change.Note += ", which goes back to revision " + now.earlier
		change.Time = time.Time{}
	}
	// The write that made the revision is the template's last, or is at the revision's time.
	writer := -1
	for i, write := range all {
		ofTemplate := slices.ContainsFunc(write.Fields, func(field string) bool { return strings.HasPrefix(field, "spec.template") })
		fits := now.earlier != "" || write.Time.Sub(now.made).Abs() <= slack
		if ofTemplate && fits && (writer < 0 || !write.Time.Before(all[writer].Time)) {
			writer = i
		}
	}
	if writer >= 0 {
		change.Manager, change.Time = all[writer].Manager, all[writer].Time
		all = slices.Delete(all, writer, writer+1)
	}
	return append(all, change)
}

func (s *surroundings) revisionsOf(ctx context.Context, w *workload.Workload) (all []revision) {
	if w.Deployment != nil {
		sets, _ := access.ReplicaSetsOf(ctx, s.Kube, w.Deployment) // Without them the managedFields stand.
		for _, set := range sets {
			earlier := set.Annotations["deployment.kubernetes.io/revision-history"]
			all = append(all, revision{int64(action.Revision(set)), set.Spec.Template, set.CreationTimestamp.Time, earlier})
		}
		return all
	}
	if w.Template == nil || w.Kind == "Job" || !s.MayList(appsv1.Resource("controllerrevisions")) {
		return nil
	}
	_ = access.Each(ctx, s.Kube, &appsv1.ControllerRevisionList{}, func(stored *appsv1.ControllerRevision) {
		var patch appsv1.DaemonSet
		owner := metav1.GetControllerOfNoCopy(stored)
		if owner != nil && owner.Kind == w.Kind && owner.Name == w.Name && json.Unmarshal(stored.Data.Raw, &patch) == nil {
			all = append(all, revision{number: stored.Revision, template: patch.Spec.Template, made: stored.CreationTimestamp.Time})
		}
	}, client.InNamespace(w.Namespace))
	return all
}
