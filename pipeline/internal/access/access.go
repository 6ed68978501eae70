// Package access connects to the systems that a target names.
package access

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/sync/semaphore"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/flowcontrol"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/relapse-harness/relapse/internal/capture"
	"github.com/relapse-harness/relapse/internal/client/nsxclient"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/pipeline/format"
)

// ErrNotConfigured means that the target does not have the system.
var ErrNotConfigured = errors.New("not configured")

// The bounds on the load that relapse adds to a system that may be struggling.
const (
	kubeRate, kubeBurst = 50, 150
	pageSize            = 500
	hostsAtOnce         = 8
)

// Systems makes each connection when it is first needed.
type Systems struct {
	format.Target
	// Kube reads and writes with no cache. If the target has no cluster that can be used, each of its requests fails.
	Kube      client.Client
	NSXClient func() (*nsxclient.Client, error)
	// SecondLook is how long a new state is watched before it counts as stuck.
	SecondLook time.Duration
	// Capture is nil for a live platform.
	Capture *capture.Capture

	seen       observed
	config     *rest.Config
	context    string
	passwords  map[string]string
	loginGates map[string]*loginGate
	secrets    []secretForm
	logins     *semaphore.Weighted
	// refused is vCenter's answer to a bad password, which is never sent twice lest it lock the account.
	refused atomic.Pointer[error]
}

// discardLogs silences the clients, which log errors that they also return, and without redaction.
// Their loggers are global and must not be set concurrently.
var discardLogs = sync.OnceFunc(func() {
	klog.SetLogger(logr.Discard())
	ctrllog.SetLogger(logr.Discard())
})

// New takes a target as it is. Open is for what a user names.
func New(target format.Target) *Systems {
	discardLogs()
	s := &Systems{Target: target, SecondLook: 2 * time.Second, passwords: map[string]string{}, logins: semaphore.NewWeighted(hostsAtOnce)}
	s.loginGates = map[string]*loginGate{}
	for _, host := range target.Hosts {
		s.loginGates[host.Name] = &loginGate{}
	}
	s.Kube = failingWith(ErrNotConfigured)
	s.NSXClient = sync.OnceValues(func() (*nsxclient.Client, error) {
		if s.NSX == nil {
			return nil, ErrNotConfigured
		}
		return nsxclient.New(*s.NSX)
	})
	return s
}

// ForCluster is a platform that has only a cluster.
func ForCluster(config *rest.Config) *Systems {
	s := New(format.Target{})
	s.useCluster(config)
	return s
}

// useCluster sends no request yet.
func (s *Systems) useCluster(config *rest.Config) {
	s.config = config
	limited := s.Config()
	// One limiter for every kind, where each would otherwise get its own.
	limited.RateLimiter = flowcontrol.NewTokenBucketRateLimiter(kubeRate, kubeBurst)
	var err error
	if s.Kube, err = client.New(limited, client.Options{}); err != nil {
		s.Kube = failingWith(err)
	}
}

// noCluster is a client whose requests fail before they are sent.
type noCluster struct {
	client.Client
	err error
}

func (n noCluster) RoundTrip(*http.Request) (*http.Response, error) { return nil, n.err }

func failingWith(err error) noCluster {
	c, _ := client.New(&rest.Config{Transport: noCluster{err: err}}, client.Options{}) // It has no setting that could be wrong.
	return noCluster{c, err}
}

// Config is for a client of the caller's own. The target must have a cluster.
func (s *Systems) Config() *rest.Config {
	config := rest.CopyConfig(s.config)
	config.Timeout, config.WarningHandler, config.UserAgent = 15*time.Second, rest.NoWarnings{}, "relapse"
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return guard{next, &s.seen} })
	return config
}

// Leases is the client of heal's lock.
func (s *Systems) Leases() (coordinationv1.CoordinationV1Interface, error) {
	if s.config == nil {
		return nil, ErrNotConfigured
	}
	return coordinationv1.NewForConfig(s.Config())
}

// AwaitLogin gives a kubeconfig's exec plugin the time that a person needs to log in, so that no later limit counts that time.
// client-go runs the plugin inside the first request, ignores that request's deadline, and keeps the credentials.
func (s *Systems) AwaitLogin(ctx context.Context) {
	const longestLogin = 3 * time.Minute
	if s.config == nil || s.config.ExecProvider == nil {
		return
	}
	done := make(chan Answer, 1)
	go func() { done <- s.Fetch(ctx, time.Second, "/api") }()
	select {
	case <-done: // Ping reports a login that has failed.
	case <-time.After(longestLogin):
	case <-ctx.Done():
	}
}

// Ping asks the API server one cheap question, so that a dead one costs one short wait and not one for each detector.
func (s *Systems) Ping(ctx context.Context) error {
	if s.Capture != nil {
		return nil
	}
	if s.config == nil {
		none, _ := s.Kube.(noCluster)
		return none.err
	}
	answer := s.Fetch(ctx, 10*time.Second, "/api")
	if answer.Err != nil {
		return fmt.Errorf("the API server: %w", answer.Err)
	}
	var api metav1.APIVersions
	if json.Unmarshal([]byte(answer.Body), &api) != nil || !slices.Contains(api.Versions, "v1") {
		return fmt.Errorf("the API server: its answer to /api is not a list of versions: %s", text.Clip(s.Redact(answer.Body), 80))
	}
	return nil
}

func (s *Systems) addresses() (all []string) {
	if s.config != nil {
		all = append(all, s.config.Host)
	}
	for _, e := range []*format.Endpoint{s.VCenter, s.NSX} {
		if e != nil {
			all = append(all, e.URL)
		}
	}
	if s.Etcd != nil {
		all = append(all, slices.Min(s.Etcd.Endpoints))
	}
	return all
}

// Address tells one platform from another. It is empty if the target has no system.
func (s *Systems) Address() string { return cmp.Or(s.addresses()...) }

// Title is the target's name and everything that it points at, for the user to recognise before saying yes.
func (s *Systems) Title() string {
	if s.Capture != nil {
		return fmt.Sprintf("%s (a %s of %s)", s.Name, s.Capture.Layout, s.Now().UTC().Format(time.RFC3339))
	}
	return fmt.Sprintf("%s (%s)", cmp.Or(s.Name, s.context, "unnamed"), strings.Join(s.addresses(), ", "))
}

// Kubectl is the start of a command line that reaches the same cluster.
func (s *Systems) Kubectl(args ...string) string {
	line := []string{"kubectl"}
	if k := s.Kubernetes; k != nil && k.Kubeconfig != "" && k.Kubeconfig != os.Getenv("KUBECONFIG") {
		line = append(line, "--kubeconfig", k.Kubeconfig)
	}
	if k := s.Kubernetes; k != nil && k.Context != "" {
		line = append(line, "--context", k.Context)
	}
	return text.Command(append(line, args...)...)
}
