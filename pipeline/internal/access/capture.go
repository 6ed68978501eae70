package access

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/internal/capture"
	"github.com/relapse-harness/relapse/pipeline/format"
)

// NotCaptured names evidence that a capture lacks. That evidence is unknown: it is not empty, and its lack is no failure.
type NotCaptured string

func (n NotCaptured) Error() string { return "not in the capture: " + string(n) }

// UnlessCaptured drops a NotCaptured error, for a reader that concludes nothing from an empty list.
func UnlessCaptured(err error) error {
	if _, lacking := errors.AsType[NotCaptured](err); lacking {
		return nil
	}
	return err
}

// ForCapture is a platform that is known only from a capture. It connects to nothing.
func ForCapture(path string, c *capture.Capture) *Systems {
	s := New(format.Target{Name: path})
	s.Capture, s.SecondLook = c, 0
	s.Kube = &captured{Client: failingWith(NotCaptured("the answer to a trial request")), capture: c, partial: sets.New[string]()}
	return s
}

// Covers returns NotCaptured unless an object of these kinds that a list lacks does not exist. An empty namespace stands for all.
func (s *Systems) Covers(namespace string, kinds ...schema.GroupKind) error {
	for _, kind := range kinds {
		if s.Capture != nil && !covers(s.Capture, kind, namespace) {
			if namespace == "" {
				return NotCaptured("every " + kind.Kind)
			}
			return NotCaptured(kind.Kind + " in " + namespace)
		}
	}
	return nil
}

// CoversBackend is Covers for the Services and pods of a namespace.
func (s *Systems) CoversBackend(namespace string) error {
	return s.Covers(namespace, schema.GroupKind{Kind: "Service"}, capture.Pods)
}

func covers(c *capture.Capture, kind schema.GroupKind, namespace string) bool {
	skipped := func(p capture.Problem) bool {
		return p.Kind == kind && (namespace == "" || p.Namespace == "" || p.Namespace == namespace)
	}
	return c.Covers(kind, namespace) && !slices.ContainsFunc(c.Problems, skipped)
}

