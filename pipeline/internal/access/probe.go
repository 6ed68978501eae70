package access

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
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
func (s *Systems) Fetch(ctx context.Context, limit time.Duration, path string, query ...string) Answer {
	core, err := s.core()
	if err != nil {
		return Answer{Err: err}
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	request := core.RESTClient().Get().AbsPath(path).SetHeader("Accept", "application/json, */*").MaxRetries(0)
	for i := 0; i+1 < len(query); i += 2 {
		request = request.Param(query[i], query[i+1])
	}
	var answer Answer
	result := request.Do(ctx).StatusCode(&answer.Status)
	body, _ := result.Raw() // Error gives the same error, in the server's words.
	answer.Body, answer.Err = string(body), result.Error()
	return answer
}

// Reach is what came of the API server's attempt to reach a Service.
type Reach struct {
	// Failure says why it could not, and is empty if it could.
	Failure string
	// Status is the backend's own answer.
	Status int
}

// ReachService has the API server send a GET to a Service over TLS, by the network path that its own calls take.
// The API server does not verify the certificate on this path. The error says that the attempt could not be made.
func (s *Systems) ReachService(ctx context.Context, service client.ObjectKey, port int32, path string, limit time.Duration) (Reach, error) {
	target := "https:" + service.Name + ":" + strconv.Itoa(int(port))
	answer := s.Fetch(ctx, limit, "/api/v1/namespaces/"+service.Namespace+"/services/"+target+"/proxy/"+strings.TrimPrefix(path, "/"))
	if answer.Err == nil {
		return Reach{Status: answer.Status}, nil
	}
	words := answer.Err.Error()
	switch {
	case poll.Over(ctx):
		return Reach{}, answer.Err
	case errors.Is(answer.Err, context.DeadlineExceeded):
		return Reach{Failure: fmt.Sprintf("no answer within %s", limit)}, nil
	case answer.Status == 0, apierrors.IsTooManyRequests(answer.Err), apierrors.IsForbidden(answer.Err) && strings.Contains(words, "services/proxy"):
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
	return strings.Contains(words, "error trying to reach service") || strings.Contains(words, "no endpoints available") ||
		strings.Contains(words, "no service port")
}

// Persists reports whether a state lasts for SecondLook. It tells a state that is stuck from one that is passing,
// where the state is too new for its age to say. It returns as soon as the state has ended.
func (v *View) Persists(ctx context.Context, still func(client.Client) (bool, error)) (bool, error) {
	c, err := v.Cluster()
	if err != nil {
		return false, err
	}
	for range 2 {
		if !poll.Pause(ctx, v.SecondLook/2) {
			return false, ctx.Err()
		}
		lasts, err := still(c)
		if err != nil || !lasts {
			return false, client.IgnoreNotFound(err)
		}
	}
	return true, nil
}
