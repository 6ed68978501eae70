package action

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/yaml"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
)

var (
	hook          = Key{"team", "hook"}
	deploymentRef = access.Ref{APIVersion: "apps/v1", Kind: "Deployment", Namespace: "team", Name: "hook", UID: "d"}
	policyRef     = access.Ref{APIVersion: "admissionregistration.k8s.io/v1", Kind: "MutatingWebhookConfiguration", Name: "policy", UID: "c"}
	service       = yamlObject("v1", "Service", "namespace: team, name: hook", "spec: {selector: {app: hook}}")
	endpoints     = yamlObject("discovery.k8s.io/v1", "EndpointSlice",
		"namespace: team, name: hook, labels: {kubernetes.io/service-name: hook}", "endpoints: [{addresses: [192.0.2.1]}]")
)

func template(image string) string {
	return "template: {metadata: {labels: {app: hook}}, spec: {containers: [{name: main, image: " + image + "}]}}"
}

func deployment(replicas int, image, status string) string {
	return yamlObject("apps/v1", "Deployment", "namespace: team, name: hook, uid: d",
		fmt.Sprintf("spec: {replicas: %d, selector: {matchLabels: {app: hook}}, %s}, status: {%s}", replicas, template(image), status))
}

func replicaSet(running int) string {
	return yamlObject("apps/v1", "ReplicaSet",
		"namespace: team, name: old, labels: {app: hook}, ownerReferences: [{kind: Deployment, name: hook, uid: d, controller: true}]",
		fmt.Sprintf("spec: {replicas: 1, %s}, status: {replicas: %d}", template("v1"), running))
}

func policy(fields string) string {
	return yamlObject(policyRef.APIVersion, policyRef.Kind, "name: policy, uid: c", "webhooks: [{name: hook.example.com, "+fields+"}]")
}

func lease(age time.Duration) string {
	renewed := time.Now().Add(-age).UTC().Format(metav1.RFC3339Micro)
	return yamlObject("coordination.k8s.io/v1", "Lease", "namespace: kube-system, name: kube-scheduler",
		fmt.Sprintf("spec: {leaseDurationSeconds: 600, renewTime: %q}", renewed))
}

// scaling stands in for the scale subresource, which the fake client cannot patch.
var scaling = interceptor.Funcs{SubResourcePatch: func(
	ctx context.Context, c client.Client, _ string, obj client.Object, patch client.Patch, _ ...client.SubResourcePatchOption,
) error {
	return c.Patch(ctx, obj, patch)
}}

