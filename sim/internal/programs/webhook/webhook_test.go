package webhook

import (
	"fmt"
	"slices"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/relapse-harness/relapse/internal/protocol/fixture"
)

func request(namespace, object string) (req admission.Request) {
	req.Namespace, req.Object.Raw = namespace, []byte(object)
	return req
}

func TestInject(t *testing.T) {
	pod := func(annotation, container string) string {
		return fmt.Sprintf(`{"metadata": {"annotations": {%q: %q}}, "spec": {"containers": [{"name": %q, "resources": {}}]}, "status": {}}`,
			fixture.InjectAnnotation, annotation, container)
	}
	for _, tt := range []struct {
		name, namespace, pod string
		allowed              bool
		patches              []string
	}{
		{"asked", "shop", pod("true", "app"), true,
			[]string{"add /metadata/annotations/vault.hashicorp.com~1agent-inject-status", "add /spec/containers/1"}},
		{"declined", "shop", pod("false", "app"), true, nil},
		{"no annotations", "shop", `{}`, true, nil},
		{"system namespace", "kube-system", pod("true", "app"), true, nil},
		{"has the sidecar", "shop", pod("true", fixture.Sidecar), true, nil},
		{"not a pod", "shop", `[]`, false, nil},
	} {
		response := inject(t.Context(), request(tt.namespace, tt.pod))
		var patches []string
		for _, p := range response.Patches {
			patches = append(patches, p.Operation+" "+p.Path)
		}
		if slices.Sort(patches); response.Allowed != tt.allowed || !slices.Equal(patches, tt.patches) {
			t.Errorf("%s: allowed %t with %q, want %t with %q", tt.name, response.Allowed, patches, tt.allowed, tt.patches)
		}
	}
}

func TestValidateRule(t *testing.T) {
	for rule, want := range map[string]int32{
		`{"alert": "Down", "expr": "up == 0"}`:            200,
		`{"record": "job:up", "expr": "sum(up)"}`:         200,
		`{"alert": "Down"}`:                               403,
		`{"expr": "up"}`:                                  403,
		`{"alert": "A", "record": "b", "expr": "up"}`:     403,
		`{"alert": "A", "expr": "up"}, {"alert": "Next"}`: 403,
		`"text"`: 400,
	} {
		response := validateRule(t.Context(), request("shop", `{"spec": {"groups": [{"rules": [`+rule+`]}]}}`))
		if response.Result.Code != want || response.Allowed != (want == 200) {
			t.Errorf("%s: allowed %t with code %d, want code %d", rule, response.Allowed, response.Result.Code, want)
		}
	}
}
