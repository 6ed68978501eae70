package action

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/yaml"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
)

// pod belongs to a controller of that kind, unless the kind is empty. It was created in 2024.
func pod(name, kind string, ready bool, metadata string) string {
	if kind != "" {
		metadata += ", ownerReferences: [{apiVersion: apps/v1, kind: " + kind + ", name: old, uid: owner, controller: true}]"
	}
	status := map[bool]string{true: "True", false: "False"}[ready]
	return yamlObject("v1", "Pod", fmt.Sprintf("namespace: team, name: %s, uid: %[1]s, creationTimestamp: '2024-01-01T00:00:00Z'%s", name, metadata),
		fmt.Sprintf("spec: {containers: [{name: app}]}, status: {conditions: [{type: Ready, status: %q}]}", status))
}

// wanting is the controller of the pods.
func wanting(kind string, replicas int) string {
	return yamlObject("apps/v1", kind, "namespace: team, name: old", fmt.Sprintf("spec: {replicas: %d}", replicas))
}

func (p *platform) pods() (names []string) {
	var list corev1.PodList
	p.Expect(p.kube.List(p.t.Context(), &list)).To(Succeed())
	for _, pod := range list.Items {
		names = append(names, pod.Name)
	}
	return names
}

func TestEviction(t *testing.T) {
	const set = "ReplicaSet"
	refs := func(names ...string) (all []access.Ref) {
		for _, name := range names {
			all = append(all, access.Ref{Namespace: "team", Name: name, UID: types.UID(name)})
		}
		return all
	}
	budget := interceptor.Funcs{SubResourceCreate: func(
		context.Context, client.Client, string, client.Object, client.Object, ...client.SubResourceCreateOption,
	) error {
		refusal := apierrors.NewTooManyRequests("Cannot evict pod as it would violate the pod's disruption budget.", 0)
		refusal.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: policyv1.DisruptionBudgetCause}}
		return refusal
	}}
	a, b := pod("a", set, true, ""), pod("b", set, true, "")
	own := EvictPods{Pods: refs("a", "b")}
	for name, c := range map[string]struct {
		action    EvictPods
		intercept interceptor.Funcs
		objects   []string
		outcome   string
		left      []string
	}{
		"the broken component's only pod": {action: own, objects: []string{a, replicaSet(1)}, outcome: acted},
		"one ready pod at a time":         {action: own, objects: []string{a, b, wanting(set, 2)}, outcome: notYet, left: []string{"b"}},
		"a budget holds pods that crash":  {own, budget, []string{pod("a", set, false, ""), pod("b", set, false, "")}, acted, nil},
		"a budget forbids it":             {own, budget, []string{a}, notYet, []string{"a"}},
		"a successor of that name":        {action: own, objects: []string{strings.Replace(a, "uid: a", "uid: z", 1)}, outcome: needless, left: []string{"a"}},
		"a pod that has recovered":        {action: EvictPods{Pods: refs("a"), Unready: true}, objects: []string{a}, outcome: needless, left: []string{"a"}},
		"a pod with no controller":        {action: own, objects: []string{pod("a", "", true, "")}, outcome: needsPerson, left: []string{"a"}},
		"a Job's pod":                     {action: own, objects: []string{pod("a", "Job", true, "")}, outcome: needsPerson, left: []string{"a"}},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPlatform(t, c.intercept, c.objects...)
			p.Expect(p.take(c.action)).To(Equal(c.outcome))
			p.Expect(p.pods()).To(Equal(c.left))
		})
	}
}

// asks is the metadata of a pod that wants a sidecar.
const asks = ", annotations: {inject: 'true'}"

// admit is a webhook that adds a container to a pod that asks for it, and denies one that is marked bad.
var admit = interceptor.Funcs{Create: func(_ context.Context, _ client.WithWatch, obj client.Object, _ ...client.CreateOption) error {
	if obj.GetAnnotations()["bad"] != "" {
		return apierrors.NewBadRequest("admission webhook denied the request")
	}
	if pod := obj.(*corev1.Pod); pod.Annotations["inject"] != "" {
		pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{Name: "sidecar"})
	}
	return nil
}}

