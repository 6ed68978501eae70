package access

import (
	"context"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/metadata"

	"github.com/relapse-harness/relapse/internal/plumbing/poll"
)

// longestPause is how long a wait can take to notice what no watch tells it.
const longestPause = 2 * time.Second

// Wait retries a probe until it passes or ctx ends. The pause grows, to spare a system that is struggling.
func Wait(ctx context.Context, probe func(context.Context) error) error {
	return wait(ctx, probe, func() {})
}

func wait(ctx context.Context, probe func(context.Context) error, awaitChange func()) error {
	var last error
	for pause := 25 * time.Millisecond; ; pause = min(pause*5/4, longestPause) {
		// A probe that was cut short says less than the one before it.
		if err := probe(ctx); err == nil || last == nil || ctx.Err() == nil {
			last = err
		}
		if last == nil || !poll.Pause(ctx, pause) {
			return last
		}
		awaitChange()
	}
}

// Selection is some objects of one resource. The selectors may be empty.
type Selection struct {
	Resource       schema.GroupVersionResource
	Namespace      string
	Fields, Labels string
}

// WaitOn is Wait for a probe whose answer changes with some objects. It tries again when they change, and otherwise only
// seldom. Without the right to watch them, or once the watch has ended, it is the same as Wait.
func (s *Systems) WaitOn(ctx context.Context, objects Selection, probe func(context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	changed := make(chan struct{}, 1)
	go s.follow(ctx, objects, changed)
	return wait(ctx, probe, func() {
		select {
		case <-changed:
		case <-time.After(longestPause):
		case <-ctx.Done():
		}
	})
}

// follow signals each change, and closes changed when it can tell of no more.
func (s *Systems) follow(ctx context.Context, objects Selection, changed chan<- struct{}) {
	defer close(changed)
	if s.config == nil || !s.May(ctx, "watch", objects.Resource.GroupResource(), objects.Namespace) {
		return
	}
	config := s.Config()
	config.Timeout = 0
	c, err := metadata.NewForConfig(config)
	if err != nil {
		return
	}
	selectors := metav1.ListOptions{FieldSelector: objects.Fields, LabelSelector: objects.Labels}
	w, err := c.Resource(objects.Resource).Namespace(objects.Namespace).Watch(ctx, selectors)
	if err != nil {
		return
	}
	defer w.Stop()
	// The first signal is for what changed before the watch began.
	for open := true; open; {
		select {
		case changed <- struct{}{}:
		default:
		}
		var event watch.Event
		event, open = <-w.ResultChan()
		open = open && event.Type != watch.Error
	}
}

// May asks before a request that the caller can do without, so that a narrow role leaves no denial in the audit log.
// An empty namespace stands for all.
func (s *Systems) May(ctx context.Context, verb string, resource schema.GroupResource, namespace string) bool {
	review := &authorizationv1.SelfSubjectAccessReview{}
	review.Spec.ResourceAttributes = &authorizationv1.ResourceAttributes{
		Verb: verb, Group: resource.Group, Resource: resource.Resource, Namespace: namespace,
	}
	return s.Kube.Create(ctx, review) == nil && review.Status.Allowed
}