func TestActionsOnObjects(t *testing.T) {
	g := NewWithT(t)
	progress := func(reason string) string { return "conditions: [{type: Progressing, reason: " + reason + "}]" }
	stuck := deployment(1, "v2", progress("ProgressDeadlineExceeded"))
	var planned appsv1.Deployment
	g.Expect(yaml.Unmarshal([]byte(stuck), &planned)).To(Succeed())
	rollBack := RollBack{Deployment: hook, From: Digest(planned.Spec.Template), ReplicaSet: "old", Service: hook}
	returnedTo := strings.Replace(replicaSet(0), "name: old",
		"name: new, annotations: {deployment.kubernetes.io/revision: '3', deployment.kubernetes.io/revision-history: '1'}", 1)
	pulling := yamlObject("v1", "Pod", "namespace: team, name: p, labels: {app: hook}, creationTimestamp: '"+time.Now().Format(time.RFC3339)+"'", "")
	edited := planned.DeepCopy()
	edited.Spec.Replicas, edited.Labels = new(int32(2)), map[string]string{"new": "label"}
	raise, err := NewPatch(deploymentRef, &planned, edited)
	g.Expect(err).NotTo(HaveOccurred())

	configMapRef := access.Ref{APIVersion: "v1", Kind: "ConfigMap", Namespace: "team", Name: "hook", UID: "m"}
	configMap := func(uid, value string) string {
		return yamlObject("v1", "ConfigMap", "namespace: team, name: hook, uid: "+uid, "data: {key: "+value+"}")
	}
	edit := EditConfigMap{ConfigMap: hook, Entry: "key", From: Digest("old"), To: "new"}
	apiRef := access.Ref{APIVersion: "apiregistration.k8s.io/v1", Kind: "APIService", Name: "api", UID: "a"}
	api := yamlObject(apiRef.APIVersion, apiRef.Kind, "name: api, uid: a", "")
	hooks, named := []string{"hook.example.com"}, Hook{policyRef, "hook.example.com"}
	ignore := SetPolicy{Configuration: policyRef, Hooks: hooks, Service: hook, To: admissionv1.Ignore}
	user := yamlObject("v1", "Pod", "namespace: shop, name: web, annotations: {example.com/inject: 'true'}", "")
	setRef := access.Ref{APIVersion: "apps/v1", Kind: "ReplicaSet", Namespace: "team", Name: "old"}

	type with = []string
	type lookAlike struct {
		objects with
		outcome string
	}
	for name, c := range map[string]struct {
		action Action
		// With the evidence, the action leaves words in the subject, or deletes it if there are none.
		evidence   with
		subject    access.Ref
		words      string
		lookAlikes map[string]lookAlike
	}{
		"scale up": {Scale{Deployment: hook, To: 2}, with{deployment(0, "v1", "")}, deploymentRef, "replicas: 2", map[string]lookAlike{
			"somebody else has": {with{deployment(5, "v1", "")}, needless},
		}},
		"scale down": {Scale{Deployment: hook, From: 3}, with{deployment(3, "v1", "")}, deploymentRef, `stopped-from: "3"`, map[string]lookAlike{
			"it has other replicas than planned": {with{deployment(5, "v1", "")}, changed},
		}},
		"roll back": {rollBack, with{stuck, replicaSet(0)}, deploymentRef, "image: v1", map[string]lookAlike{
			"the revision has been available": {with{deployment(1, "v2", progress("NewReplicaSetAvailable")), replicaSet(0)}, changed},
			"nothing says whether it has":     {with{deployment(1, "v2", ""), replicaSet(0)}, changed},
			"there is a newer revision":       {with{deployment(1, "v3", progress("ReplicaSetUpdated")), replicaSet(0)}, changed},
			"it has been returned to":         {with{stuck, replicaSet(0), returnedTo}, changed},
			"its first pull has just failed":  {with{stuck, replicaSet(0), pulling}, notYet},
			"it serves by now":                {with{stuck, replicaSet(0), endpoints}, needless},
		}},
		"patch": {raise, with{deployment(1, "another", "")}, deploymentRef, "new: label", map[string]lookAlike{
			"that field has been edited": {with{deployment(7, "v2", "")}, changed},
			"it has been created again":  {with{strings.Replace(stuck, "uid: d", "uid: e", 1)}, changed},
		}},
		"edit a ConfigMap": {edit, with{configMap("m", "old")}, configMapRef, "key: new", map[string]lookAlike{
			"it has been edited": {with{configMap("m", "theirs")}, changed},
		}},
		"delete": {Delete{configMapRef}, with{configMap("m", "old")}, configMapRef, "", map[string]lookAlike{
			"it has been created again": {with{configMap("again", "old")}, changed},
		}},
		"delete an APIService": {DeleteAPIService{APIService: apiRef, Service: hook}, with{api}, apiRef, "", map[string]lookAlike{
			"its Service is back": {with{api, service}, changed},
		}},
		"delete a configuration": {
			DeleteConfiguration{Configuration: policyRef, Hooks: hooks, Service: hook}, with{policy(""), service}, policyRef, "",
			map[string]lookAlike{
				"its backend is back": {with{policy(""), service, deployment(0, "v1", "")}, changed},
				"a pod asks for it":   {with{policy(""), user}, changed},
			},
		},
		"ignore": {ignore, with{policy("")}, policyRef, "failurePolicy: Ignore", map[string]lookAlike{
			"it serves by now": {with{policy(""), endpoints}, needless},
		}},
		"wake": {Wake{hook}, with{stuck, replicaSet(0)}, setRef, "relapse/retried-at", map[string]lookAlike{
			"it has its pods": {with{stuck, replicaSet(1)}, needless},
		}},
		"set a caBundle": {SetCABundle{Hook: named, To: []byte("new")}, with{policy("")}, policyRef, "caBundle: bmV3", map[string]lookAlike{
			"it has been given another": {with{policy("clientConfig: {caBundle: b3RoZXI=}")}, changed},
		}},
		"exempt Leases": {ExemptLeases{Hook: named}, with{policy(""), lease(time.Hour)}, policyRef, "not-leases", map[string]lookAlike{
			"the leases are renewed again": {with{policy(""), lease(0)}, needless},
		}},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPlatform(t, scaling, c.evidence...)
			p.Expect(p.take(c.action)).To(Equal(acted))
			p.Expect(p.saved).To(ConsistOf(HavePrefix(c.subject.Kind + "/")))
			p.Expect(p.yaml(c.subject)).To(ContainSubstring(c.words))
			p.Expect(p.yaml(c.subject) == "").To(Equal(c.words == ""))
			if _, repeats := c.action.(Wake); !repeats {
				p.Expect(p.take(c.action)).To(Equal(needless))
			}
			for why, other := range c.lookAlikes {
				p := newPlatform(t, scaling, other.objects...)
				before := p.yaml(c.subject)
				p.Expect(p.take(c.action)).To(Equal(other.outcome), why)
				p.Expect(p.yaml(c.subject)).To(Equal(before), why)
			}
		})
	}

	p := newPlatform(t, scaling, stuck)
	p.Expect([]string{p.take(raise), p.take(Patch{raise.Object, raise.To, raise.From}), p.take(Patch{raise.Object, raise.To, raise.From})}).To(Equal([]string{acted, acted, needless}))
	p.Expect(p.yaml(deploymentRef)).To(And(ContainSubstring("replicas: 1"), Not(ContainSubstring("new: label"))))
}

