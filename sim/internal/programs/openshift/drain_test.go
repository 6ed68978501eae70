package openshift

import (
	"context"
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
)

func TestAnEditDoesNotCutAnEvictionShort(t *testing.T) {
	ctx, edit := context.WithCancel(t.Context())
	defer edit()
	evictions := 0
	in := &installer{kube: fake.NewClientBuilder().WithInterceptorFuncs(interceptor.Funcs{
		SubResourceCreate: func(ctx context.Context, _ client.Client, _ string, _, body client.Object, _ ...client.SubResourceCreateOption) error {
			if len(body.(*policyv1.Eviction).DeleteOptions.DryRun) == 0 {
				evictions++
				edit()
			}
			return ctx.Err()
		},
	}).Build()}
	if err := in.evict(ctx, &corev1.Pod{}, func(*corev1.Node) bool { return true }); err != nil || evictions != 1 {
		t.Errorf("%d evictions, error %v; want one that finishes", evictions, err)
	}
}
