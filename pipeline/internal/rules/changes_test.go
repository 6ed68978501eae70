package rules_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/relapse-harness/relapse/pipeline/internal/rule/ruletest"
	"github.com/relapse-harness/relapse/pipeline/internal/rules"
	"github.com/relapse-harness/relapse/pipeline/internal/survey"
)

// study returns doctor's survey, and all that it prints in both of its forms.
func study(t *testing.T, cluster ruletest.Cluster) (survey.Survey, string, *ruletest.Server) {
	server := cluster.Start(t)
	s := survey.Study(t.Context(), server.Systems, rules.All(), time.Minute, survey.AllChanges)
	var out strings.Builder
	s.Print(&out, true)
	NewWithT(t).Expect(s.WriteJSON(&out)).To(Succeed())
	return s, out.String(), server
}

func TestSuspectsAreRankedAndHoldNoSecret(t *testing.T) {
	g := NewWithT(t)
	template := func(image, password string) string {
		return fmt.Sprintf(`template: {metadata: {labels: {app: web}}, spec: {volumes: [{name: v, configMap: {name: settings}}],
 containers: [{name: main, image: %s, args: [%[2]s], env: [{name: PASSWORD, value: %[2]s}], envFrom: [{secretRef: {name: login}}]}]}}`, image, password)
	}
	revision := func(number, age, template string) string {
		return object("ReplicaSet", fmt.Sprintf(`shop/web-%s, creationTimestamp: %s, labels: {app: web}, annotations: {deployment.kubernetes.io/revision: %[1]q},
 ownerReferences: [{kind: Deployment, name: web, uid: u, controller: true}]`, number, age), "spec: {"+template+"}")
	}
	_, pod, _ := strings.Cut(web(ruletest.Crashing), "\n---\n")
	cluster := ruletest.Cluster{Objects: list(pod,
		object("Deployment", "shop/web, uid: u, generation: 2, creationTimestamp: @90h, "+writes(write("helm", "@65s", "spec", "template", "spec")),
			"status: {observedGeneration: 2}, spec: {replicas: 1, selector: {matchLabels: {app: web}}, "+template("web:2", "hunter2-new")+"}"),
		revision("1", "@90h", template("web:1", "hunter2-old")), revision("2", "@65s", template("web:2", "hunter2-new")),
		object("Secret", "shop/login, creationTimestamp: @90h, annotations: {a: hunter2}, "+writes(write("vault", "@10m", "data", "password")),
			"stringData: {password: hunter2}"),
		object("ConfigMap", "shop/settings, creationTimestamp: @90h, "+writes(write("kubectl-edit", "@1s", "data", "mode")), "data: {mode: hunter2}"),
		object("ConfigMap", "shop/unrelated, creationTimestamp: @6s", ""),
		object("NetworkPolicy", "bank/elsewhere, creationTimestamp: @6s", ""))}
	s, out, _ := study(t, cluster)
	g.Expect(s.Diagnoses).To(HaveLen(1))
	g.Expect(s.Diagnoses[0].Changes).To(HaveExactElements(
		And(HaveField("Manager", "helm"), HaveField("SecondsBefore", HaveValue(BeEquivalentTo(60))), HaveField("Fields", HaveExactElements(
			"spec.template.spec.containers[main].args", "spec.template.spec.containers[main].env[PASSWORD].value",
			"spec.template.spec.containers[main].image (from web:1 to web:2)"))),
		And(HaveField("Manager", "vault"), HaveField("Fields", HaveExactElements("data.password"))),
		HaveField("Manager", "kubectl-edit")))
	g.Expect(out).To(And(Not(ContainSubstring("hunter2")), ContainSubstring(`"changes":[{"object":{"kind":"Deployment"`),
		ContainSubstring("suspect:  ConfigMap shop/settings (configures deployment/web) was changed by kubectl-edit 4s after the trouble began: data.mode")))

	cluster.MayNotList = "secrets"
	s, _, server := study(t, cluster)
	g.Expect(s.Diagnoses[0].Changes).To(HaveLen(2))
	g.Expect(server.Read()).NotTo(ContainElement("secrets"))
}

func TestWithNoFindingTheLatestChangesAreShown(t *testing.T) {
	_, out, _ := study(t, ruletest.Cluster{Objects: list(
		object("ConfigMap", "shop/new, "+writes(write("ann", "@2m", "data", "url")), ""),
		object("ConfigMap", "shop/old, "+writes(write("bob", "@5h", "data", "url")), ""))})
	NewWithT(t).Expect(out).To(And(ContainSubstring("ConfigMap shop/new was changed by ann 2m ago: data.url"), Not(ContainSubstring("bob"))))
}
