package step

import (
	"context"
	"fmt"
	"reflect"
	"regexp"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

// longestSilence is how long a watch is trusted. The incident may have stalled it, as a restore of etcd does.
const longestSilence = 2 * time.Second

var readsClock = regexp.MustCompile(`\bnow\b`)

// watched are the objects whose changes alone can change a step's result. It is nil if anything else can.
func (s Step) watched() (objects []Objects) {
	if readsClock.MatchString(argumentsOf[string](s, "cel")) {
		return nil
	}
	for _, query := range s.Get {
		objects = append(objects, query.Objects)
	}
	return objects
}

// Await compiles a wait until a step passes. It is nil for a step that would have to be polled.
func (c *Compiler) Await(s Step) harness.Step {
	if s.watched() == nil {
		return nil
	}
	s.Wait = true
	return c.Step(s).Quiet()
}

// named lets a run say which step it is waiting for.
func (a Action) named(s Step, key string) Action {
	what := key
	if value := s.arguments[key].Elem(); value.Kind() == reflect.String && key != "apply" {
		what += " " + text.Clip(text.Line(value.String()), 80)
	}
	what = fmt.Sprintf("%s:%d (%s)", s.File, s.Line, what)
	return func(ctx context.Context, p *harness.Platform) (string, error) {
		ctx, end := poll.Begin(ctx, what)
		defer end()
		return a(ctx, p)
	}
}

// untilItPasses tries again after each change to the watched objects. With none, or while one cannot be watched, it polls.
func (a Action) untilItPasses(watched []Objects) Action {
	return func(ctx context.Context, p *harness.Platform) (output string, err error) {
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		tried := false
		var watching *changes
		err = poll.Nested(ctx, func(ctx context.Context) (err error) {
			if tried && len(watched) > 0 {
				watching = watching.await(ctx, p, watched)
			}
			tried = true
			output, err = a(ctx, p)
			return err
		})
		return output, err
	}
}

// changes are the events of several watches, which end together.
type changes struct {
	seen  chan struct{}
	ended <-chan struct{}
}

// await returns the watches to use next time, once the objects may have changed. On nil, it only starts them.
func (c *changes) await(ctx context.Context, p *harness.Platform, watched []Objects) *changes {
	if c == nil {
		return watchAll(ctx, p, watched)
	}
	select {
	case <-c.ended:
		return nil
	case <-c.seen:
	case <-time.After(longestSilence):
	}
	return c
}

func watchAll(ctx context.Context, p *harness.Platform, watched []Objects) *changes {
	// The first watch to end takes the others with it.
	group, ctx := errgroup.WithContext(ctx)
	c := &changes{seen: make(chan struct{}, 1), ended: ctx.Done()}
	for _, objects := range watched {
		group.Go(func() error {
			objects.watch(ctx, p, c.seen)
			return context.Canceled
		})
	}
	return c
}

// watch signals once it has begun, and after each change. It returns if it cannot begin, and when the watch ends.
func (o Objects) watch(ctx context.Context, p *harness.Platform, seen chan<- struct{}) {
	// The compiler has refused a kind or a selector that is wrong.
	kind, _ := kindOf(o)
	selector, _ := labels.Parse(o.Selector)
	scope := []client.ListOption{client.InNamespace(o.Namespace), client.MatchingLabelsSelector{Selector: selector}}
	if o.Name != "" {
		scope = append(scope, client.MatchingFields{"metadata.name": o.Name})
	}
	var list unstructured.UnstructuredList
	list.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
	w, err := p.Kube.Watch(ctx, &list, scope...)
	if err != nil {
		return
	}
	defer w.Stop()
	for open := true; open; {
		select {
		case seen <- struct{}{}:
		default:
		}
		select {
		case _, open = <-w.ResultChan():
		case <-ctx.Done():
			return
		}
	}
}
