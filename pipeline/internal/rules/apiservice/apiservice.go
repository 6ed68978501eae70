// Package apiservice finds aggregated APIs that do not answer. One is enough to break discovery, and so the deletion of every namespace.
package apiservice

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/action"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
)

type fields struct {
	Spec   struct{ Service *action.Key }
	Status struct{ Conditions []metav1.Condition }
}

// Detect goes by the API server's own word on each.
func Detect(ctx context.Context, v *access.View) (diagnoses []plan.Diagnosis, err error) {
	c, err := v.Cluster()
	if err != nil {
		return nil, err
	}
	all, err := access.ListCustom[fields](ctx, c, "apiregistration.k8s.io", "APIService")
	for _, api := range all {
		available := meta.FindStatusCondition(api.Fields.Status.Conditions, "Available")
		if api.Fields.Spec.Service == nil || available == nil || available.Status != metav1.ConditionFalse {
			continue
		}
		d, unchecked := diagnose(v, api, fmt.Sprintf("it is not Available (%s: %s)", available.Reason, available.Message))
		if err = errors.Join(err, unchecked); unchecked == nil {
			diagnoses = append(diagnoses, d.Affecting("its own clients, whoever needs complete discovery, and every namespace that is being deleted"))
		}
	}
	return diagnoses, err
}

func diagnose(v *access.View, api access.Custom[fields], evidence string) (plan.Diagnosis, error) {
	key := *api.Fields.Spec.Service
	services, err := v.Services()
	service := services[client.ObjectKey(key)]
	if service == nil {
		return plan.Repair(format.APIServiceUnavailable, api.Name, evidence,
			plan.Do(action.DeleteAPIService{APIService: api.Ref, Service: key}, "delete APIService "+api.Name, "an uninstall left it behind").Disrupting().Lasting()), err
	}
	d, err := v.Behind(service)
	if d != nil && *d.Spec.Replicas == 0 {
		return plan.Repair(format.APIServiceUnavailable, api.Name, evidence+", and deployment "+d.Name+" is scaled to zero",
			plan.Do(action.Scale{Deployment: action.KeyOf(d), To: 1}, "scale deployment "+d.Name+" to 1", "the API needs a backend").Lasting(),
			plan.Do(action.AwaitService{Service: key}, "wait for service "+key.Name, "a ready endpoint is the proof").Lasting()), err
	}
	return plan.Escalate(format.APIServiceUnavailable, api.Name, evidence, "repair its backend, or delete it if that is gone for good; leave the namespaces' finalizers alone",
		v.Kubectl("get", "all", "-n", key.Namespace)), err
}

func init() {
	rule.Register(rule.Rule{System: rule.APIServices, DependsOn: []rule.System{rule.Etcd, rule.Webhooks}, Detect: Detect})
}
