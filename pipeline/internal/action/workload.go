package action

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/yaml"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
)

// Key is a namespace and a name.
type Key struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

// KeyOf names an object.
func KeyOf(obj client.Object) Key { return Key{obj.GetNamespace(), obj.GetName()} }

func get[T any, P interface {
	*T
	client.Object
}](ctx context.Context, s *access.Systems, key Key) (client.Client, P, error) {
	obj := P(new(T))
	c, err := s.Kube()
	if err == nil {
		err = c.Get(ctx, client.ObjectKey(key), obj)
	}
	return c, obj, err
}

// keep saves an object in a form that kubectl takes back.
func keep(c client.Client, save Save, obj client.Object) error {
	kind, err := apiutil.GVKForObject(obj, c.Scheme())
	obj = obj.DeepCopyObject().(client.Object)
	obj.GetObjectKind().SetGroupVersionKind(kind)
	obj.SetManagedFields(nil)
	obj.SetResourceVersion("")
	data, marshalErr := yaml.Marshal(obj)
	if err := errors.Join(err, marshalErr); err != nil {
		return err
	}
	return save(path.Join(kind.Kind, obj.GetNamespace(), obj.GetName()), data)
}

// Digest stands for a value that is too long to keep in a journal.
func Digest[T any](value T) string {
	data, _ := json.Marshal(value)
	return fmt.Sprintf("%.12x", sha256.Sum256(data))
}

// Scale sets a Deployment's replicas. Scaling up from zero is not needed once anyone else has done it.
type Scale struct {
	Deployment Key   `json:"deployment"`
	From       int32 `json:"from"`
	To         int32 `json:"to"`
}

func (a Scale) Needed(ctx context.Context, s *access.Systems) (bool, error) {
	_, d, err := get[appsv1.Deployment](ctx, s, a.Deployment)
	switch {
	case err != nil || *d.Spec.Replicas == a.To || a.From == 0 && *d.Spec.Replicas > 0:
		return false, err
	case *d.Spec.Replicas != a.From:
		return false, Changed(fmt.Sprintf("deployment %s now has %d replicas", d.Name, *d.Spec.Replicas))
	}
	return true, nil
}

func (a Scale) Do(ctx context.Context, s *access.Systems, save Save) error {
	c, d, err := get[appsv1.Deployment](ctx, s, a.Deployment)
	if err == nil {
		err = keep(c, save, d)
	}
	if err != nil {
		return err
	}
	return c.SubResource("scale").Patch(ctx, d, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, a.To)),
		client.WithSubResourceBody(&autoscalingv1.Scale{}))
}

// Met waits only for pods to go. Whether new ones work is for a later step to say.
func (a Scale) Met(ctx context.Context, s *access.Systems) error {
	if a.To > 0 {
		return nil
	}
	c, d, err := get[appsv1.Deployment](ctx, s, a.Deployment)
	if err != nil {
		return err
	}
	pods, err := access.PodsOf(ctx, c, d)
	if i := slices.IndexFunc(pods, func(p corev1.Pod) bool {
		return p.Status.Phase != corev1.PodFailed && p.Status.Phase != corev1.PodSucceeded
	}); i >= 0 {
		return fmt.Errorf("pod %s is still there", pods[i].Name)
	}
	return err
}

func (a Scale) Commands(s *access.Systems) []string {
	return []string{s.Kubectl("scale", "deployment", "-n", a.Deployment.Namespace, a.Deployment.Name, "--replicas="+strconv.Itoa(int(a.To)))}
}

// RollBack gives a Deployment the template of one of its ReplicaSets, if it still has the one whose digest is From.
type RollBack struct {
	Deployment Key    `json:"deployment"`
	From       string `json:"from"`
	ReplicaSet string `json:"replicaSet"`
	Revision   int    `json:"revision"`
	// Service makes it needless by having an endpoint, as it may after an earlier plan.
	Service Key `json:"service,omitzero"`
}

func (a RollBack) restored(ctx context.Context, s *access.Systems) (c client.Client, now, restored *appsv1.Deployment, err error) {
	c, now, err = get[appsv1.Deployment](ctx, s, a.Deployment)
	_, set, setErr := get[appsv1.ReplicaSet](ctx, s, Key{a.Deployment.Namespace, a.ReplicaSet})
	restored = now.DeepCopy()
	restored.Spec.Template = set.Spec.Template
	delete(restored.Spec.Template.Labels, appsv1.DefaultDeploymentUniqueLabelKey)
	return c, now, restored, errors.Join(err, setErr)
}

