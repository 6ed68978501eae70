package action

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
)

// AwaitWorkers waits for every kubelet. After a repair of etcd they are only just starting.
type AwaitWorkers struct{ wait }

func (AwaitWorkers) Met(ctx context.Context, s *access.Systems) error {
	workers, err := s.HostNames(ctx, format.RoleWorker)
	if err != nil {
		return err
	}
	for _, worker := range workers {
		kubelet := Monit{Host: worker, Job: "kubelet", Run: true}
		if err := kubelet.Met(ctx, s); err != nil {
			return err
		}
	}
	return nil
}

// RunErrand runs the add-ons errand, if its last run failed. The errand applies the Corefile and the DNS replicas again, over
// any edits of the site's: https://github.com/cloudfoundry-incubator/kubo-release/tree/master/jobs/apply-specs/templates
type RunErrand struct{ disruptive }

const errand = "apply-addons"

// The director calls the task of an errand done even if the errand's script failed, and counts the failures in its result.
var erroredResult = regexp.MustCompile(`[1-9]\d* errored`)

func (RunErrand) Prepare(ctx context.Context, s *access.Systems) (Apply, error) {
	tasks, err := access.BOSHRows[struct{ State, Description, Result string }](ctx, s, "tasks", "--recent=200")
	// The latest task comes first.
	for _, task := range tasks {
		if strings.HasPrefix(task.Description, "run errand "+errand) {
			failed := task.State != "done" || erroredResult.MatchString(task.Result)
			return onlyIf(failed, func(save Save) error { return runErrand(ctx, s, save) }), err
		}
	}
	return nil, err
}

func runErrand(ctx context.Context, s *access.Systems, save Save) error {
	for _, name := range []string{"coredns", "kube-dns"} {
		for _, obj := range []client.Object{&corev1.ConfigMap{}, &appsv1.Deployment{}} {
			err := s.Kube.Get(ctx, client.ObjectKey{Namespace: metav1.NamespaceSystem, Name: name}, obj)
			if err == nil {
				err = keep(save, obj)
			}
			if client.IgnoreNotFound(err) != nil {
				return fmt.Errorf("saving what the errand overwrites: %w", err)
			}
		}
	}
	_, err := s.RunBOSH(ctx, "run-errand", errand)
	return err
}

func (RunErrand) Commands(s *access.Systems) []string {
	return []string{text.Command("bosh", "-d", cmp.Or(s.BOSH, &format.BOSH{}).Deployment, "run-errand", errand)}
}
