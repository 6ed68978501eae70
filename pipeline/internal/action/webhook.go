package action

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/internal/plumbing/manifest"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
)

// read returns nil for an object that is gone.
func read(ctx context.Context, s *access.Systems, ref access.Ref) (client.Client, *unstructured.Unstructured, error) {
	c, err := s.Kube()
	if err != nil {
		return nil, nil, err
	}
	obj, err := ref.Get(ctx, c)
	if err != nil {
		return c, nil, client.IgnoreNotFound(err)
	}
	return c, obj, nil
}

// SetPolicy sets the failurePolicy of some webhooks. Ignore is not needed once their Service answers.
type SetPolicy struct {
	Configuration access.Ref                    `json:"configuration"`
	Hooks         []string                      `json:"hooks"`
	Service       Key                           `json:"service"`
	To            admissionv1.FailurePolicyType `json:"to"`
}

// differing leaves out a webhook that is gone, which a patch would add again.
func (a SetPolicy) differing(obj *unstructured.Unstructured) (names []string, err error) {
	var configuration struct {
		Webhooks []admissionv1.ValidatingWebhook
	}
	err = manifest.Convert(obj, &configuration)
	for _, hook := range configuration.Webhooks {
		if slices.Contains(a.Hooks, hook.Name) && ptr.Deref(hook.FailurePolicy, admissionv1.Fail) != a.To {
			names = append(names, hook.Name)
		}
	}
	return names, err
}

func (a SetPolicy) patch(names []string) string {
	var hooks []string
	for _, name := range names {
		hooks = append(hooks, fmt.Sprintf(`{"name":%q,"failurePolicy":%q}`, name, a.To))
	}
	return `{"webhooks":[` + strings.Join(hooks, ",") + `]}`
}

func (a SetPolicy) Needed(ctx context.Context, s *access.Systems) (bool, error) {
	c, obj, err := read(ctx, s, a.Configuration)
	if obj == nil {
		return false, err
	}
	names, err := a.differing(obj)
	if err != nil || len(names) == 0 || a.To == admissionv1.Fail {
		return len(names) > 0, err
	}
	serves, err := access.Serves(ctx, c, client.ObjectKey(a.Service))
	return !serves, err
}

func (a SetPolicy) Do(ctx context.Context, s *access.Systems, save Save) error {
	c, obj, err := read(ctx, s, a.Configuration)
	if obj == nil {
		return err
	}
	names, err := a.differing(obj)
	if err := errors.Join(err, keep(c, save, obj)); err != nil || len(names) == 0 {
		return err
	}
	return c.Patch(ctx, obj, client.RawPatch(types.StrategicMergePatchType, []byte(a.patch(names))))
}

func (a SetPolicy) Commands(s *access.Systems) []string {
	return []string{s.Kubectl("patch", strings.ToLower(a.Configuration.Kind), a.Configuration.Name, "-p", a.patch(a.Hooks))}
}

// Wake annotates a Deployment's ReplicaSets, whose backoff after many refusals can be a quarter of an hour.
type Wake struct {
	Deployment Key `json:"deployment"`
}

func (a Wake) waiting(ctx context.Context, s *access.Systems) (client.Client, []appsv1.ReplicaSet, error) {
	c, d, err := get[appsv1.Deployment](ctx, s, a.Deployment)
	if err != nil {
		return nil, nil, err
	}
	sets, err := access.ReplicaSetsOf(ctx, c, d)
	return c, slices.DeleteFunc(sets, func(set appsv1.ReplicaSet) bool { return set.Status.Replicas >= *set.Spec.Replicas }), err
}

func (a Wake) Needed(ctx context.Context, s *access.Systems) (bool, error) {
	_, sets, err := a.waiting(ctx, s)
	return len(sets) > 0, err
}

func (a Wake) Do(ctx context.Context, s *access.Systems, save Save) error {
	c, sets, err := a.waiting(ctx, s)
	for _, set := range sets {
		if err = cmp.Or(err, keep(c, save, &set)); err == nil {
			err = access.Merge(ctx, c, &set, fmt.Sprintf(`{"metadata":{"annotations":{"relapse/retried-at":%q}}}`, time.Now().Format(time.RFC3339Nano)))
		}
	}
	return err
}

