package action

import (
	"cmp"
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
)

// Delete saves an object and deletes it. It never deletes a successor that has the same name.
type Delete struct {
	Object access.Ref `json:"object"`
}

func (a Delete) Needed(ctx context.Context, s *access.Systems) (bool, error) {
	_, obj, err := read(ctx, s, a.Object)
	if obj == nil {
		return false, err
	}
	if obj.GetUID() != a.Object.UID {
		return false, Changed(obj.GetName() + " has been created again")
	}
	return obj.GetDeletionTimestamp() == nil, nil
}

func (a Delete) Do(ctx context.Context, s *access.Systems, save Save) error {
	c, obj, err := read(ctx, s, a.Object)
	if obj == nil || obj.GetUID() != a.Object.UID {
		return err
	}
	if err := keep(c, save, obj); err != nil {
		return err
	}
	return client.IgnoreNotFound(c.Delete(ctx, obj, client.Preconditions{UID: &a.Object.UID}))
}

func (a Delete) Commands(s *access.Systems) []string { return []string{kubectl(s, "delete", a.Object)} }

// DeleteAPIService removes an APIService whose Service still does not exist.
type DeleteAPIService struct {
	disruptive
	APIService access.Ref `json:"apiService"`
	Service    Key        `json:"service"`
}

func (a DeleteAPIService) Needed(ctx context.Context, s *access.Systems) (bool, error) {
	there, err := Delete{a.APIService}.Needed(ctx, s)
	if !there {
		return false, err
	}
	_, _, err = get[corev1.Service](ctx, s, a.Service)
	if apierrors.IsNotFound(err) {
		return true, nil
	}
	if err != nil {
		return false, err
	}
	return false, Changed("service " + a.Service.Name + " is back")
}

func (a DeleteAPIService) Do(ctx context.Context, s *access.Systems, save Save) error {
	return Delete{a.APIService}.Do(ctx, s, save)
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

func (a DeleteConfiguration) Needed(ctx context.Context, s *access.Systems) (bool, error) {
	there, err := Delete{a.Configuration}.Needed(ctx, s)
	if !there {
		return false, err
	}
	view, service := s.Look(ctx), client.ObjectKey(a.Service)
	users, usersErr := view.Users()
	serving, servingErr := view.Serving()
	services, servicesErr := view.Services()
	backend, backendErr := view.Behind(cmp.Or(services[service], &corev1.Service{}))
	if err := cmp.Or(usersErr, servingErr, servicesErr, backendErr); err != nil {
		return false, err
	}
	if backend != nil || serving[service] || len(users.Of(a.Hooks)) > 0 {
		return false, Changed(a.Configuration.Name + " now has a backend or a user")
	}
	return true, nil
}

func (a DeleteConfiguration) Do(ctx context.Context, s *access.Systems, save Save) error {
	return Delete{a.Configuration}.Do(ctx, s, save)
}

func (a DeleteConfiguration) Commands(s *access.Systems) []string {
	return Delete{a.Configuration}.Commands(s)
}
