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

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/changes"
	"github.com/relapse-harness/relapse/pipeline/internal/custom"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
	"github.com/relapse-harness/relapse/pipeline/internal/workload"
)

// ofWorkload are the symptoms that say less than the rules about a workload that runs away.
var ofWorkload = []format.Cause{rule.WorkloadUnavailable, rule.RolloutStuck, rule.PodsDisplaced}

func init() {
	rule.Register(rule.Rule{
		Cause:   "objects-multiplying",
		System:  rule.Objects,
		Symptom: true,
		Weak:    true,
		Subject: "their owner, as NAMESPACE/NAME, or else what their names share",
		Evidence: "Objects with one owner or one stem of a name are many, and still coming. Examples are a Deployment's ReplicaSets, " +
			"a CronJob's unfinished runs, and pods that fail and are replaced",
		Reads:   workload.Reads(custom.Reads("replicasets.apps", "configmaps")...),
		Refines: ofWorkload,
		Detect:  detectMultiplying,
	})
}

// How many objects of one family are more than any ordinary use makes.
const (
	manyCollisions     = 5
	manyRuns           = 20
	manyFailedPods     = 20
	manyOwned          = 100
	manyInANamespace   = 200
	manyAcrossACluster = 2000
)

// family is the objects of one kind that have one owner, or else one stem of a name.
type family struct {
	kind  string
	owner plan.Object
}

func detectMultiplying(ctx context.Context, v *access.View) (found []plan.Diagnosis, _ error) {
	index, err := workload.All(v)
	if err != nil {
		return nil, err
	}
	found, err = rule.Each(rule.Where(index.Workloads, colliding), func(w *workload.Workload) (*plan.Diagnosis, error) {
		return diagnoseCollisions(ctx, v, w)
	})
	for _, w := range index.Workloads {
		if d := diagnosePods(v, w); d != nil {
			found = append(found, *d)
		}
	}
	unread := noteLargeKinds(v)
	families := familiesOf(v)
	for _, f := range slices.SortedFunc(maps.Keys(families), func(a, b family) int {
		return cmp.Or(cmp.Compare(a.owner.String(), b.owner.String()), cmp.Compare(a.kind, b.kind))
	}) {
		told := slices.ContainsFunc(found, func(d plan.Diagnosis) bool { return d.Chain[0] == f.owner })
		if len(families[f]) >= f.many() && !told {
			if d := multiplying(v, f, families[f], ""); d != nil {
				found = append(found, *d)
			}
		}
	}
	return found, errors.Join(err, unread)
}

// noteLargeKinds fills the ledger. Listing every kind would take too long, so the API server's counts say which are worth it.
func noteLargeKinds(v *access.View) error {
	_, _ = custom.Unwell(v)                  // resource-not-ready reports the error.
	metrics, _ := access.APIServerMetrics(v) // The rules about the control plane report the error.
	kinds := []schema.GroupKind{{Kind: "ConfigMap"}}
	// These are read by other rules, or follow the pods and the nodes.
	follow := []string{"pods", "jobs", "deployments", "events", "leases", "endpoints", "endpointslices", "nodes", "configmaps"}
	for resource, count := range metrics.Stored() {
		if count < manyAcrossACluster || slices.Contains(follow, resource.Resource) {
			continue
		}
		if kind, err := v.Kube.RESTMapper().KindFor(resource.WithVersion("")); err == nil && v.Kube.Scheme().Recognizes(kind) {
			kinds = append(kinds, kind.GroupKind())
		}
	}
	_, err := rule.Gather(kinds, func(kind schema.GroupKind) ([]struct{}, error) {
		if err := access.UnlessCaptured(v.NoteAll(kind, "")); err != nil {
			return nil, plan.Unseen("whether objects multiply: " + err.Error())
		}
		return nil, nil
	})
	return err
}

// serial is the end of a name that tells the members of a family apart.
var serial = regexp.MustCompile(`([-.][a-z]*[0-9][a-z0-9]*)+$`)

// familiesOf has the times at which each family's members were created.
func familiesOf(v *access.View) map[family][]time.Time {
	jobs, _ := access.JobList(v) // The index has read them.
	finished := map[plan.Object]bool{}
	for _, job := range jobs {
		finished[workload.ObjectOf("Job", job)] = workload.JobEnd(job) != nil
	}
	families := map[family][]time.Time{}
	for _, r := range v.Records(func(r access.Record) bool { return r.Kind != "Node" }) {
		f := family{r.Kind, r.Owner}
		switch {
		// A CronJob keeps as many finished runs as it is told to, and a set has as many members as it is told to.
		case r.Owner.Kind == "CronJob" && finished[r.Object()], strings.HasSuffix(r.Owner.Kind, "Set"):
			continue
		case r.Owner.Name == "":
			f.owner = plan.Object{Namespace: r.Namespace, Name: cmp.Or(r.GenerateName, serial.ReplaceAllString(r.Name, "-"))}
		}
		families[f] = append(families[f], r.Created)
	}
	return families
}

