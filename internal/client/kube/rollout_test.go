package kube

import (
	"fmt"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestRolledOutGivesOnlyTheNumberThatIsWrong(t *testing.T) {
	for _, c := range []struct {
		observed                int64
		all, updated, available int32
		want                    string
	}{
		{2, 2, 2, 2, "<nil>"},
		{1, 2, 2, 2, "deployment a/b has a change that its controller has not yet seen"},
		{2, 2, 0, 2, "deployment a/b has only 0 of 2 pods of its present template"},
		{2, 3, 2, 2, "deployment a/b still has 1 pod of an earlier template, which its new pods have not replaced"},
		{2, 3, 3, 3, "deployment a/b still has 3 pods, and wants only 2"},
		{2, 2, 2, 1, "deployment a/b has only 1 of 2 pods available"},
		{2, 2, 2, 3, "deployment a/b has a status that cannot be true: 3 of 2 pods are available"},
	} {
		err := RolledOut(&appsv1.Deployment{
			ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: "b", Generation: 2},
			Spec:       appsv1.DeploymentSpec{Replicas: new(int32(2))},
			Status: appsv1.DeploymentStatus{
				ObservedGeneration: c.observed, Replicas: c.all, UpdatedReplicas: c.updated, AvailableReplicas: c.available,
			},
		})
		if got := fmt.Sprint(err); got != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}
