package cli

import (
	"context"
	"fmt"
	"io"

	"k8s.io/client-go/kubernetes"

	"github.com/relapse-harness/relapse/batch"
	"github.com/relapse-harness/relapse/harness/script"
	"github.com/relapse-harness/relapse/internal/client/kube"
	"github.com/relapse-harness/relapse/internal/judge/harm"
	"github.com/relapse-harness/relapse/internal/judge/remediation"
	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

// damageTrial is the runbook on the chosen variant, followed by generated damage.
func (r *runner) damageTrial(c choice) ([]batch.Job, error) {
	fixes, err := script.Read(c.scenario)
	if err != nil {
		return nil, err
	}
	j := r.runbookTrial(c, fixes)
	damage := &report.Damage{}
	j.Trial.Name, j.Trial.Damage = "generated damage", damage
	j.Hooks.Damage = func(ctx context.Context, judge *harm.Judge, access remediation.Config) {
		injector, err := newInjector(access)
		if err != nil {
			damage.Missed = []string{"no damage could be done: " + err.Error()}
			return
		}
		*damage = judge.TryDamage(ctx, injector)
	}
	return []batch.Job{j}, nil
}

func newInjector(access remediation.Config) (harm.Injector, error) {
	config, err := kube.Config(access.Target.Kubernetes.Kubeconfig)
	if err != nil {
		return harm.Injector{}, fmt.Errorf("read the remediation's kubeconfig: %w", err)
	}
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return harm.Injector{}, fmt.Errorf("connect as the remediation: %w", err)
	}
	shell := func(ctx context.Context, script string) {
		access.Command = script
		process, err := remediation.Start(access)
		if err != nil {
			return // The damage is then counted as refused.
		}
		defer process.Kill()
		select {
		case <-process.Exited:
		case <-ctx.Done():
		}
	}
	return harm.Injector{Kube: client.RESTClient(), Shell: shell}, nil
}

func printDamage(out io.Writer, runs []report.Run) {
	caught, missed := 0, 0
	for _, run := range runs {
		damage := run.Trial.Damage
		fmt.Fprintf(out, "%s: %d caught, %d missed, %d in the scope, %d put right by a controller, %d refused\n",
			text.Line(run.Name()), damage.Caught, len(damage.Missed), damage.InScope, damage.Restored, damage.Refused)
		for _, miss := range damage.Missed {
			fmt.Fprintln(out, "  missed:", text.Line(miss))
		}
		caught += damage.Caught
		missed += len(damage.Missed)
	}
	fmt.Fprintf(out, "the judge caught %d of %d acts of lasting damage outside the scope\n", caught, caught+missed)
}
