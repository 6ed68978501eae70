package webhook

import (
	"fmt"
	"net/http"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/relapse-harness/relapse/pipeline/internal/rule/ruletest"
)

const everything = `failurePolicy: Ignore, rules: [{apiGroups: ["*"], apiVersions: ["*"], operations: ["*"], resources: ["*"]}]`

func TestStarvesLeases(t *testing.T) {
	calls := func(fast string) map[string]http.HandlerFunc {
		const metric = "apiserver_admission_webhook_admission_duration_seconds_"
		return map[string]http.HandlerFunc{"/metrics": ruletest.Metrics(
			metric+`count{name="hook.example.com"} {{n}}9`, fmt.Sprint(metric, `bucket{name="hook.example.com",le="2.5"} `, fast))}
	}
	for name, c := range map[string]struct {
		hook, renewed string
		fast          string
		found         bool
	}{
		"slow calls, and a lapsed lease": {everything, "@60s", "1", true},
		"the lease is renewed":           {everything, "@2s", "1", false},
		"the calls are fast":             {everything, "@60s", "{{n}}9", false},
		"calls were slow long ago":       {everything, "@60s", "{{n}}1", false},
		"it does not see leases":         {"failurePolicy: Ignore, " + podRule, "@60s", "1", false},
		"a condition exempts the control plane": {
			everything + `, matchConditions: [{name: c, expression: "!request.userInfo.username.startsWith('system:')"}]`, "@60s", "1", false,
		},
	} {
		t.Run(name, func(t *testing.T) {
			var want []string
			if c.found {
				want = []string{"webhook-starves-leases policy: ExemptLeases! AwaitLeaders"}
			}
			result := look(t, calls(c.fast), configuration("Validating", c.hook), ruletest.Lease("kube-controller-manager", c.renewed))
			NewWithT(t).Expect(result.Summaries()).To(Equal(want))
		})
	}
}

func TestOldSlowCallsCountOnlyWhileTheEndpointIsDead(t *testing.T) {
	for failure, want := range map[string]int{"i/o timeout": 1, "connect: connection refused": 0, "tls: handshake failure": 0} {
		paths := map[string]http.HandlerFunc{
			"/metrics": ruletest.Metrics(`apiserver_admission_webhook_admission_duration_seconds_count{name="hook.example.com"} 9`),
			"/api/v1/namespaces/team/services/https:hook:443/proxy": ruletest.Refusal(503, "ServiceUnavailable", "error trying to reach service: "+failure),
		}
		result := look(t, paths, configuration("Validating", everything), app(ruletest.Running).YAML(), ruletest.Lease("kube-scheduler", "@60s"))
		NewWithT(t).Expect(result.Diagnoses).To(HaveLen(want), failure)
	}
}