func TestTemporaryChangesAreFoundWithNoJournal(t *testing.T) {
	p := newPlatform(t, scaling, deployment(3, "v1", ""), policy(""))
	p.take(Scale{Deployment: hook, From: 3})
	p.take(SetPolicy{Configuration: policyRef, Hooks: []string{"hook.example.com"}, Service: hook, To: admissionv1.Ignore})

	leftovers, err := Leftovers(t.Context(), p.kube)
	p.Expect(leftovers, err).To(HaveExactElements(HaveField("What", HaveSuffix("had 3 replicas")), HaveField("What", HaveSuffix("had Fail"))))
	for _, leftover := range leftovers {
		p.Expect(p.take(leftover.Undo)).To(Equal(acted))
	}
	p.Expect(p.yaml(deploymentRef) + p.yaml(policyRef)).To(And(
		ContainSubstring("replicas: 3"), ContainSubstring("failurePolicy: Fail"), Not(ContainSubstring("relapse/"))))
}

func TestScaledDownOnPurpose(t *testing.T) {
	const owns = `, fieldsV1: {"f:spec": {"f:replicas": {}}}}]`
	for metadata, want := range map[string]string{
		"annotations: {deployment.kubernetes.io/revision: '2'}":                                       "",
		"annotations: {relapse/stopped-from: '2'}":                                                    "",
		"managedFields: [{manager: kubectl" + owns:                                                    "",
		`managedFields: [{manager: helm, fieldsV1: {"f:spec": {}}}]`:                                  "",
		"managedFields: [{manager: kapp" + owns:                                                       "kapp set its replicas to zero",
		`managedFields: [{manager: any, fieldsV1: {"f:spec": {"f:replicas": {}, "f:selector": {}}}}]`: "any set its replicas to zero",
		"managedFields: [{manager: argocd-controller" + owns:                                          "argocd-controller set its replicas to zero",
		"annotations: {idling.alpha.openshift.io/idled-at: today}":                                    "it is marked idling.alpha.openshift.io/idled-at=today",
		"ownerReferences: [{kind: Operator, name: ours, controller: true}]":                           "Operator ours sets its replicas",
	} {
		g, d := NewWithT(t), &appsv1.Deployment{}
		g.Expect(yaml.Unmarshal([]byte(yamlObject("apps/v1", "Deployment", metadata, "")), d)).To(Succeed())
		g.Expect(ScaledDownOnPurpose(d)).To(Equal(want), metadata)
	}
}

func TestWaits(t *testing.T) {
	const rolledOut = "replicas: 1, updatedReplicas: 1, availableReplicas: 1"
	pending := yamlObject("v1", "Pod", "namespace: team, name: p, labels: {app: hook}",
		"spec: {nodeSelector: {pool: a}}, status: {conditions: [{type: PodScheduled, reason: Unschedulable}]}")
	degraded := yamlObject("config.openshift.io/v1", "ClusterOperator", "name: o",
		`status: {conditions: [{type: Degraded, status: "True", message: "h: no such host"}]}`)
	for name, c := range map[string]struct {
		goal    Goal
		objects []string
		unmet   string
	}{
		"an endpoint":                    {AwaitService{Service: hook}, []string{endpoints}, ""},
		"a pod that may yet get a node":  {AwaitService{Service: hook}, []string{service, pending, yamlObject("v1", "Node", "name: a, labels: {pool: a}", "")}, "no ready endpoint"},
		"a pod that no node fits":        {AwaitService{Service: hook}, []string{service, pending}, "no node has the labels"},
		"a rollout":                      {AwaitRollout{Deployment: hook}, []string{deployment(1, "v1", rolledOut)}, ""},
		"a rollout that is under way":    {AwaitRollout{Deployment: hook}, []string{deployment(2, "v1", rolledOut)}, "1 out of 2 new replicas"},
		"one replica, and no more asked": {AwaitSettled{Deployment: hook, Hook: "h"}, []string{deployment(1, "v1", rolledOut)}, ""},
		"one replica of two asked":       {AwaitSettled{Deployment: hook, Replicas: 2}, []string{deployment(1, "v1", rolledOut)}, "1 of 1"},
		"an operator is Degraded":        {AwaitSettled{Deployment: hook, Hook: "h"}, []string{deployment(1, "v1", rolledOut), degraded}, "no such host"},
		"a renewed lease":                {AwaitLeaders{}, []string{lease(0)}, ""},
		"a lapsed lease":                 {AwaitLeaders{}, []string{lease(time.Hour)}, "nobody renews"},
	} {
		p := newPlatform(t, interceptor.Funcs{}, c.objects...)
		err := c.goal.Met(t.Context(), p.Systems)
		if c.unmet == "" {
			p.Expect(err).To(Succeed(), name)
		} else {
			p.Expect(err).To(MatchError(ContainSubstring(c.unmet)), name)
		}
	}
}