func (a RollBack) Needed(ctx context.Context, s *access.Systems) (bool, error) {
	c, now, restored, err := a.restored(ctx, s)
	switch {
	case err != nil || Digest(now.Spec.Template) == Digest(restored.Spec.Template):
		return false, err
	case Digest(now.Spec.Template) != a.From:
		return false, Changed("deployment " + now.Name + " has a newer revision")
	}
	serves, err := access.Serves(ctx, c, client.ObjectKey(a.Service))
	return !serves, err
}

func (a RollBack) Do(ctx context.Context, s *access.Systems, save Save) error {
	c, now, restored, err := a.restored(ctx, s)
	if err == nil {
		err = keep(c, save, now)
	}
	if err != nil {
		return err
	}
	return c.Patch(ctx, restored, client.MergeFrom(now))
}

func (a RollBack) Commands(s *access.Systems) []string {
	return []string{s.Kubectl("rollout", "undo", "-n", a.Deployment.Namespace, "deployment/"+a.Deployment.Name, "--to-revision="+strconv.Itoa(a.Revision))}
}

// EditConfigMap replaces one entry, if it is still the one whose digest is From.
type EditConfigMap struct {
	ConfigMap Key    `json:"configMap"`
	Entry     string `json:"entry"`
	From      string `json:"from"`
	To        string `json:"to"`
}

func (a EditConfigMap) Needed(ctx context.Context, s *access.Systems) (bool, error) {
	_, now, err := get[corev1.ConfigMap](ctx, s, a.ConfigMap)
	switch {
	case err != nil || now.Data[a.Entry] == a.To:
		return false, err
	case Digest(now.Data[a.Entry]) != a.From:
		return false, Changed("ConfigMap " + now.Name + " has been edited")
	}
	return true, nil
}

func (a EditConfigMap) Do(ctx context.Context, s *access.Systems, save Save) error {
	c, now, err := get[corev1.ConfigMap](ctx, s, a.ConfigMap)
	if err == nil {
		err = keep(c, save, now)
	}
	if err != nil || Digest(now.Data[a.Entry]) != a.From {
		return cmp.Or[error](err, Changed("ConfigMap "+now.Name+" has been edited"))
	}
	now.Data[a.Entry] = a.To
	return c.Update(ctx, now)
}

func (a EditConfigMap) Commands(s *access.Systems) []string {
	return []string{s.Kubectl("edit", "configmap", "-n", a.ConfigMap.Namespace, a.ConfigMap.Name)}
}

// AwaitService waits for a ready endpoint.
type AwaitService struct {
	wait
	Service Key `json:"service"`
}

func (a AwaitService) Met(ctx context.Context, s *access.Systems) error {
	c, err := s.Kube()
	if err != nil {
		return err
	}
	if serves, err := access.Serves(ctx, c, client.ObjectKey(a.Service)); err != nil || serves {
		return err
	}
	return fmt.Errorf("service %s has no ready endpoint", a.Service.Name)
}

// AwaitSettled waits until a webhook's backend has two replicas or more, and no cluster operator is Degraded about it.
type AwaitSettled struct {
	wait
	Deployment Key    `json:"deployment"`
	Hook       string `json:"hook"`
}

func (a AwaitSettled) Met(ctx context.Context, s *access.Systems) error {
	c, d, err := get[appsv1.Deployment](ctx, s, a.Deployment)
	if err != nil {
		return err
	}
	if *d.Spec.Replicas < 2 || d.Status.AvailableReplicas == 0 {
		return fmt.Errorf("deployment %s has %d of %d replicas available", d.Name, d.Status.AvailableReplicas, *d.Spec.Replicas)
	}
	operators, err := access.ListCustom[struct {
		Status struct {
			Conditions []struct{ Type, Status, Message string }
		}
	}](ctx, c, "config.openshift.io", "ClusterOperator")
	for _, operator := range operators {
		for _, c := range operator.Fields.Status.Conditions {
			if c.Type == "Degraded" && c.Status == "True" && strings.Contains(c.Message, a.Hook) {
				return errors.New(c.Message)
			}
		}
	}
	return err
}
