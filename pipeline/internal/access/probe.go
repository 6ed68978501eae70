package access

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

// Answer is what the API server said to a GET.
type Answer struct {
	// Status is 0 if no answer came in time.
	Status int
	Body   string
	// Err is set for every answer but a success.
	Err error
}

// Fetch sends the API server one GET, and does not retry. query is pairs of a name and a value.
// It does not use client-go's requests, which drop the status and the body of a failure that is plain text.
func (s *Systems) Fetch(ctx context.Context, limit time.Duration, path string, query ...string) Answer {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	response, err := s.get(ctx, path, query)
	if err != nil {
		return Answer{Err: err}
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, smallAnswer))
	if err != nil {
		return Answer{Err: fmt.Errorf("reading %s: %w", path, err)}
	}
	answer := Answer{Status: response.StatusCode, Body: string(body)}
	var status metav1.Status
	switch {
	case answer.Status < http.StatusMultipleChoices:
	case json.Unmarshal(body, &status) == nil && status.Kind == "Status":
		answer.Err = &apierrors.StatusError{ErrStatus: status}
	default:
		words := text.Clip(s.Redact(strings.TrimSpace(answer.Body)), 400)
		answer.Err = apierrors.NewGenericServerResponse(answer.Status, http.MethodGet, schema.GroupResource{}, "", words, 0, true)
	}
	return answer
}

func (s *Systems) get(ctx context.Context, path string, query []string) (*http.Response, error) {
	if s.Capture != nil {
		return nil, NotCaptured("answers to probes")
	}
	if s.config == nil {
		return nil, ErrNotConfigured
	}
	config := s.Config()
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, err
	}
	transport, err := rest.TransportFor(config)
	if err != nil {
		return nil, err
	}
	target := server.JoinPath(path)
	target.RawQuery = valuesOf(query).Encode()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target.String(), nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", "application/json, */*")
	// A proxied backend may answer with a redirect, and following it would take the user's token there.
	direct := http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error {
		return http.ErrUseLastResponse
	}}
	return direct.Do(request)
}

func valuesOf(query []string) url.Values {
	values := url.Values{}
	for pair := range slices.Chunk(query, 2) {
		values.Add(pair[0], pair[1])
	}
	return values
}

// Reach is what came of the API server's attempt to reach a Service.
type Reach struct {
	// Failure says why it could not, and is empty if it could.
	Failure string
	// Status is the backend's own answer.
	Status int
}

// FoundNoPod is true if the API server tried no connection, because none of the Service's endpoints leads to a pod. Its proxy takes
// only those, though its own calls take any: see isValidAddress in
// https://github.com/kubernetes/kubernetes/blob/v1.37.2/pkg/registry/core/service/storage/storage.go.
func (r Reach) FoundNoPod() bool { return strings.Contains(r.Failure, noEndpoints) }

const noEndpoints = "no endpoints available"

// ReachService has the API server send a GET to a Service over TLS, by the network path that its own calls take.
// The API server does not verify the certificate on this path. The error says that the attempt could not be made.
func (s *Systems) ReachService(ctx context.Context, service client.ObjectKey, port int32, path string, limit time.Duration) (Reach, error) {
	target := "https:" + service.Name + ":" + strconv.Itoa(int(port))
	// The path is another's text, and must not lead out of the Service's own.
	cleaned := (&url.URL{Path: "/"}).JoinPath(path).Path
	answer := s.Fetch(ctx, limit, "/api/v1/namespaces/"+service.Namespace+"/services/"+target+"/proxy"+cleaned)
	if answer.Err == nil {
		return Reach{Status: answer.Status}, nil
	}
	words := answer.Err.Error()
	switch {
	case poll.Over(ctx):
		return Reach{}, answer.Err
	case errors.Is(answer.Err, context.DeadlineExceeded):
		return Reach{Failure: fmt.Sprintf("no answer within %s", limit)}, nil
	case answer.Status == 0, apierrors.IsTooManyRequests(answer.Err), apierrors.IsForbidden(answer.Err) &&
		strings.Contains(words, "services/proxy"):
		return Reach{}, answer.Err
	case answer.Status == http.StatusServiceUnavailable && isProxyFailure(words):
		return Reach{Failure: text.Clip(words, 400)}, nil
	}
	return Reach{Status: answer.Status}, nil
}

// isProxyFailure tells the API server's own errors from a backend's. They are in ResourceLocation of
// https://github.com/kubernetes/kubernetes/blob/master/pkg/registry/core/service/storage/storage.go and in RoundTrip of
// https://github.com/kubernetes/apimachinery/blob/master/pkg/util/proxy/transport.go.
func isProxyFailure(words string) bool {
	// A backend that wants a client certificate has been reached.
	if strings.Contains(words, "certificate required") || strings.Contains(words, "bad certificate") {
		return false
	}
	return strings.Contains(words, "error trying to reach service") || strings.Contains(words, noEndpoints) ||
		strings.Contains(words, "no service port")
}

// Persists reports whether a state lasts for SecondLook. It tells a state that is stuck from one that is passing,
// where the state is too new for its age to say. It returns as soon as the state has ended.
func (v *View) Persists(ctx context.Context, still func() (bool, error)) (bool, error) {
	if v.Capture != nil {
		return false, NotCaptured("a second look at a state that may pass")
	}
	for range 2 {
		if !poll.Pause(ctx, v.SecondLook/2) {
			return false, ctx.Err()
		}
		lasts, err := still()
		if err != nil || !lasts {
			return false, client.IgnoreNotFound(err)
		}
	}
	return true, nil
}

// Stays is Persists for the state of one object, which it reads again.
func Stays[T any, P Pointer[T]](ctx context.Context, v *View, object P, still func(P) bool) (bool, error) {
	return v.Persists(ctx, func() (bool, error) {
		now, err := Get[T, P](ctx, v.Kube, client.ObjectKeyFromObject(object))
		return still(now), err
	})
}

// StaysDown is Persists for a Service that has no ready endpoint.
func (v *View) StaysDown(ctx context.Context, service client.ObjectKey) (bool, error) {
	return v.Persists(ctx, func() (bool, error) {
		serves, err := Serves(ctx, v.Kube, service)
		return !serves, err
	})
}