func (f family) many() int {
	switch {
	case f.owner.Kind == "CronJob":
		return manyRuns
	case f.owner.Kind != "":
		return manyOwned
	case f.owner.Namespace != "":
		return manyInANamespace
	}
	return manyAcrossACluster
}

// multiplying is nil once the objects have stopped coming.
func multiplying(v *access.View, f family, created []time.Time, more string) *plan.Diagnosis {
	slices.SortFunc(created, time.Time.Compare)
	first, last := created[0], created[len(created)-1]
	latest := created[max(len(created)-10, 0):]
	if v.Since(last) > access.Patience(latest[0], last, len(latest)) {
		return nil
	}
	return new(f.describe(v, len(created), first, last, more))
}

func (f family) describe(v *access.View, count int, first, last time.Time, more string) plan.Diagnosis {
	whose, subject := "belong to "+f.owner.String(), f.owner
	if f.owner.Kind == "" {
		whose, subject.Kind = "have names that begin with "+f.owner.Name, f.kind
	}
	evidence := fmt.Sprintf("%d objects of kind %s %s. The first was created %s ago, and the last %s ago%s", count, f.kind, whose,
		rule.Age(v.Since(first)), rule.Age(v.Since(last)), more)
	args := []string{"get", strings.ToLower(f.kind), "--sort-by=.metadata.creationTimestamp"}
	if f.owner.Namespace != "" {
		args = append(args, "-n", f.owner.Namespace)
	}
	d := plan.Escalate(subject.Subject(), evidence, "stop what makes them before you delete any", v.Kubectl(args...))
	return d.Affecting("the whole cluster, once they fill etcd").Through(subject).Since(first)
}

func diagnosePods(v *access.View, w *workload.Workload) *plan.Diagnosis {
	var created []time.Time
	var example *corev1.Pod
	for _, pod := range w.Pods {
		if pod.Status.Phase == corev1.PodFailed {
			created, example = append(created, pod.CreationTimestamp.Time), pod
		}
	}
	// A Job stops by itself, at its backoffLimit.
	if len(created) < manyFailedPods || w.Kind == "Job" {
		return nil
	}
	more := fmt.Sprintf(". Each has failed, such as %s: %s %s", example.Name, example.Status.Reason, example.Status.Message)
	d := multiplying(v, family{"Pod", w.Object}, created, strings.TrimRight(more, ": "))
	if d == nil {
		return nil
	}
	return new(d.Blaming(plan.Object{Kind: "Node", Name: example.Spec.NodeName}))
}

// colliding is true for a Deployment whose controller keeps finding that the ReplicaSet which it has made is not the one it asked for.
func colliding(w *workload.Workload) bool {
	return w.Deployment != nil && ptr.Deref(w.Deployment.Status.CollisionCount, 0) >= manyCollisions
}

// diagnoseCollisions does not go by the ReplicaSets' ages, since the controller backs off. It goes on until one has its template.
func diagnoseCollisions(ctx context.Context, v *access.View, w *workload.Workload) (*plan.Diagnosis, error) {
	sets, err := access.ReplicaSetsOf(ctx, v.Kube, w.Deployment)
	if len(sets) < manyCollisions {
		return nil, err
	}
	if slices.ContainsFunc(sets, func(set appsv1.ReplicaSet) bool { return len(changes.Diff(*w.Template, set.Spec.Template)) == 0 }) {
		return nil, err
	}
	slices.SortFunc(sets, func(a, b appsv1.ReplicaSet) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	newest := sets[len(sets)-1]
	more := fmt.Sprintf(". Its collisionCount is %d, and none has its template: the newest differs in %s, as when admission changes it",
		*w.Deployment.Status.CollisionCount, text.Some(changes.Diff(*w.Template, newest.Spec.Template)))
	d := family{"ReplicaSet", w.Object}.describe(v, len(sets), sets[0].CreationTimestamp.Time, newest.CreationTimestamp.Time, more)
	began := sets[max(len(sets)-int(*w.Deployment.Status.CollisionCount), 0)].CreationTimestamp.Time
	return new(d.Through(workload.ObjectOf("ReplicaSet", &newest)).Since(began)), err
}
