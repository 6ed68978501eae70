package controlplane

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/relapse-harness/relapse/sim/internal/backend"
)

func TestAnInformerWaitsNoLongerAfterManyFailures(t *testing.T) {
	upstream := longestReconnect
	t.Cleanup(func() { longestReconnect = upstream })
	ReconnectPromptly()
	synctest.Test(t, func(t *testing.T) {
		g := NewWithT(t)
		lists, down := 0, errors.New("the API server is down")
		source := &cache.ListWatch{
			ListWithContextFunc: func(context.Context, metav1.ListOptions) (runtime.Object, error) {
				lists++
				return nil, down
			},
			WatchFuncWithContext: func(context.Context, metav1.ListOptions) (watch.Interface, error) { return nil, down },
		}
		const outage = time.Minute
		ctx, cancel := context.WithTimeout(t.Context(), outage)
		defer cancel()
		informer := cache.NewSharedInformer(source, &corev1.Pod{}, 0)
		// The usual handler limits its rate by the real clock.
		g.Expect(informer.SetWatchErrorHandler(func(*cache.Reflector, error) {})).To(Succeed())
		informer.RunWithContext(ctx)
		g.Expect(lists).To(BeNumerically(">=", int(outage/(2*backend.Reconnect))))
	})
}
