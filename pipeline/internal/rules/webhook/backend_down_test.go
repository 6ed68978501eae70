package webhook

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/relapse-harness/relapse/pipeline/internal/fakes/findings"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule/ruletest"
)

const (
	podRule     = `rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]`
	ingressRule = `rules: [{apiGroups: [networking.k8s.io], apiVersions: [v1], operations: [CREATE], resources: [ingresses]}]`
	restarted   = "ready: false, restartCount: 1, state: {running: {startedAt: @1s}}, lastState: {terminated: {exitCode: 137}}"
)

// configuration has one webhook, whose backend is team/hook.
func configuration(kind, fields string) string {
	return ruletest.Object(kind+"WebhookConfiguration", "policy",
		"webhooks: [{name: hook.example.com, clientConfig: {service: {namespace: team, name: hook}}, "+fields+"}]")
}

func app(pods ...string) ruletest.App {
	return ruletest.App{Namespace: "team", Name: "hook", Port: 443, Pods: pods}
}

// rollout is a backend with two revisions, whose pod belongs to the given one.
func rollout(pod, progress string, revision int) string {
	a := app(pod)
	a.Status = "conditions: [{type: Progressing, reason: " + progress + "}]"
	objects := []string{strings.ReplaceAll(a.YAML(), "name: hook-hash", fmt.Sprintf("name: hook-%d, uid: r%[1]d", revision))}
	for i := 1; i <= 2; i++ {
		objects = append(objects, ruletest.Object("ReplicaSet", fmt.Sprintf("team/hook-%d, uid: r%[1]d, creationTimestamp: @6s, labels: {app: hook}, "+
			"annotations: {deployment.kubernetes.io/revision: '%[1]d'}, ownerReferences: [{uid: u, controller: true}]", i), ""))
	}
	return strings.Join(objects, "\n---\n")
}

func look(t *testing.T, paths map[string]http.HandlerFunc, objects ...string) findings.Result {
	t.Helper()
	objects = append(objects, ruletest.Object("Namespace", "team, labels: {tier: platform}", ""), ruletest.Object("Namespace", "kube-system", ""))
	result := findings.Look(t, ruletest.Cluster{Objects: objects, Paths: paths}.Start(t).Systems)
	NewWithT(t).Expect(result.Failures).To(BeEmpty())
	// The tests of the rules together cover the symptom.
	result.Diagnoses = slices.DeleteFunc(result.Diagnoses, func(d plan.Diagnosis) bool { return d.Cause() == "webhook-calls-failing" })
	return result
}

func TestBackendDown(t *testing.T) {
	const scale, ignored = "Scale AwaitService", "SetPolicy! Scale Wake AwaitService SetPolicy ReplacePods!"
	validating := func(fields string) string { return configuration("Validating", fields) }
	policy, injector, atZero := validating(ingressRule), configuration("Mutating", podRule), app().YAML()
	condition := func(expression string) string {
		return podRule + `, matchConditions: [{name: c, expression: "` + expression + `"}]`
	}
	user := ruletest.Object("Pod", "shop/web, annotations: {example.com/inject: 'true'}", "")
	stalled := rollout(ruletest.Crashing, "ProgressDeadlineExceeded", 2)
	undone := strings.Replace(stalled, "revision: '2'", "revision: '3', deployment.kubernetes.io/revision-history: '1'", 1)
	unreadySince := func(since string) string {
		return strings.Replace(stalled, `conditions: [{type: Ready,`,
			"startTime: @500h, conditions: [{type: Ready, lastTransitionTime: "+since+",", 1)
	}
	managed := func(earlier, later string) string {
		const template = `fieldsV1: {"f:spec": {"f:template": {"f:spec": {}}}}`
		entries := fmt.Sprintf("{manager: %s, time: @6s, %s}, {manager: %s, time: @9h, %[2]s}", later, template, earlier)
		return strings.Replace(stalled, "uid: u}", "uid: u, managedFields: ["+entries+"]}", 1)
	}
	for name, c := range map[string]struct {
		objects []string
		plan    string
	}{
		"it serves":                     {[]string{policy, app(ruletest.Running).YAML()}, ""},
		"a new pod is starting":         {[]string{policy, app(ruletest.Starting).YAML()}, ""},
		"it is ignored":                 {[]string{validating(ingressRule + ", failurePolicy: Ignore"), atZero}, ""},
		"at zero":                       {[]string{policy, atZero}, scale},
		"at zero on purpose":            {[]string{policy, strings.Replace(atZero, "uid: u", "annotations: {downscaler/original-replicas: '2'}", 1)}, "escalate"},
		"it blocks its own pods":        {[]string{injector, atZero}, ignored},
		"a selector exempts them":       {[]string{validating(podRule + ", namespaceSelector: {matchLabels: {tier: apps}}"), atZero}, scale},
		"a condition exempts them":      {[]string{validating(condition("request.namespace != 'team'")), atZero}, scale},
		"a condition does not":          {[]string{validating(condition("object.metadata.labels.app == 'hook'")), atZero}, ignored},
		"a new revision never started":  {[]string{policy, rollout(ruletest.Crashing, "ReplicaSetUpdated", 2)}, "RollBack AwaitService"},
		"a good revision crashes":       {[]string{policy, rollout(ruletest.Crashing, "NewReplicaSetAvailable", 2)}, "escalate"},
		"a good revision has no image":  {[]string{policy, rollout(ruletest.NoImage, "NewReplicaSetAvailable", 2)}, "escalate"},
		"a good revision has restarted": {[]string{policy, rollout(restarted, "NewReplicaSetAvailable", 2)}, "AwaitService"},
		"the earlier revision crashes":  {[]string{policy, rollout(ruletest.Crashing, "ReplicaSetUpdated", 1)}, "escalate"},
		"a rollout has been undone":     {[]string{policy, undone}, "escalate"},
		"a pod served for weeks":        {[]string{policy, unreadySince("@1m")}, "escalate"},
		"a pod has failed for weeks":    {[]string{policy, unreadySince("@500h")}, "RollBack AwaitService"},
		"its first pods are gone":       {[]string{policy, strings.ReplaceAll(stalled, "@6s", "@500h")}, "escalate"},
		"Helm made the revision":        {[]string{policy, managed("kubectl-set", "helm")}, "escalate"},
		"somebody edited Helm's":        {[]string{policy, managed("helm", "kubectl-set")}, "RollBack AwaitService"},
		"an unused injector is left":    {[]string{injector}, "DeleteConfiguration!"},
		"a pod asks for that injector":  {[]string{injector, user}, "escalate"},
		"a condition switches it on":    {[]string{configuration("Mutating", condition("request.namespace == 'shop'"))}, "escalate"},
		"a policy is left":              {[]string{policy}, "escalate"},
	} {
		t.Run(name, func(t *testing.T) {
			var want []string
			if c.plan != "" {
				want = []string{"webhook-backend-down policy: " + c.plan}
			}
			NewWithT(t).Expect(look(t, nil, c.objects...).Summaries()).To(Equal(want))
		})
	}
}
