// Package workload groups a cluster's pods under what runs them, and says why a pod is not running.
package workload

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/utils/ptr"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/action"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
)

// Reads is what a rule reads by calling All, and then some more.
func Reads(more ...string) []string {
	return append([]string{"pods", "pods/log", "events", "nodes", "deployments.apps", "statefulsets.apps", "daemonsets.apps",
		"jobs.batch"}, more...)
}

// Workload is a Deployment, a StatefulSet, a DaemonSet, another owner of pods such as a Job, or a pod that has no owner.
type Workload struct {
	plan.Object
	// Template is nil for a workload that is known only through its pods, and Wanted is then the number of pods that have not ended.
	Template *corev1.PodTemplateSpec
	Wanted   int32
	Pods     []*corev1.Pod
	// Refusal is the error with which its controller fails to create a pod.
	Refusal string
	// Trouble is that of the first pod that has some. It is nil if each pod is fine, or is still within its time to start.
	Trouble *Trouble
	// Displaced has the pods that it has lost to preemption or to a kubelet, the latest first.
	Displaced []Displacement

	// One of these is set for the first two kinds.
	Deployment  *appsv1.Deployment
	StatefulSet *appsv1.StatefulSet
}

// Index is every workload of a cluster.
type Index struct {
	Workloads []*Workload
	// Lacks has an error for each kind that a capture does not have.
	Lacks error

	view        *access.View
	byObject    map[plan.Object]*Workload
	byNamespace map[string][]*Workload
	nodes       map[string]*corev1.Node
	// warnings has the latest first.
	warnings map[plan.Object][]access.Event
	// canGrow is true in a cloud, where a pod that fits nowhere may be waiting for a new node.
	canGrow bool
}

var (
	statefulSets = access.Every[*appsv1.StatefulSet](&appsv1.StatefulSetList{}, nil)
	daemonSets   = access.Every[*appsv1.DaemonSet](&appsv1.DaemonSetList{}, nil)
)

// All reads the index, at most once in each look.
var All = access.FromCluster(func(_ context.Context, v *access.View) (*Index, error) {
	index := &Index{view: v, byObject: map[plan.Object]*Workload{}, byNamespace: map[string][]*Workload{}}
	var (
		pods        []*corev1.Pod
		nodes       []*corev1.Node
		deployments []*appsv1.Deployment
		warnings    []access.Event
		stateful    []*appsv1.StatefulSet
		daemons     []*appsv1.DaemonSet
		batch       []*batchv1.Job
		preempted   []access.Event
		errs        [8]error
		reads       sync.WaitGroup
	)
	reads.Go(func() { pods, errs[0] = access.Pods(v) })
	reads.Go(func() { nodes, errs[1] = access.Nodes(v) })
	reads.Go(func() { deployments, errs[2] = access.Deployments(v) })
	reads.Go(func() { stateful, errs[3] = statefulSets(v) })
	reads.Go(func() { daemons, errs[4] = daemonSets(v) })
	reads.Go(func() { warnings, errs[5] = access.Warnings(v) })
	reads.Go(func() { batch, errs[6] = access.JobList(v) })
	reads.Go(func() { preempted, errs[7] = preemptions(v) })
	reads.Wait()
	// Pods show most trouble by themselves, so a capture may lack the rest.
	for i := 1; i < len(errs); i++ {
		if access.UnlessCaptured(errs[i]) == nil {
			index.Lacks, errs[i] = errors.Join(index.Lacks, errs[i]), nil
		}
	}
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	index.nodes, index.warnings = map[string]*corev1.Node{}, map[plan.Object][]access.Event{}
	for _, w := range warnings {
		index.warnings[w.About] = append(index.warnings[w.About], w)
	}
	for _, node := range nodes {
		index.nodes[node.Name] = node
	}
	index.canGrow = slices.ContainsFunc(nodes, inCloud)
	for _, d := range deployments {
		index.addController("Deployment", d, &d.Spec.Template, ptr.Deref(d.Spec.Replicas, 1)).Deployment = d
	}
	for _, s := range stateful {
		index.addController("StatefulSet", s, &s.Spec.Template, ptr.Deref(s.Spec.Replicas, 1)).StatefulSet = s
	}
	for _, d := range daemons {
		index.addController("DaemonSet", d, &d.Spec.Template, d.Status.DesiredNumberScheduled)
	}
	index.addPods(pods)
	for _, job := range batch {
		// A Job that has pods is in the index through them. One that has never had any may have been refused.
		untouched := len(job.Status.Conditions) == 0 && job.Status.Succeeded+job.Status.Failed == 0
		if untouched && index.Find(ObjectOf("Job", job)) == nil {
			index.addController("Job", job, &job.Spec.Template, 1)
		}
	}
	index.addDisplacements(pods, slices.Concat(preempted, warnings))
	for _, w := range index.Workloads {
		w.Refusal, w.Trouble = index.refusal(w), index.firstTrouble(w)
	}
	return index, nil
})

