package bosh

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/kubectl/pkg/polymorphichelpers"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/internal/client/kube"
	"github.com/relapse-harness/relapse/internal/protocol/fixture"
)

const (
	errandName = "apply-addons"
	// OperatorPatience multiplies the add-on's deadline when the operator runs the errand.
	OperatorPatience = 10
	// Hurry divides that deadline for an errand that is meant to fail.
	Hurry = 3
	// specsTimeout is the errand's own limit. The Deployment's progress deadline comes first.
	specsTimeout = 1200 * time.Second
)

func (d *Deployment) applyAddons(t *task, addon fixture.DNSAddon) error {
	ctx, cancel := context.WithTimeout(d.ctx, specsTimeout)
	defer cancel()
	t.say("Running errand: %s", errandName)
	if err := d.rollOut(ctx, t, addon); err != nil {
		fmt.Fprintf(t.out, "error: %v\n", err)
		return fmt.Errorf("failed to start all system specs after %.0f with exit code 1", specsTimeout.Seconds())
	}
	return nil
}

func (d *Deployment) rollOut(ctx context.Context, t *task, addon fixture.DNSAddon) error {
	if d.Settings().PostDeploy {
		// The task number makes each run a new rollout, with a deadline of its own.
		addon.Revision = strconv.Itoa(t.id)
		if err := kube.Apply(ctx, d.Kube, errandName, addon.Manifests()); err != nil {
			return err
		}
		fmt.Fprintf(t.out, "deployment.apps/%s created\n", fixture.DNSDeployment.Name)
	}
	// This is the code behind kubectl rollout status.
	var outcome error
	var said string
	err := kube.Await(ctx, d.Kube, &appsv1.DeploymentList{}, func(ctx context.Context) error {
		deployment := &unstructured.Unstructured{}
		deployment.SetGroupVersionKind(appsv1.SchemeGroupVersion.WithKind("Deployment"))
		outcome = d.Kube.Get(ctx, fixture.DNSDeployment, deployment)
		if outcome != nil {
			return client.IgnoreNotFound(outcome)
		}
		var status string
		var done bool
		status, done, outcome = (&polymorphichelpers.DeploymentStatusViewer{}).Status(deployment, 0)
		if status != said {
			said = status
			fmt.Fprint(t.out, status)
		}
		if done || outcome != nil {
			return nil
		}
		return errors.New(status)
	}, kube.Named(fixture.DNSDeployment)...)
	return cmp.Or(err, outcome)
}
