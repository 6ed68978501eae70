package objects

import (
	"context"
	"fmt"
	"slices"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
	"github.com/relapse-harness/relapse/pipeline/internal/workload"
)

func init() {
	rule.Register(rule.Rule{
		Cause:    "warnings-repeating",
		System:   rule.Objects,
		Symptom:  true,
		Weak:     true,
		Subject:  "the object, as NAME or NAMESPACE/NAME",
		Evidence: "A Warning event keeps coming for an object that is no pod, workload or claim, such as an autoscaler or a load balancer",
		Reads:    []string{"events"},
		Detect:   detectWarnings,
	})
}

// judgedByState are the kinds whose events other rules quote, while the object's state bears them out.
var judgedByState = []string{"Pod", "PersistentVolumeClaim", "Deployment", "ReplicaSet", "StatefulSet", "DaemonSet", "Job"}

// routine are the warnings that a healthy cluster keeps giving.
var routine = []string{"FailedToUpdateEndpoint", "FailedToUpdateEndpointSlices", "CgroupV1", "InvalidDiskCapacity", "DNSConfigForming"}

func detectWarnings(_ context.Context, v *access.View) (found []plan.Diagnosis, _ error) {
	warnings, err := access.Warnings(v)
	told := map[plan.Object]bool{}
	for _, w := range warnings {
		if told[w.About] || slices.Contains(judgedByState, w.About.Kind) || slices.Contains(routine, w.Reason) || !w.Repeating(v.Now()) {
			continue
		}
		told[w.About] = true
		evidence := fmt.Sprintf("%s has had a warning %d times, the last %s ago: %s", w.About, w.Count, rule.Age(v.Since(w.Last)), w)
		d := plan.Escalate(w.About.Subject(), evidence, "see what gives it",
			v.Kubectl("get", "events", "-A", "--field-selector", "involvedObject.name="+w.About.Name))
		d = d.Affecting("whatever relies on it").Through(w.About).Since(w.First).OfTenant(ofTenant(w.About))
		if w.About.Kind == "HorizontalPodAutoscaler" {
			d = d.Blaming(plan.AnyCauseIn(rule.APIServices))
		}
		found = append(found, d.Blaming(workload.BlamedByRefusal(w.Message)...))
	}
	return found, err
}
