package access

import (
	"context"
	"fmt"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// LeaderLeases reads the leases of controller-manager and the scheduler. A cluster without leader election has none.
func LeaderLeases(ctx context.Context, c client.Reader) (leases []coordinationv1.Lease, err error) {
	for _, name := range []string{"kube-controller-manager", "kube-scheduler"} {
		var lease coordinationv1.Lease
		err := c.Get(ctx, client.ObjectKey{Namespace: metav1.NamespaceSystem, Name: name}, &lease)
		switch {
		case apierrors.IsNotFound(err):
		case err != nil:
			return nil, err
		case lease.Name != name:
			return nil, fmt.Errorf("the answer for lease %s is not that lease", name)
		default:
			leases = append(leases, lease)
		}
	}
	return leases, nil
}

// Overdue is how long ago a lease ran out. It is 0 or less for one that is current, or that has never been held.
func Overdue(lease *coordinationv1.Lease, now time.Time) time.Duration {
	if lease.Spec.RenewTime == nil {
		return 0
	}
	return now.Sub(lease.Spec.RenewTime.Time) - time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0))*time.Second
}

// Lapsed lists the control plane's leases that nobody renews, by the API server's clock.
func (s *Systems) Lapsed(ctx context.Context) ([]coordinationv1.Lease, error) {
	leases, err := LeaderLeases(ctx, s.Kube)
	return slices.DeleteFunc(leases, func(lease coordinationv1.Lease) bool { return Overdue(&lease, s.LeaseTime()) <= 0 }), err
}
