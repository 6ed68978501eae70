package admission

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

func TestMatches(t *testing.T) {
	const pods = `rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]`
	request := PodCreation(
		&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Labels: map[string]string{"app": "web"}}},
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"tier": "apps"}}})
	condition := func(expression string) string {
		return pods + `, matchConditions: [{name: c, expression: "` + expression + `"}]`
	}
	matches := func(fields string) (bool, error) {
		var hook admissionv1.ValidatingWebhook
		NewWithT(t).Expect(yaml.UnmarshalStrict([]byte("{"+fields+"}"), &hook)).To(Succeed())
		return Matches(t.Context(), hook, request)
	}
	for fields, want := range map[string]bool{
		pods: true,
		strings.Replace(pods, "[pods]", "['*/*']", 1):                 true,
		strings.Replace(pods, "[pods]", "[pods/exec]", 1):             false,
		strings.Replace(pods, "CREATE", "UPDATE", 1):                  false,
		strings.Replace(pods, "[pods]", "[pods], scope: Cluster", 1):  false,
		pods + ", namespaceSelector: {matchLabels: {tier: apps}}":     true,
		pods + ", namespaceSelector: {matchLabels: {tier: other}}":    false,
		pods + ", objectSelector: {matchLabels: {app: other}}":        false,
		condition("object.metadata.labels.app == 'web'"):              true,
		condition("!request.userInfo.username.startsWith('system:')"): false,
	} {
		NewWithT(t).Expect(matches(fields)).To(Equal(want), fields)
	}
	_, err := matches(condition("authorizer.group('').resource('pods').check('get').allowed()") + ", failurePolicy: Ignore")
	NewWithT(t).Expect(err).To(MatchError(ContainSubstring("matchConditions")))
}