// List is the workloads of All.
func List(v *access.View) ([]*Workload, error) {
	index, err := All(v)
	if err != nil {
		return nil, err
	}
	return index.Workloads, nil
}

func inCloud(node *corev1.Node) bool {
	provider, _, _ := strings.Cut(node.Spec.ProviderID, ":")
	return provider == "aws" || provider == "gce" || provider == "azure"
}

func (x *Index) add(w *Workload) *Workload {
	x.Workloads = append(x.Workloads, w)
	x.byObject[w.Object] = w
	x.byNamespace[w.Namespace] = append(x.byNamespace[w.Namespace], w)
	return w
}

func (x *Index) addController(kind string, object metav1.Object, template *corev1.PodTemplateSpec, wanted int32) *Workload {
	if object.GetDeletionTimestamp() != nil {
		wanted = 0
	}
	return x.add(&Workload{Object: ObjectOf(kind, object), Template: template, Wanted: wanted})
}

func (x *Index) addPods(pods []*corev1.Pod) {
	for _, pod := range pods {
		w := x.Of(pod)
		if w == nil {
			w = x.add(&Workload{Object: ownerOf(pod)})
		}
		w.Pods = append(w.Pods, pod)
		if w.Template == nil && Live(pod) {
			w.Wanted++
		}
	}
}

// ownerOf gets a Deployment's name from the name of its ReplicaSet, which spares a list of every ReplicaSet.
func ownerOf(pod *corev1.Pod) plan.Object {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil || owner.Kind == "Node" {
		return ObjectOf("Pod", pod)
	}
	deployment, hashed := strings.CutSuffix(owner.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey])
	if owner.Kind == "ReplicaSet" && hashed {
		return plan.Object{Kind: "Deployment", Namespace: pod.Namespace, Name: deployment}
	}
	return plan.Object{Kind: owner.Kind, Namespace: pod.Namespace, Name: owner.Name}
}

// refusal takes a Deployment's own condition. Other controllers record only an event, which counts while pods are missing.
func (x *Index) refusal(w *Workload) string {
	if w.Deployment != nil {
		c := action.Condition(w.Deployment, appsv1.DeploymentReplicaFailure)
		if c.Status == corev1.ConditionTrue && c.Reason != "FailedDelete" && w.Wanted > 0 {
			return c.Message
		}
		if c := action.Condition(w.Deployment, appsv1.DeploymentProgressing); c.Reason == "ReplicaSetCreateError" && w.Wanted > 0 {
			return c.Message
		}
		return ""
	}
	if len(rule.Where(w.Pods, Live)) >= int(w.Wanted) {
		return ""
	}
	// A controller tries again within this time, and a pod that came later shows that the refusal is over.
	const longestBackoff = 20 * time.Minute
	failure, _ := x.LastWarning(w.Object, "FailedCreate")
	later := func(pod *corev1.Pod) bool { return pod.CreationTimestamp.After(failure.Last) }
	if x.view.Since(failure.Last) > longestBackoff || slices.ContainsFunc(w.Pods, later) {
		return ""
	}
	return failure.Message
}

// LastWarning is an object's latest Warning event that has one of the reasons.
func (x *Index) LastWarning(object plan.Object, reasons ...string) (access.Event, bool) {
	for _, warning := range x.warnings[object] {
		if slices.Contains(reasons, warning.Reason) {
			return warning, true
		}
	}
	return access.Event{}, false
}

