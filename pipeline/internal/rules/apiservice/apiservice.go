// Package apiservice has the rules about aggregated APIs. One that does not answer is enough to break discovery,
// and with it the deletion of every namespace.
package apiservice

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/action"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
	"github.com/relapse-harness/relapse/pipeline/internal/workload"
)

func init() {
	rule.Register(rule.Rule{
		Cause:    format.APIServiceUnavailable,
		System:   rule.APIServices,
		Subject:  "the APIService's name",
		Evidence: "It is not `Available` and its backend is not merely restarting, or it is `Available` and does not answer",
		Remedy: "Delete it if its Service is gone, which is disruptive. Scale up a backend that is at zero by accident. Escalate " +
			"anything else",
		Reads:     workload.Reads("apiservices.apiregistration.k8s.io", "services", "services/proxy", "endpointslices.discovery.k8s.io"),
		DependsOn: []rule.System{rule.Etcd, rule.Webhooks},
		Detect:    detect,
	})
}

const (
	// restart is how long an API may be unavailable while its backend starts. The API server looks again every 30 seconds.
	restart = 2 * time.Minute
	// answerLimit is the API server's own limit when it checks an API.
	answerLimit = 5 * time.Second

	affected = "its own clients, whoever needs complete discovery, and every namespace that is being deleted"
)

type apiFields struct {
	Spec struct {
		Group, Version string
		Service        *struct {
			Namespace, Name string
			Port            *int32
		}
	}
	Status struct{ Conditions []metav1.Condition }
}

var apiServices = access.ListOf[apiFields]("apiregistration.k8s.io", "APIService")

// api is an APIService that has a backend of its own.
type api struct {
	access.Custom[apiFields]
	view    *access.View
	service client.ObjectKey
}

func detect(ctx context.Context, v *access.View) ([]plan.Diagnosis, error) {
	all, err := apiServices(v)
	if err != nil {
		return nil, err
	}
	if len(all) == 0 {
		return nil, fmt.Errorf("%w: the cluster lists no APIService", access.ErrNotConfigured)
	}
	return rule.Each(all, func(one access.Custom[apiFields]) (*plan.Diagnosis, error) {
		service := one.Fields.Spec.Service
		if service == nil {
			return nil, nil
		}
		d, err := api{one, v, client.ObjectKey{Namespace: service.Namespace, Name: service.Name}}.diagnose(ctx)
		if d != nil {
			d.Affected = affected
			d.Chain = append([]plan.Object{{Kind: "APIService", Name: one.Name}}, d.Chain...)
		}
		return d, err
	})
}

func (a api) path() string { return "/apis/" + a.Fields.Spec.Group + "/" + a.Fields.Spec.Version }

func (a api) diagnose(ctx context.Context) (*plan.Diagnosis, error) {
	available := meta.FindStatusCondition(a.Fields.Status.Conditions, "Available")
	if available == nil {
		return nil, plan.Unseen("the API server has not yet tried " + a.Name)
	}
	if available.Status == metav1.ConditionTrue {
		return a.diagnoseSilent(ctx)
	}
	evidence := fmt.Sprintf("it is not Available (%s: %s)", available.Reason, available.Message)
	if lacking := a.view.CoversBackend(a.service.Namespace); lacking != nil {
		return new(a.escalate(evidence)), lacking
	}
	services, servicesErr := a.view.Services()
	serving, servingErr := a.view.Serving()
	index, indexErr := workload.All(a.view)
	if err := errors.Join(servicesErr, servingErr, indexErr); err != nil {
		return nil, err
	}
	service := services[a.service]
	if service == nil {
		remove := action.DeleteAPIService{APIService: a.Ref, Service: action.Key(a.service)}
		step := plan.Do(remove, "delete APIService "+a.Name, "its Service does not exist").Disrupting().Lasting()
		return new(plan.Repair(a.Name, evidence, step)), nil
	}
	recent := a.view.Since(available.LastTransitionTime.Time) < restart
	if serving[a.service] {
		return a.diagnoseServing(ctx, evidence, recent, service, index.ChainOf(service))
	}
	behind := index.Explain(ctx, service)
	if behind.Starting && recent {
		return nil, plan.Unseen("the backend of " + a.Name + " is starting")
	}
	d, err := a.view.Behind(service)
	if d != nil && *d.Spec.Replicas == 0 {
		found, err := rule.AtZero{Service: a.service, Deployment: d}.Diagnose(ctx, a.view, a.Name, evidence)
		return new(found.Through(behind.Chain...)), err
	}
	return new(a.escalate(evidence + ": " + behind.Words).Through(behind.Chain...)), err
}

// diagnoseSilent asks the API itself, since its condition can be half a minute old.
func (a api) diagnoseSilent(ctx context.Context) (*plan.Diagnosis, error) {
	if a.view.Capture != nil {
		return nil, nil
	}
	answer := a.view.Fetch(ctx, answerLimit, a.path())
	timedOut := errors.Is(answer.Err, context.DeadlineExceeded) && !poll.Over(ctx)
	if !timedOut && answer.Status < http.StatusInternalServerError {
		return nil, rule.Optional("whether "+a.Name+" answers", answer.Err)
	}
	if !timedOut {
		lasts, err := a.view.Persists(ctx, func() (bool, error) {
			return a.view.Fetch(ctx, answerLimit, a.path()).Err != nil, nil
		})
		if !lasts {
			return nil, err
		}
	}
	return new(a.escalate(fmt.Sprintf("it is marked Available, and a request for %s fails: %v", a.path(), answer.Err))), nil
}

// diagnoseServing tells a backend that has just come back from one that the API server cannot use.
func (a api) diagnoseServing(
	ctx context.Context, evidence string, recent bool, service *corev1.Service, chain []plan.Object,
) (*plan.Diagnosis, error) {
	reach, err := a.view.ReachService(ctx, a.service, ptr.Deref(a.Fields.Spec.Service.Port, 443), a.path(), answerLimit)
	switch {
	case reach.FoundNoPod() && len(service.Spec.Selector) == 0:
		evidence += ": its endpoints are not pods, so whether the API server can reach them was not tried"
	case reach.FoundNoPod():
		evidence += ": its Service lists a ready endpoint that has no pod behind it on that port, so check that controller-manager " +
			"keeps the endpoints current"
	case reach.Failure != "":
		evidence += ": its Service has a ready endpoint, and the API server cannot reach it (" + reach.Failure + "), as behind a firewall"
	}
	// The probe does not verify the certificate, and has no credentials, so 401 and 403 are a healthy backend's answers.
	answers := err == nil && reach.Failure == "" && reach.Status != http.StatusNotFound && reach.Status < http.StatusInternalServerError
	if recent && answers && !strings.Contains(evidence, "x509") && !strings.Contains(evidence, "bad status") {
		return nil, plan.Unseen("the backend of " + a.Name + " is back, and the API server has yet to try it again")
	}
	return new(a.escalate(evidence).Through(chain...)), nil
}

func (a api) escalate(evidence string) plan.Diagnosis {
	return plan.Escalate(a.Name, evidence,
		"repair its backend, or delete it if that is gone for good; leave the namespaces' finalizers alone",
		a.view.Kubectl("get", "all", "-n", a.service.Namespace))
}
