package action

import (
	"cmp"
	"context"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
)

// Delete saves an object and deletes it. It never deletes a successor that has the same name.
type Delete struct {
	Object access.Ref `json:"object"`
}

func (a Delete) Prepare(ctx context.Context, s *access.Systems) (Apply, error) {
	obj, err := read(ctx, s, a.Object)
	if obj == nil {
		return nil, err
	}
	if obj.GetUID() != a.Object.UID {
		return nil, Changed(obj.GetName() + " has been created again")
	}
	return onlyIf(obj.GetDeletionTimestamp() == nil, saving(obj, func() error {
		return client.IgnoreNotFound(s.Kube.Delete(ctx, obj, client.Preconditions{UID: &a.Object.UID}))
	})), nil
}

func (a Delete) Commands(s *access.Systems) []string { return []string{kubectl(s, "delete", a.Object)} }

// DeleteAPIService removes an APIService whose Service still does not exist.
type DeleteAPIService struct {
	disruptive
	APIService access.Ref `json:"apiService"`
	Service    Key        `json:"service"`
}

func (a DeleteAPIService) Prepare(ctx context.Context, s *access.Systems) (Apply, error) {
	remove, err := Delete{a.APIService}.Prepare(ctx, s)
	if remove == nil {
		return nil, err
	}
	if _, err := get[corev1.Service](ctx, s, a.Service); err != nil {
		return remove, client.IgnoreNotFound(err)
	}
	return nil, Changed("service " + a.Service.Name + " is back")
}

func (a DeleteAPIService) Commands(s *access.Systems) []string {
	return []string{s.Kubectl("delete", "apiservice", a.APIService.Name)}
}

// DeleteConfiguration removes a webhook configuration that still has no backend, and that no pod asks for.
type DeleteConfiguration struct {
	disruptive
	Configuration access.Ref `json:"configuration"`
	Hooks         []string   `json:"hooks"`
	Service       Key        `json:"service"`
}

func (a DeleteConfiguration) Prepare(ctx context.Context, s *access.Systems) (Apply, error) {
	remove, err := Delete{a.Configuration}.Prepare(ctx, s)
	if remove == nil {
		return nil, err
	}
	view, service := s.Look(ctx), client.ObjectKey(a.Service)
	users, usersErr := view.Users()
	serving, servingErr := view.Serving()
	services, servicesErr := view.Services()
	backend, backendErr := view.Behind(services[service])
	if err := cmp.Or(usersErr, servingErr, servicesErr, backendErr); err != nil {
		return nil, err
	}
	if backend != nil || serving[service] || len(users.Of(a.Hooks)) > 0 {
		return nil, Changed(a.Configuration.Name + " now has a backend or a user")
	}
	return remove, nil
}

func (a DeleteConfiguration) Commands(s *access.Systems) []string {
	return Delete{a.Configuration}.Commands(s)
}
