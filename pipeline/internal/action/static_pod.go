package action

import (
	"context"
	"fmt"
	"slices"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
)

// KubeconfigOf is kubeadm's name for the certificate of kube-controller-manager or kube-scheduler.
func KubeconfigOf(component string) string { return strings.TrimPrefix(component, "kube-") + ".conf" }

// RestartStaticPod stops the container of a component whose lease has lapsed, so that the kubelet starts it with the files on disk.
// Unlike a manifest that is moved away, that leaves nothing to put back if heal is interrupted.
type RestartStaticPod struct {
	Host string `json:"host"`
	// Component is kube-controller-manager or kube-scheduler.
	Component string `json:"component"`
}

func (a RestartStaticPod) command() string {
	return "sudo crictl stop $(sudo crictl ps -q --name " + text.Word(a.Component) + ")"
}

func (a RestartStaticPod) lapsed(ctx context.Context, s *access.Systems) (bool, error) {
	lapsed, err := s.Lapsed(ctx)
	if err != nil {
		return false, fmt.Errorf("reading the lease of %s: %w", a.Component, err)
	}
	return slices.ContainsFunc(lapsed, func(lease coordinationv1.Lease) bool { return lease.Name == a.Component }), nil
}

func (a RestartStaticPod) Prepare(ctx context.Context, s *access.Systems) (Apply, error) {
	lapsed, err := a.lapsed(ctx, s)
	if !lapsed {
		return nil, err
	}
	expired, err := ExpiredCertificates(ctx, s, a.Host)
	if slices.Contains(expired, KubeconfigOf(a.Component)) {
		return nil, Changed("its certificate on disk has expired, so a restart would change nothing")
	}
	return onHost(ctx, s, a.Host, a.command()), err
}

func (a RestartStaticPod) Met(ctx context.Context, s *access.Systems) error {
	lapsed, err := a.lapsed(ctx, s)
	if lapsed {
		return fmt.Errorf("nobody renews lease %s", a.Component)
	}
	return err
}

func (a RestartStaticPod) Commands(s *access.Systems) []string {
	return []string{s.Remote(a.Host, a.command())}
}