// WarningsOf lists a pod's Warning events, the latest first. It leaves out those of an earlier pod that had its name.
func (x *Index) WarningsOf(pod *corev1.Pod) []access.Event {
	return rule.Where(x.warnings[ObjectOf("Pod", pod)], func(w access.Event) bool { return w.UID == "" || w.UID == pod.UID })
}

// Of is the workload that a pod belongs to.
func (x *Index) Of(pod *corev1.Pod) *Workload { return x.byObject[ownerOf(pod)] }

// Find is nil if the object is not a workload that exists or has pods.
func (x *Index) Find(object plan.Object) *Workload { return x.byObject[object] }

// In lists the workloads of a namespace.
func (x *Index) In(namespace string) []*Workload { return x.byNamespace[namespace] }

// Behind lists the workloads whose pods a Service selects, or would select if they had any.
func (x *Index) Behind(service *corev1.Service) []*Workload {
	if service == nil {
		return nil
	}
	return rule.Where(x.In(service.Namespace), func(w *Workload) bool {
		if w.Template != nil && access.Selects(service, w.Template.Labels) {
			return true
		}
		return slices.ContainsFunc(w.Pods, func(pod *corev1.Pod) bool { return Live(pod) && access.Selects(service, pod.Labels) })
	})
}

// Spec is the specification of the workload's pods.
func (w *Workload) Spec() *corev1.PodSpec {
	if w.Template != nil {
		return &w.Template.Spec
	}
	return &w.Pods[0].Spec
}

// Labels are the labels of the workload's pods.
func (w *Workload) Labels() map[string]string {
	if w.Template != nil {
		return w.Template.Labels
	}
	return w.Pods[0].Labels
}

// Ref is the workload as kubectl names it, such as deployment/web.
func (w *Workload) Ref() string { return strings.ToLower(w.Kind) + "/" + w.Name }

// Tenant is false for a part of the platform: a workload in one of its namespaces, or with one of its priority classes.
func (w *Workload) Tenant() bool {
	return TenantNamespace(w.Namespace) && !strings.HasPrefix(w.Spec().PriorityClassName, "system-")
}

// TenantNamespace is false for the namespaces that Kubernetes, its distributions and the common add-ons use.
func TenantNamespace(name string) bool {
	for _, prefix := range []string{"kube-", "openshift-", "vmware-system-", "gke-"} {
		if strings.HasPrefix(name, prefix) {
			return false
		}
	}
	addOns := []string{"cert-manager", "ingress-nginx", "tigera-operator", "calico-apiserver", "cilium", "karpenter", "kyverno",
		"rook-ceph", "openshift"}
	return !strings.HasSuffix(name, "-system") && !slices.Contains(addOns, name)
}

// ObjectOf names an object in a chain.
func ObjectOf(kind string, object metav1.Object) plan.Object {
	return plan.Object{Kind: kind, Namespace: object.GetNamespace(), Name: object.GetName()}
}

// Live is true for a pod that is meant to be running.
func Live(pod *corev1.Pod) bool { return pod.DeletionTimestamp == nil && !podutil.IsPodTerminal(pod) }

// Ready is true for a live pod that is ready.
func Ready(pod *corev1.Pod) bool {
	return Live(pod) && podutil.IsPodReady(pod)
}

// Condition is empty if the pod does not have it.
func Condition(pod *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	_, condition := podutil.GetPodCondition(&pod.Status, kind)
	return ptr.Deref(condition, corev1.PodCondition{})
}

// Mounts reports whether a pod uses a claim of its own namespace.
func Mounts(pod *corev1.Pod, claim string) bool {
	return slices.ContainsFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool {
		return volume.PersistentVolumeClaim != nil && volume.PersistentVolumeClaim.ClaimName == claim
	})
}

// JobEnd is the condition Complete or Failed, and nil for a Job that has not ended.
func JobEnd(job *batchv1.Job) *batchv1.JobCondition {
	for i, c := range job.Status.Conditions {
		if c.Status == corev1.ConditionTrue && (c.Type == batchv1.JobComplete || c.Type == batchv1.JobFailed) {
			return &job.Status.Conditions[i]
		}
	}
	return nil
}