func (a Wake) Commands(s *access.Systems) []string {
	return []string{s.Kubectl("rollout", "restart", "-n", a.Deployment.Namespace, "deployment/"+a.Deployment.Name)}
}

// ReplacePods deletes the pods that ask for a webhook and have come since it was found dead, if a controller will create them again.
// It goes by the API server's clock: Newest is when the last earlier one was created, and Known are all of that second.
type ReplacePods struct {
	Hooks  []string    `json:"hooks"`
	Newest time.Time   `json:"newest"`
	Known  []types.UID `json:"known,omitempty"`
	// Except is the backend's own namespace: deleting its pod would bring the deadlock back.
	Except string `json:"except,omitempty"`
}

// ReplaceLaterThan replaces the pods that are not among these.
func ReplaceLaterThan(users access.Users, hooks []string, except string) ReplacePods {
	a := ReplacePods{Hooks: hooks, Except: except}
	for _, user := range users.Of(hooks) {
		if user.Created.After(a.Newest) {
			a.Newest, a.Known = user.Created, nil
		}
		if user.Kind == "Pod" && user.Created.Equal(a.Newest) {
			a.Known = append(a.Known, user.UID)
		}
	}
	return a
}

func (a ReplacePods) admitted(ctx context.Context, s *access.Systems) ([]*access.User, error) {
	c, err := s.Kube()
	if err != nil {
		return nil, err
	}
	users, err := access.ListUsers(ctx, c)
	return slices.DeleteFunc(users.Of(a.Hooks), func(u *access.User) bool {
		return !u.Controlled || u.Namespace == a.Except || u.Created.Before(a.Newest) || slices.Contains(a.Known, u.UID)
	}), err
}

func (a ReplacePods) Needed(ctx context.Context, s *access.Systems) (bool, error) {
	pods, err := a.admitted(ctx, s)
	return len(pods) > 0, err
}

func (a ReplacePods) Do(ctx context.Context, s *access.Systems, save Save) error {
	pods, err := a.admitted(ctx, s)
	for _, pod := range pods {
		err = cmp.Or(err, remove(ctx, s, save, pod.Ref))
	}
	return err
}

func (a ReplacePods) Commands(s *access.Systems) []string {
	return []string{s.Kubectl("get", "pods", "-A", "--sort-by=.metadata.creationTimestamp") + "  # and delete those that asked for the webhook meanwhile"}
}

// remove deletes that very object, and no successor of its name.
func remove(ctx context.Context, s *access.Systems, save Save, ref access.Ref) error {
	c, obj, err := read(ctx, s, ref)
	if obj == nil || obj.GetUID() != ref.UID {
		return err
	}
	if err := keep(c, save, obj); err != nil {
		return err
	}
	return client.IgnoreNotFound(c.Delete(ctx, obj, client.Preconditions{UID: &ref.UID}))
}

// DeleteConfiguration removes a webhook configuration that still has no backend and no user.
type DeleteConfiguration struct {
	Configuration access.Ref `json:"configuration"`
	Hooks         []string   `json:"hooks"`
	Service       Key        `json:"service"`
}

func (a DeleteConfiguration) Needed(ctx context.Context, s *access.Systems) (bool, error) {
	_, obj, err := read(ctx, s, a.Configuration)
	if obj == nil {
		return false, err
	} else if obj.GetUID() != a.Configuration.UID {
		return false, Changed(obj.GetName() + " has been created again")
	}
	view := s.Look(ctx)
	users, usersErr := view.Users()
	serving, servingErr := view.Serving()
	services, servicesErr := view.Services()
	backend, err := view.Behind(cmp.Or(services[client.ObjectKey(a.Service)], &corev1.Service{}))
	if err := errors.Join(err, usersErr, servingErr, servicesErr); err != nil {
		return false, err
	}
	if backend != nil || serving[client.ObjectKey(a.Service)] || len(users.Of(a.Hooks)) > 0 {
		return false, Changed(obj.GetName() + " now has a backend or a user")
	}
	return true, nil
}

func (a DeleteConfiguration) Do(ctx context.Context, s *access.Systems, save Save) error {
	return remove(ctx, s, save, a.Configuration)
}

func (a DeleteConfiguration) Commands(s *access.Systems) []string {
	return []string{s.Kubectl("delete", strings.ToLower(a.Configuration.Kind), a.Configuration.Name)}
}
