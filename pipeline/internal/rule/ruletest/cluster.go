// Package ruletest is a fake API server for testing rules. It serves fixed objects through the real client.
package ruletest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/client-go/rest"

	"github.com/relapse-harness/relapse/internal/plumbing/manifest"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
)

// Now is the time by the fake cluster's clock. It is far from the real time, so a rule that uses the wrong clock fails its test.
var Now = time.Date(2024, 5, 1, 12, 0, 0, 0, time.UTC)

// Cluster is what the fake API server has.
type Cluster struct {
	// Objects is YAML. In it, a word such as @90s is the time that long before Now. An object with no creationTimestamp is a day old.
	Objects []string
	// Paths answers requests that are not for objects, such as /metrics or a pod's log. It can also replace the answer for objects.
	Paths map[string]http.HandlerFunc
	// DryRun answers every dry run. If it is nil, the caller has no right to write.
	DryRun http.HandlerFunc
	// MayNotList is a resource that the caller is told that it may not list.
	MayNotList string
}

// Server is a Cluster that is being served.
type Server struct {
	*access.Systems
	objects []*unstructured.Unstructured
	paths   map[string]http.HandlerFunc

	mu   sync.Mutex
	read []string
}

var ago = regexp.MustCompile(`@(\d+[smh])\b`)

// Start serves the cluster until the test ends. The test fails if a request could change something.
func (c Cluster) Start(t testing.TB) *Server {
	t.Helper()
	source := ago.ReplaceAllStringFunc(strings.Join(c.Objects, "\n---\n"), func(word string) string {
		before, _ := time.ParseDuration(word[1:]) // The pattern allows only durations.
		return strconv.Quote(Now.Add(-before).Format(metav1.RFC3339Micro))
	})
	objects, err := manifest.Parse(source)
	if err != nil {
		t.Fatal(err)
	}
	for _, object := range objects {
		if created := object.GetCreationTimestamp(); created.IsZero() {
			object.SetCreationTimestamp(metav1.NewTime(Now.AddDate(0, 0, -1)))
		}
	}
	s := &Server{objects: objects, paths: c.Paths}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		asksRights := strings.HasSuffix(r.URL.Path, "/selfsubjectaccessreviews")
		if asksRights {
			const review = `{"kind":"SelfSubjectAccessReview","apiVersion":"authorization.k8s.io/v1","status":{"allowed":%t}}`
			// The body may be protobuf, in which the verb and the resource are still plain words.
			body, _ := io.ReadAll(r.Body)
			allowed := c.DryRun != nil
			if bytes.Contains(body, []byte("list")) {
				allowed = c.MayNotList == "" || !bytes.Contains(body, []byte(c.MayNotList)) && !bytes.Contains(body, []byte("*"))
			}
			Text(http.StatusCreated, fmt.Sprintf(review, allowed))(w, r)
			return
		}
		if c.DryRun != nil && r.URL.Query().Has("dryRun") {
			c.DryRun(w, r)
			return
		}
		if r.Method != http.MethodGet {
			t.Errorf("a rule sent %s %s", r.Method, r.URL)
		}
		s.serve(w, r)
	}))
	t.Cleanup(server.Close)
	s.Systems = access.ForCluster(&rest.Config{Host: server.URL})
	s.SecondLook, s.StateDir = 4*time.Millisecond, t.TempDir()
	return s
}

// Read lists what has been asked for, in the words of a rule's Reads.
func (s *Server) Read() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return rule.Distinct(s.read)
}

// Text answers with a status and a body.
func Text(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if strings.HasPrefix(body, "{") {
			w.Header().Set("Content-Type", "application/json")
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

// Refusal answers as the API server does when it fails a request.
func Refusal(status int, reason metav1.StatusReason, message string) http.HandlerFunc {
	const form = `{"kind":"Status","apiVersion":"v1","status":"Failure","code":%d,"reason":%q,"message":%q}`
	return Text(status, fmt.Sprintf(form, status, reason, message))
}

// Metrics answers with some lines of metrics. Each {{n}} in them is the number of the reading, so that a counter can rise.
func Metrics(lines ...string) http.HandlerFunc {
	var readings atomic.Int64
	return func(w http.ResponseWriter, r *http.Request) {
		body := "process_start_time_seconds 1\n" + strings.Join(lines, "\n") + "\n"
		Text(http.StatusOK, strings.ReplaceAll(body, "{{n}}", strconv.FormatInt(readings.Add(1), 10)))(w, r)
	}
}

var requestInfo = request.RequestInfoFactory{APIPrefixes: sets.NewString("api", "apis"), GrouplessAPIPrefixes: sets.NewString("api")}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Date", Now.Format(http.TimeFormat))
	info, err := requestInfo.NewRequestInfo(r)
	if err != nil {
		Text(http.StatusBadRequest, err.Error())(w, r)
		return
	}
	s.note(info)
	switch handler := s.paths[strings.TrimSuffix(r.URL.Path, "/")]; {
	case handler != nil:
		handler(w, r)
	case r.URL.Path == "/metrics":
		Metrics()(w, r)
	case r.URL.Path == "/readyz":
		Text(http.StatusOK, "[+]ping ok\nreadyz check passed\n")(w, r)
	case info.Subresource != "":
		Text(http.StatusOK, "")(w, r)
	case info.IsResourceRequest:
		s.serveObjects(w, r, info)
	default:
		s.serveDiscovery(w, r)
	}
}

func (s *Server) note(info *request.RequestInfo) {
	name := schema.GroupResource{Group: info.APIGroup, Resource: info.Resource}.String()
	switch {
	case info.Subresource != "":
		name += "/" + info.Subresource
	case info.IsResourceRequest:
	case strings.HasPrefix(info.Path, "/api"):
		// Discovery is open to everybody.
		return
	default:
		name = info.Path
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.read = append(s.read, name)
}

func writeJSON[T any](w http.ResponseWriter, value T) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(value)
}

func resourceOf(kind schema.GroupVersionKind) string {
	plural, _ := meta.UnsafeGuessKindToResource(kind)
	return plural.Resource
}

func (s *Server) serveObjects(w http.ResponseWriter, r *http.Request, info *request.RequestInfo) {
	byLabel, _ := labels.Parse(r.URL.Query().Get("labelSelector"))
	byField, _ := fields.ParseSelector(r.URL.Query().Get("fieldSelector"))
	list := &unstructured.UnstructuredList{}
	list.SetResourceVersion("1")
	for _, kind := range s.kinds() {
		if kind.Group == info.APIGroup && resourceOf(kind) == info.Resource {
			list.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
		}
	}
	for _, object := range s.objects {
		inScope := object.GetKind()+"List" == list.GetKind() && cmp.Or(info.Namespace, object.GetNamespace()) == object.GetNamespace()
		if info.Resource == "namespaces" {
			inScope = object.GetKind() == "Namespace"
		}
		if inScope && info.Verb == "get" && object.GetName() == info.Name {
			writeJSON(w, object)
			return
		}
		if inScope && byLabel.Matches(labels.Set(object.GetLabels())) && hasFields(object, byField) {
			list.Items = append(list.Items, *object)
		}
	}
	if info.Verb == "get" {
		Refusal(http.StatusNotFound, metav1.StatusReasonNotFound, info.Name+" not found")(w, r)
		return
	}
	writeJSON(w, list)
}

func hasFields(object *unstructured.Unstructured, selector fields.Selector) bool {
	values := fields.Set{}
	for _, needed := range selector.Requirements() {
		values[needed.Field], _, _ = unstructured.NestedString(object.Object, strings.Split(needed.Field, ".")...)
	}
	return selector.Matches(values)
}
