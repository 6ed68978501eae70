package access

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Event is something that a component has said of an object, which may be gone by now.
type Event struct {
	About           Object
	UID             types.UID
	Reason, Message string
	Count           int32
	First, Last     time.Time
	// Container is the part of a pod that it is about, and Host the node of the component that said it. Both may be empty.
	Container, Host string
	// Related is a second object, such as the pod that preempted this one.
	Related Object
}

func (e Event) String() string { return fmt.Sprintf("%s: %s", e.Reason, strings.TrimSpace(e.Message)) }

// Warnings lists the Warning events, the latest first.
var Warnings = events(client.MatchingFields{"type": corev1.EventTypeWarning})

// Scalings lists what the Deployment controller has said of each change in a ReplicaSet's size.
var Scalings = EventsWith("ScalingReplicaSet")

// EventsWith makes a list of the events that have a reason, the latest first. It is read at most once in each look.
func EventsWith(reason string) func(*View) ([]Event, error) {
	return events(client.MatchingFields{"reason": reason})
}

func events(fields client.MatchingFields) func(*View) ([]Event, error) {
	return FromCluster(func(ctx context.Context, v *View) (all []Event, err error) {
		err = Each(ctx, v.Kube, &corev1.EventList{}, func(event *corev1.Event) { all = append(all, eventOf(event)) }, fields)
		// Times count whole seconds, and of two events in one second the later is listed last.
		slices.Reverse(all)
		slices.SortStableFunc(all, func(a, b Event) int { return b.Last.Compare(a.Last) })
		return all, err
	})
}

// eventOf reads both the old and the new way in which an event says that it has been repeated.
func eventOf(event *corev1.Event) Event {
	about := event.InvolvedObject
	e := Event{
		About: Object{about.Kind, about.Namespace, about.Name}, UID: about.UID, Host: event.Source.Host,
		Reason: event.Reason, Message: event.Message, Count: max(event.Count, 1),
		First: cmp.Or(event.FirstTimestamp.Time, event.EventTime.Time, event.LastTimestamp.Time, event.CreationTimestamp.Time),
	}
	e.Last = cmp.Or(event.LastTimestamp.Time, e.First)
	if event.Series != nil {
		e.Count, e.Last = event.Series.Count, event.Series.LastObservedTime.Time
	}
	if _, container, found := strings.Cut(about.FieldPath, "{"); found {
		e.Container = strings.TrimSuffix(container, "}")
	}
	if related := event.Related; related != nil {
		e.Related = Object{related.Kind, related.Namespace, related.Name}
	}
	return e
}

// Repeating reports whether the event has come at least three times, and its next repeat is not long overdue.
func (e Event) Repeating(now time.Time) bool {
	// After a burst, a component sends one event in five minutes for each object.
	const burst, throttled, longest = 25, 6 * time.Minute, 20 * time.Minute
	if e.Count < 3 {
		return false
	}
	patience := Patience(e.First, e.Last, int(e.Count))
	if e.Count >= burst {
		patience = max(patience, throttled)
	}
	return now.Sub(e.Last) < min(patience, longest)
}

// Patience is how long something that happened several times between first and last may pause before it counts as over.
func Patience(first, last time.Time, times int) time.Duration {
	return max(3*last.Sub(first)/time.Duration(times-1), 30*time.Second)
}
