package standin

import (
	"context"
	"fmt"
	"maps"
	"path"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

// MakeWay implements wire.MakeWay.
func (s *Site) MakeWay(ctx context.Context, coming []wire.ObjectName) (taken bool, _ error) {
	s.syncing.Lock()
	defer s.syncing.Unlock()
	byScenario := !s.IsOpen()
	if !byScenario && len(coming) == 1 && s.isScenarios(coming[0]) {
		s.listLeftOut(coming[0])
		return true, nil
	}
	for _, obj := range coming {
		resource, removal := s.inTheWay(obj, byScenario)
		if removal == nil {
			continue
		}
		err := s.metadata.Resource(resource).Namespace(obj.Namespace).Delete(ctx, obj.Name, *removal)
		if client.IgnoreNotFound(err) != nil && !apierrors.IsConflict(err) {
			return false, fmt.Errorf("remove the site's %s %s: %w", obj.Kind, obj.Name, err)
		}
	}
	return false, nil
}

// inTheWay says how to remove what has an object's name, and forgets it. The options are nil if nothing has to go.
func (s *Site) inTheWay(obj wire.ObjectName, byScenario bool) (schema.GroupVersionResource, *metav1.DeleteOptions) {
	wasMade := s.made[obj]
	delete(s.made, obj)
	switch {
	case wasMade:
		return madeResources[obj.Kind], &metav1.DeleteOptions{}
	case !byScenario:
	case obj.Kind == definitionKind:
		_, group, _ := strings.Cut(obj.Name, ".")
		s.ownedGroups[group] = false
		s.disown(obj)
	case s.disown(obj):
		s.listLeftOut(obj)
		return callerResources[obj.Kind], &metav1.DeleteOptions{}
	default:
		resource, uid := s.find(obj)
		s.mu.Lock()
		isOurs := s.owners[uid] || s.ownedServices[uid]
		s.mu.Unlock()
		if isOurs {
			s.listLeftOut(obj)
			return resource, &metav1.DeleteOptions{
				Preconditions: &metav1.Preconditions{UID: &uid}, PropagationPolicy: new(metav1.DeletePropagationBackground),
			}
		}
	}
	return schema.GroupVersionResource{}, nil
}

func (s *Site) isScenarios(obj wire.ObjectName) bool {
	for id, adopted := range s.callees {
		if adopted == nil && id.kind == obj.Kind && id.name == obj.Name {
			return true
		}
	}
	return false
}

func (s *Site) listLeftOut(obj wire.ObjectName) {
	if s.sim != nil {
		s.list("the site's %s %s is left out, since the scenario has its own", obj.Kind, path.Join(obj.Namespace, obj.Name))
	}
}

// disown reports whether the object had callees of the site's.
func (s *Site) disown(obj wire.ObjectName) bool {
	before := len(s.callees)
	maps.DeleteFunc(s.callees, func(id calleeID, adopted *adoption) bool {
		return adopted != nil && id.kind == obj.Kind && id.name == obj.Name
	})
	return len(s.callees) < before
}
