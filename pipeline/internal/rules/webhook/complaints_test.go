package webhook

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/relapse-harness/relapse/pipeline/internal/rule/ruletest"
)

const (
	noHost    = "dial tcp: lookup hook.team.svc on 172.30.0.10:53: no such host"
	noService = `unable to find service hook.team: service "hook" not found`

	serviceManifest = `apiVersion: v1
kind: Service
metadata: {name: hook}
spec:
  clusterIP: None
  selector: {app: hook} # Ours.
`
	deploymentManifest = `apiVersion: apps/v1
kind: Deployment
metadata: {name: hook, namespace: team}
spec:
  replicas: 1
  selector: {matchLabels: {app: hook}}
  template: {metadata: {labels: {app: hook}}}
`
)

// degraded is the events of a blip, as library-go records them within the two minutes before the status changes.
func degraded(hook, problem string) string {
	const quiet = "NodeControllerDegraded: All master nodes are ready"
	blip := quiet + "\nValidatingAdmissionWebhookConfigurationDegraded: " + hook + ": " + problem
	event := func(name, from, to string) string {
		message := fmt.Sprintf("Status for clusteroperator/kube-apiserver changed: Degraded message changed from %q to %q", from, to)
		return ruletest.Object("Event", "openshift-kube-apiserver-operator/"+name, fmt.Sprintf(
			"type: Normal, reason: OperatorStatusChanged, lastTimestamp: @90s, involvedObject: {kind: Deployment}, message: %q", message))
	}
	operator := ruletest.Object("config.openshift.io/v1 ClusterOperator", "kube-apiserver", "")
	return strings.Join([]string{operator, event("a", quiet, blip), event("b", blip, quiet)}, "\n---\n")
}

func release(metadata string, documents ...string) string {
	return ruletest.Object("ConfigMap", "team/release, "+metadata, fmt.Sprintf("data: {all: %q}", strings.Join(documents, "---\n")))
}

func TestComplaints(t *testing.T) {
	const hook, fragile, early = "hook.example.com", "webhook-backend-fragile policy: ", "webhook-before-service policy: "
	policy := configuration("Validating", ingressRule)
	one, two := app(ruletest.Running).YAML(), app(ruletest.Running, ruletest.Running).YAML()
	newService := strings.Replace(two, "kind: Service, metadata: {", "kind: Service, metadata: {creationTimestamp: @80s, ", 1)
	inOrder := []string{serviceManifest, deploymentManifest, policy + "\n"}
	hookFirst := []string{policy + "\n", serviceManifest, deploymentManifest}
	for name, c := range map[string]struct {
		objects     []string
		want, words string
	}{
		"one replica":                     {[]string{one, degraded(hook, noHost), release("", inOrder...)}, fragile + "EditConfigMap AwaitSettled", ""},
		"one replica, in a release image": {[]string{one, degraded(hook, noHost)}, fragile + "escalate", "deployment team/hook two replicas"},
		"a ConfigMap that would be put back": {
			[]string{one, degraded(hook, noHost), release("annotations: {include.release.openshift.io/x: 'true'}", inOrder...)},
			fragile + "escalate", "release image",
		},
		"one replica, and no complaint":  {[]string{one, release("", inOrder...)}, "", ""},
		"a complaint about another hook": {[]string{one, degraded("other."+hook, noHost)}, "", ""},
		"two replicas":                   {[]string{two, degraded(hook, noHost)}, "", ""},
		"DNS gave no answer":             {[]string{one, degraded(hook, "dial tcp: lookup hook.team.svc: i/o timeout")}, "", ""},
		"a backend that crashes":         {[]string{app(ruletest.Crashing).YAML(), degraded(hook, noHost)}, "webhook-backend-down policy: escalate", ""},
		"the webhook comes first":        {[]string{one, degraded(hook, noService), release("", hookFirst...)}, early + "EditConfigMap AwaitSettled", ""},
		"it has been moved last":         {[]string{one, degraded(hook, noService), release("", inOrder...)}, "", ""},
		"it came first, in a release image": {
			[]string{newService, degraded(hook, noService)}, early + "escalate", "create Service team/hook, and wait for its endpoints",
		},
		"the Service is much older": {[]string{two, degraded(hook, noService)}, "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			g, result := NewWithT(t), look(t, nil, append(c.objects, policy)...)
			g.Expect(strings.Join(result.Summaries(), "\n")).To(Equal(c.want))
			g.Expect(result.Evidence()).To(ContainSubstring(c.words))
		})
	}
}

func TestAnEditKeepsWhatTheSiteWrote(t *testing.T) {
	g, policy := NewWithT(t), configuration("Validating", ingressRule)
	manifests := release("", serviceManifest, deploymentManifest, "# The policy.\n"+policy+"\n")
	result := look(t, nil, policy, app(ruletest.Running).YAML(), degraded("hook.example.com", noHost), manifests)
	g.Expect(result.Diagnoses).To(HaveLen(1))
	g.Expect(result.Diagnoses[0].Steps[0].Action.Action).To(HaveField("To", And(
		ContainSubstring("# Ours."), HaveSuffix("---\n# The policy.\n"+policy+"\n"), ContainSubstring("replicas: 2\n"),
		ContainSubstring("apiVersion: policy/v1\nkind: PodDisruptionBudget\n"), Not(ContainSubstring("clusterIP")))))
}