func TestOtherPeoplesWorkloadsKeepAReadyPod(t *testing.T) {
	const set = "ReplicaSet"
	withWebhook := func(t *testing.T, objects ...string) *platform {
		namespace := yamlObject("v1", "Namespace", "name: team", "")
		webhook := policy(`rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]`)
		return newPlatform(t, admit, append(objects, namespace, webhook)...)
	}
	replace := ReplacePods{Hooks: []string{"hook.example.com"}}
	voter := func(name string) string { return pod(name, "StatefulSet", true, asks) }
	a, b := pod("a", set, true, asks), pod("b", set, true, asks)
	for name, c := range map[string]struct {
		objects       []string
		outcome, left string
	}{
		"one pod is kept":       {[]string{a, b, wanting(set, 2)}, notYet, "b"},
		"a quorum is kept":      {[]string{voter("a"), voter("b"), voter("c"), wanting("StatefulSet", 3)}, notYet, "b c"},
		"and that one is ready": {[]string{a, pod("b", set, false, asks)}, notYet, "a"},
		"a workload's only pod": {[]string{pod("a", "StatefulSet", true, asks)}, needsPerson, "a"},
	} {
		t.Run(name, func(t *testing.T) {
			p := withWebhook(t, c.objects...)
			p.Expect(p.take(replace)).To(Equal(c.outcome))
			p.Expect(p.pods()).To(ConsistOf(strings.Fields(c.left)))
		})
	}

	surging := strings.Replace(deployment(1, "v1", ""), "spec: {", "spec: {strategy: {rollingUpdate: {maxSurge: 25%, maxUnavailable: 25%}}, ", 1)
	p := withWebhook(t, a, replicaSet(1), surging)
	p.Expect([]string{p.take(replace), p.take(replace)}).To(HaveEach(notYet))
	p.Expect(p.pods()).To(ConsistOf("a"))
	p.Expect(p.yaml(deploymentRef)).To(ContainSubstring(restartedAt))
	p.Expect(p.saved).To(HaveLen(1), "the Deployment is restarted once")
}

func TestOnlyThePodsThatMissedAWebhookAreReplaced(t *testing.T) {
	const set = "ReplicaSet"
	objects := []string{
		yamlObject("v1", "Namespace", "name: team", ""),
		policy(`rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}],
			objectSelector: {matchExpressions: [{key: exempt, operator: DoesNotExist}]},
			matchConditions: [{name: c, expression: "object.metadata.name != 'excepted'"}]`),
		pod("missed", set, true, asks), pod("earlier", set, true, asks), pod("excepted", set, true, asks),
		pod("exempt", set, true, asks+", labels: {exempt: 'true'}"),
		pod("same-domain", set, true, ", annotations: {example.com/owner: us}"),
	}
	replace := ReplacePods{Hooks: []string{"hook.example.com"}, Known: []types.UID{"earlier"}}

	p := newPlatform(t, admit, objects...)
	p.Expect([]string{p.take(replace), p.take(replace)}).To(Equal([]string{acted, needless}))
	p.Expect(p.pods()).To(ConsistOf("earlier", "excepted", "exempt", "same-domain"))

	p = newPlatform(t, admit, append(objects, pod("denied", set, true, ", annotations: {bad: 'true'}"))...)
	p.Expect(p.take(replace)).To(Equal(needsPerson))
	p.Expect(p.pods()).To(And(ContainElement("denied"), Not(ContainElement("missed"))))
}

func TestADryRunIsNotFooledByWhatTheAPIServerDoesItself(t *testing.T) {
	const term = "[{matchLabelKeys: [hash], labelSelector: {}}]"
	server := interceptor.Funcs{Create: func(ctx context.Context, c client.WithWatch, obj client.Object, _ ...client.CreateOption) error {
		spec := obj.(*corev1.Pod).Spec
		if strings.Contains(spec.String(), "MatchLabelKeys:[hash]") {
			return apierrors.NewBadRequest("exists in both matchLabelKeys and labelSelector")
		}
		if !spec.Containers[0].Resources.Requests.Cpu().IsZero() {
			return apierrors.NewForbidden(corev1.Resource("pods"), "p", errors.New("exceeded quota: compute"))
		}
		return admit.Create(ctx, c, obj)
	}}
	for _, spec := range []string{
		"containers: [{name: app}], topologySpreadConstraints: " + term,
		"containers: [{name: app}], affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: " + term + "}}",
		"containers: [{name: app, resources: {requests: {cpu: 1}}}]",
	} {
		for metadata, want := range map[string]bool{asks: true, "": false} {
			p, stored := newPlatform(t, server), &corev1.Pod{}
			p.Expect(yaml.Unmarshal([]byte(yamlObject("v1", "Pod", "name: p"+metadata, "spec: {"+spec+"}")), stored)).To(Succeed())
			p.Expect(wouldChange(t.Context(), p.kube, stored)).To(Equal(want), spec)
		}
	}
}