// PartlyCaptured lists the kinds that were read, and of which the capture may lack objects.
func (s *Systems) PartlyCaptured() []string {
	c, isCapture := s.Kube.(*captured)
	if !isCapture {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return sets.List(c.partial)
}

// LeaseTime is the time against which a lease is judged. A capture that does not say when it began may have read its leases
// well before its other objects.
func (s *Systems) LeaseTime() time.Time {
	if s.Capture != nil && s.Capture.Began.Equal(s.Capture.Ended) {
		return s.Now().Add(-2 * time.Minute)
	}
	return s.Now()
}

// captured reads objects from a capture. Every other request fails.
type captured struct {
	client.Client
	capture *capture.Capture

	mu      sync.Mutex
	partial sets.Set[string]
}

func (c *captured) Get(_ context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	kind, err := c.GroupVersionKindFor(into)
	if err != nil {
		return err
	}
	if object := c.capture.Get(kind.GroupKind(), key.Namespace, key.Name); object != nil {
		return object.Decode(into)
	}
	if covers(c.capture, kind.GroupKind(), key.Namespace) {
		return apierrors.NewNotFound(schema.GroupResource{Group: kind.Group, Resource: kind.Kind}, key.Name)
	}
	if key.Namespace != "" {
		return NotCaptured(kind.Kind + " in " + key.Namespace)
	}
	return NotCaptured(kind.Kind + " " + key.Name)
}

func (c *captured) List(_ context.Context, into client.ObjectList, all ...client.ListOption) error {
	listKind, err := c.GroupVersionKindFor(into)
	if err != nil {
		return err
	}
	kind := schema.GroupKind{Group: listKind.Group, Kind: strings.TrimSuffix(listKind.Kind, "List")}
	options := (&client.ListOptions{}).ApplyOptions(all)
	objects := slices.DeleteFunc(slices.Clone(c.capture.List(kind)), func(o *capture.Object) bool {
		return options.Namespace != "" && o.Namespace != options.Namespace
	})
	if !covers(c.capture, kind, options.Namespace) {
		if len(objects) == 0 && (options.Namespace != "" || len(c.capture.Namespaces(kind)) == 0) {
			return NotCaptured(kind.Kind)
		}
		c.mu.Lock()
		c.partial.Insert(kind.Kind)
		c.mu.Unlock()
	}
	var items [][]byte
	var token string
	from, _ := strconv.Atoi(options.Continue) // The first page has no token.
	for i, object := range objects[from:] {
		if options.Limit > 0 && len(items) == int(options.Limit) {
			token = strconv.Itoa(from + i)
			break
		}
		if selects(options, object) {
			items = append(items, object.JSON)
		}
	}
	const form = `{"apiVersion":%q,"kind":%q,"metadata":{"resourceVersion":"1","continue":%q},"items":[%s]}`
	page := fmt.Appendf(nil, form, listKind.GroupVersion(), listKind.Kind, token, bytes.Join(items, []byte(",")))
	if err := json.Unmarshal(page, into); err != nil {
		return fmt.Errorf("reading the capture's %s: %w", listKind.Kind, err)
	}
	return nil
}

// selects knows the fields by which events are selected, since no rule selects another kind by its fields.
func selects(options *client.ListOptions, object *capture.Object) bool {
	if options.LabelSelector != nil && !options.LabelSelector.Matches(labels.Set(object.Labels)) {
		return false
	}
	if options.FieldSelector == nil {
		return true
	}
	var event struct {
		Type           string `json:"type"`
		Reason         string `json:"reason"`
		InvolvedObject Object `json:"involvedObject"`
	}
	return object.Decode(&event) == nil &&
		options.FieldSelector.Matches(fields.Set{"type": event.Type, "reason": event.Reason, "involvedObject.kind": event.InvolvedObject.Kind})
}

func (c *captured) RESTMapper() meta.RESTMapper {
	return capturedKinds{meta.NewDefaultRESTMapper(nil), c.capture}
}

// capturedKinds tells a kind that the cluster did not serve from one that the capture says nothing of.
type capturedKinds struct {
	meta.RESTMapper
	capture *capture.Capture
}

func (k capturedKinds) RESTMapping(kind schema.GroupKind, _ ...string) (*meta.RESTMapping, error) {
	if r, known := k.capture.Resources[kind]; known {
		return &meta.RESTMapping{GroupVersionKind: r.GroupVersionKind, Resource: r.GroupVersion().WithResource(r.Plural)}, nil
	}
	builtIn := scheme.Scheme.IsGroupRegistered(kind.Group) || kind == capture.Definitions || kind == capture.APIServices
	// A must-gather has every definition, each in a file of its own.
	defined := k.capture.Covers(capture.Definitions, "") ||
		k.capture.Layout == capture.MustGather && len(k.capture.List(capture.Definitions)) > 0
	if defined && !builtIn {
		return nil, &meta.NoKindMatchError{GroupKind: kind}
	}
	return nil, NotCaptured(kind.Kind)
}

// capturedLog takes the query of a request for a log.
func (s *Systems) capturedLog(name capture.LogName, query url.Values) Answer {
	name.Previous = query.Get("previous") == "true"
	log, found := s.Capture.Log(name)
	if !found {
		return Answer{Err: NotCaptured("the log of " + name.Namespace + "/" + name.Pod)}
	}
	seconds, _ := strconv.Atoi(query.Get("sinceSeconds")) // Without it, every line counts.
	var lines []string
	for line := range strings.Lines(log) {
		stamp, rest, _ := strings.Cut(line, " ")
		at, err := time.Parse(time.RFC3339Nano, stamp)
		switch {
		case err != nil && seconds > 0 && s.Capture.Layout != capture.MustGather:
			return Answer{Err: NotCaptured("the times of log lines")}
		case err != nil && seconds == 0:
			lines = append(lines, line)
		case err == nil && (seconds == 0 || s.Since(at) < time.Duration(seconds)*time.Second):
			lines = append(lines, rest)
		}
	}
	if most, err := strconv.Atoi(query.Get("tailLines")); err == nil {
		lines = lines[max(len(lines)-most, 0):]
	}
	return Answer{Status: http.StatusOK, Body: strings.Join(lines, "")}
}
