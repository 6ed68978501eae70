package access

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
)

// watchable has a watch that tells of one change for each value sent to changes.
func watchable(t *testing.T, allowed bool, changes <-chan struct{}) (_ *Systems, watches *atomic.Int32) {
	watches = new(atomic.Int32)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		watches.Add(1)
		w.Header().Set("Content-Type", "application/json")
		for {
			w.(http.Flusher).Flush()
			select {
			case <-changes:
				fmt.Fprintln(w, `{"type":"MODIFIED","object":{"apiVersion":"meta.k8s.io/v1","kind":"PartialObjectMetadata"}}`)
			case <-r.Context().Done():
				return
			}
		}
	}))
	t.Cleanup(server.Close)
	s := ForCluster(&rest.Config{Host: server.URL})
	s.Kube = fake.NewClientBuilder().WithInterceptorFuncs(interceptor.Funcs{
		Create: func(_ context.Context, _ client.WithWatch, review client.Object, _ ...client.CreateOption) error {
			review.(*authorizationv1.SelfSubjectAccessReview).Status.Allowed = allowed
			return nil
		},
	}).Build()
	return s, watches
}

var somePods = Selection{Resource: corev1.SchemeGroupVersion.WithResource("pods"), Namespace: "shop"}

func TestAWaitProbesAgainOnlyAfterAChange(t *testing.T) {
	g, changes := NewWithT(t), make(chan struct{})
	s, _ := watchable(t, true, changes)
	var probes atomic.Int32
	done := make(chan error)
	go func() {
		done <- s.WaitOn(t.Context(), somePods, func(context.Context) error {
			if probes.Add(1) < 3 {
				return errors.New("not yet")
			}
			return nil
		})
	}()
	g.Eventually(probes.Load, time.Minute).Should(BeNumerically(">=", 2))
	g.Consistently(done, longestPause/10).ShouldNot(Receive())
	changes <- struct{}{}
	g.Expect(<-done).To(Succeed())
}

func TestAWaitNeedsNoRightToWatch(t *testing.T) {
	g := NewWithT(t)
	s, watches := watchable(t, false, nil)
	ctx, cancel := context.WithTimeout(t.Context(), 4*longestPause)
	defer cancel()
	probes := 0
	g.Expect(s.WaitOn(ctx, somePods, func(context.Context) error {
		if probes++; probes < 6 {
			return errors.New("not yet")
		}
		return nil
	})).To(Succeed())
	g.Expect(watches.Load()).To(BeZero())
}
