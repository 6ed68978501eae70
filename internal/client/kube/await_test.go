package kube

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
)

// server has one pod, counts the reads, and leaves the events of its watches to the test.
type server struct {
	client.WithWatch
	reads   int
	down    error
	watches chan *watch.RaceFreeFakeWatcher
	// versions are those that the watches began at.
	versions []string
}

func pod(name string, phase corev1.PodPhase) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name}, Status: corev1.PodStatus{Phase: phase}}
}

func newServer() *server {
	s := &server{watches: make(chan *watch.RaceFreeFakeWatcher, 1)}
	s.WithWatch = fake.NewClientBuilder().WithObjects(pod("web", corev1.PodPending)).WithInterceptorFuncs(interceptor.Funcs{
		Get: func(ctx context.Context, c client.WithWatch, key client.ObjectKey, obj client.Object, _ ...client.GetOption) error {
			s.reads++
			return c.Get(ctx, key, obj)
		},
		List: func(ctx context.Context, c client.WithWatch, list client.ObjectList, _ ...client.ListOption) error {
			s.reads++
			return errors.Join(s.down, c.List(ctx, list))
		},
		Watch: func(ctx context.Context, _ client.WithWatch, _ client.ObjectList, options ...client.ListOption) (watch.Interface, error) {
			w := watch.NewRaceFreeFake()
			context.AfterFunc(ctx, w.Stop)
			s.versions = append(s.versions, new(client.ListOptions).ApplyOptions(options).Raw.ResourceVersion)
			s.watches <- w
			return w, nil
		},
	}).Build()
	return s
}

func TestAwaitObjectReadsOnceAndThenFollowsEvents(t *testing.T) {
	g, s, web := NewWithT(t), newServer(), pod("web", "")
	go func() {
		w := <-s.watches
		w.Modify(pod("web", corev1.PodRunning))
		w.Delete(pod("web", corev1.PodSucceeded))
	}()
	var seen []corev1.PodPhase
	g.Expect(AwaitObject(t.Context(), s, web, func(missing error) error {
		if apierrors.IsNotFound(missing) {
			return nil
		}
		seen = append(seen, web.Status.Phase)
		return errors.New("it is still there")
	})).To(Succeed())
	g.Expect(seen).To(HaveExactElements(corev1.PodPending, corev1.PodRunning))
	g.Expect(s.reads).To(Equal(1))
}

func TestAwaitObjectOutlastsAVersionThatIsTooOld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, s, web := NewWithT(t), newServer(), pod("web", "")
		go func() {
			(<-s.watches).Error(&metav1.Status{Reason: metav1.StatusReasonExpired})
			(<-s.watches).Add(pod("web", corev1.PodFailed))
		}()
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		err := AwaitObject(ctx, s, web, func(error) error { return errors.New(string(web.Status.Phase)) })
		g.Expect(err).To(MatchError("Failed"))
		g.Expect(s.versions).To(HaveExactElements(Not(BeEmpty()), BeEmpty()))
	})
}

func TestAwaitListFollowsEvents(t *testing.T) {
	g, s := NewWithT(t), newServer()
	go func() {
		w := <-s.watches
		w.Add(pod("db", corev1.PodPending))
		w.Modify(pod("db", corev1.PodRunning))
		w.Delete(pod("web", corev1.PodPending))
	}()
	var pods corev1.PodList
	var sizes []int
	g.Expect(AwaitList(t.Context(), s, &pods, func() error {
		sizes = append(sizes, len(pods.Items))
		if len(sizes) < 4 {
			return errors.New("more is to come")
		}
		return nil
	})).To(Succeed())
	g.Expect(sizes).To(Equal([]int{1, 2, 2, 1}))
	g.Expect(pods.Items).To(ConsistOf(*pod("db", corev1.PodRunning)))
	g.Expect(s.reads).To(Equal(1))
}

func TestAMirrorAnswersOnlyWhileItsWatchLasts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, s := NewWithT(t), newServer()
		mirror := NewMirror(s)
		read := func() ([]*corev1.Pod, error) {
			synctest.Wait()
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			return Mirrored[corev1.Pod](ctx, mirror)
		}
		g.Expect(read()).To(HaveLen(1))
		w := <-s.watches
		w.Add(pod("db", corev1.PodRunning))
		g.Expect(read()).To(HaveExactElements(HaveField("Name", "db"), HaveField("Name", "web")))
		w.Delete(pod("web", corev1.PodPending))
		g.Expect(read()).To(HaveExactElements(HaveField("Name", "db")))
		g.Expect(s.reads).To(Equal(1))

		s.down = errors.New("connection refused")
		w.Stop()
		g.Expect(read()).Error().To(MatchError(s.down))
	})
}
