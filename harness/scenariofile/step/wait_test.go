package step

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
)

func TestARolloutIsBelievedOnlyIfItsPodsShowIt(t *testing.T) {
	template := func(image string) corev1.PodTemplateSpec {
		return corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{{Image: image}}}}
	}
	set := func(hash string) client.Object {
		meta := metav1.ObjectMeta{Namespace: "shop", Name: "web-" + hash, UID: types.UID(hash)}
		return &appsv1.ReplicaSet{ObjectMeta: meta, Spec: appsv1.ReplicaSetSpec{Template: template(hash)}}
	}
	pod := func(name, hash string, ready corev1.ConditionStatus) client.Object {
		return &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: "shop", Name: name, Labels: map[string]string{appsv1.DefaultDeploymentUniqueLabelKey: hash},
				OwnerReferences: []metav1.OwnerReference{{Name: "web-" + hash, UID: types.UID(hash), Controller: new(true)}},
			},
			Status: corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: ready}}},
		}
	}
	bare := pod("b", "new", "True")
	bare.SetOwnerReferences(nil)
	for _, c := range []struct {
		second client.Object
		want   OmegaMatcher
	}{
		{pod("b", "new", "True"), Succeed()},
		{pod("b", "new", "False"), MatchError("pod shop/b is not ready")},
		{pod("b", "old", "True"), MatchError("pod shop/b is not of its Deployment's present template")},
		{bare, MatchError("deployment shop/web has 1 of 2 pods, whatever its status says")},
	} {
		synctest.Test(t, func(t *testing.T) {
			deployment := &appsv1.Deployment{
				ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web"},
				Spec:       appsv1.DeploymentSpec{Replicas: new(int32(2)), Template: template("new")},
				Status:     appsv1.DeploymentStatus{Replicas: 2, UpdatedReplicas: 2, AvailableReplicas: 2},
			}
			cluster := fake.NewClientBuilder().WithObjects(deployment, set("old"), set("new"), pod("a", "new", "True"), c.second).Build()
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			NewWithT(t).Expect(performUntil(ctx, "rolledOut: shop/web", cluster)).To(c.want)
		})
	}
}

func TestAWaitReadsAgainWhenItsObjectsChangeAndPollsIfItCannotWatch(t *testing.T) {
	const arrival = 1500 * time.Millisecond
	for _, canWatch := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			g, reads := NewWithT(t), 0
			cluster := fake.NewClientBuilder().WithInterceptorFuncs(interceptor.Funcs{
				List: func(ctx context.Context, c client.WithWatch, list client.ObjectList, options ...client.ListOption) error {
					reads++
					return c.List(ctx, list, options...)
				},
				Watch: func(ctx context.Context, c client.WithWatch, list client.ObjectList, _ ...client.ListOption) (watch.Interface, error) {
					if !canWatch {
						return nil, errors.New("no watch")
					}
					return c.Watch(ctx, list)
				},
			}).Build()
			began := time.Now()
			time.AfterFunc(arrival, func() {
				g.Expect(cluster.Create(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "new"}})).To(Succeed())
			})
			g.Expect(perform("{wait: true, get: [{kind: Node}], cel: objects.size() == 1}", cluster)).To(Succeed())
			g.Expect(time.Since(began)).To(BeNumerically("~", arrival, 300*time.Millisecond))
			g.Expect(reads < 6).To(Equal(canWatch), "it read %d times", reads)
		})
	}
}
