package action

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
)

// DeletePods deletes those very pods, for their controller to replace.
type DeletePods struct {
	Pods []access.Ref `json:"pods"`
}

// Replace is for pods that have been read.
func Replace(pods ...corev1.Pod) (a DeletePods) {
	for _, pod := range pods {
		a.Pods = append(a.Pods, access.Ref{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID})
	}
	return a
}

func (a DeletePods) Needed(ctx context.Context, s *access.Systems) (bool, error) {
	for _, ref := range a.Pods {
		if _, pod, err := read(ctx, s, ref); err != nil || pod != nil && pod.GetUID() == ref.UID && pod.GetDeletionTimestamp() == nil {
			return true, err
		}
	}
	return false, nil
}

func (a DeletePods) Do(ctx context.Context, s *access.Systems, save Save) (err error) {
	for _, ref := range a.Pods {
		err = cmp.Or(err, remove(ctx, s, save, ref))
	}
	return err
}

func (a DeletePods) Commands(s *access.Systems) (commands []string) {
	for _, ref := range a.Pods {
		commands = append(commands, s.Kubectl("delete", "pod", "-n", ref.Namespace, ref.Name))
	}
	return commands
}

// AwaitRollout waits until a Deployment has all its replicas, new and available, and no others.
type AwaitRollout struct {
	wait
	Deployment Key `json:"deployment"`
}

func (a AwaitRollout) Met(ctx context.Context, s *access.Systems) error {
	_, d, err := get[appsv1.Deployment](ctx, s, a.Deployment)
	if err != nil {
		return err
	}
	if want, now := *d.Spec.Replicas, d.Status; now.UpdatedReplicas != want || now.AvailableReplicas != want || now.Replicas != want {
		return fmt.Errorf("deployment %s has %d updated and %d available of %d replicas", d.Name, now.UpdatedReplicas, now.AvailableReplicas, want)
	}
	return nil
}

// DeleteAPIService removes one whose Service still does not exist.
type DeleteAPIService struct {
	APIService access.Ref `json:"apiService"`
	Service    Key        `json:"service"`
}

func (a DeleteAPIService) Needed(ctx context.Context, s *access.Systems) (bool, error) {
	if _, obj, err := read(ctx, s, a.APIService); obj == nil {
		return false, err
	} else if obj.GetUID() != a.APIService.UID {
		return false, Changed(obj.GetName() + " has been created again")
	}
	_, _, err := get[corev1.Service](ctx, s, a.Service)
	if err == nil {
		return false, Changed("service " + a.Service.Name + " is back")
	}
	return apierrors.IsNotFound(err), client.IgnoreNotFound(err)
}

func (a DeleteAPIService) Do(ctx context.Context, s *access.Systems, save Save) error {
	return remove(ctx, s, save, a.APIService)
}

func (a DeleteAPIService) Commands(s *access.Systems) []string {
	return []string{s.Kubectl("delete", "apiservice", a.APIService.Name)}
}

// DeadSession is vCenter's answer to a call in a session that it has forgotten.
const DeadSession = "The session is not authenticated"

// Failing lists the attachments whose error has these words.
func Failing(ctx context.Context, c client.Client, words string) ([]Attachment, error) {
	all, err := Attachments(ctx, c)
	return slices.DeleteFunc(all, func(a Attachment) bool { return !strings.Contains(a.Fields.Status.Error, words) }), err
}

// AwaitSession waits until no attachment fails on a dead session.
type AwaitSession struct{ wait }

func (AwaitSession) Met(ctx context.Context, s *access.Systems) error {
	c, err := s.Kube()
	if err != nil {
		return err
	}
	failing, err := Failing(ctx, c, DeadSession)
	if len(failing) > 0 {
		return fmt.Errorf("attachment %s: %s", failing[0].Key(), failing[0].Fields.Status.Error)
	}
	return err
}
