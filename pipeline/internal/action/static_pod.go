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
	c, err := s.Kube()
	if err != nil {
		return false, err
	}
	lapsed, err := access.Lapsed(ctx, c)
	if err != nil {
		return false, fmt.Errorf("reading the lease of %s: %w", a.Component, err)
	}
	return slices.ContainsFunc(lapsed, func(lease coordinationv1.Lease) bool { return lease.Name == a.Component }), nil
}

func (a RestartStaticPod) Needed(ctx context.Context, s *access.Systems) (bool, error) {
	lapsed, err := a.lapsed(ctx, s)
	if !lapsed {
		return false, err
	}
	expired, err := ExpiredCertificates(ctx, s, a.Host)
	if err != nil {
		return false, err
	}
	if slices.Contains(expired, KubeconfigOf(a.Component)) {
		return false, Changed("its certificate on disk has expired, so a restart would change nothing")
	}
	return true, nil
}

func (a RestartStaticPod) Do(ctx context.Context, s *access.Systems, _ Save) error {
	_, err := s.Run(ctx, a.Host, a.command())
	return err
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
