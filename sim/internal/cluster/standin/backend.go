package standin

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/discovery"

	"github.com/relapse-harness/relapse/internal/client/kube"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

// backend is what a callee leads to.
type backend struct {
	// service is nil for a URL, and if it is missing.
	service *corev1.Service
	port    corev1.ServicePort
	// behind are the pods and workloads that the Service selects.
	behind []template
	// addresses are those that the API server would dial now.
	addresses []string
	// outside says that those addresses are production's.
	outside bool
	// problem is why nothing can answer there.
	problem error
}

// isMissing is true if the objects say nothing of who answers.
func (b backend) isMissing() bool { return len(b.behind) == 0 && len(b.addresses) == 0 }

func (s *Site) backendOf(c callee) (b backend) {
	if c.address != "" {
		return backend{addresses: []string{c.address}, outside: true}
	}
	b.service = s.service(c.service)
	if b.service == nil {
		return backend{problem: fmt.Errorf("its Service %s does not exist", c.service)}
	}
	spec := b.service.Spec
	if spec.Type == corev1.ServiceTypeExternalName {
		b.addresses, b.outside = []string{net.JoinHostPort(spec.ExternalName, strconv.Itoa(int(c.port)))}, true
		return b
	}
	b.outside = len(spec.Selector) == 0
	if !b.outside {
		selector := labels.ValidatedSetSelector(spec.Selector)
		b.behind = slices.DeleteFunc(s.templatesIn(c.service.Namespace), func(t template) bool { return !selector.Matches(t.labels) })
	}
	i := slices.IndexFunc(spec.Ports, func(port corev1.ServicePort) bool { return port.Port == c.port })
	if i < 0 {
		b.problem = fmt.Errorf("its Service %s has no port %d", c.service, c.port)
		return b
	}
	b.port = spec.Ports[i]
	for _, slice := range s.slicesOf(b.service) {
		for _, address := range kube.ReadyEndpoints(slice, b.port.Name) {
			b.addresses = append(b.addresses, address.String())
		}
	}
	if len(b.addresses) == 0 {
		b.problem = fmt.Errorf("its Service %s has no ready endpoint", c.service)
	}
	return b
}

// standsIn is false if a program really answers, or if the backend is the scenario's.
func (s *Site) standsIn(b backend) bool {
	if s.sim == nil || b.service != nil && !s.ownedServices[b.service.UID] {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(b.behind) == 0 || slices.ContainsFunc(b.behind, func(t template) bool {
		server, _ := s.serverIn(t.owner.GetNamespace(), t.spec, b.port.TargetPort)
		return server != ""
	})
}

// isDue is false for a missing backend that a later step may yet bring.
func (s *Site) isDue(b backend) bool { return !b.isMissing() || s.completeness != wire.MoreSteps }

// handshakeLimit only bounds one attempt, which is repeated.
const handshakeLimit = 2 * time.Second

// probe asks as the API server would. Real nodes cannot be dialled, so a ready endpoint has to do there.
func (s *Site) probe(ctx context.Context, c callee, b backend) error {
	if b.problem != nil {
		return b.problem
	}
	if s.sim != nil {
		for _, address := range b.addresses {
			if err := s.handshake(ctx, c, address); err != nil {
				return fmt.Errorf("a call to %s fails: %w", address, err)
			}
		}
	}
	if c.kind != apiServiceKind {
		return nil
	}
	if c.available == nil {
		return errors.New("the API server has not yet tried it")
	}
	if c.available.Status != metav1.ConditionTrue {
		return fmt.Errorf("it is not Available: %s", c.available.Message)
	}
	_, served, stale, err := discovery.NewDiscoveryClient(s.client.Discovery().RESTClient()).GroupsAndMaybeResourcesWithContext(ctx)
	if err != nil {
		return fmt.Errorf("read the API's discovery: %w", err)
	}
	if served != nil && served[c.api] == nil && stale[c.api] == nil {
		return errors.New("discovery does not list it yet")
	}
	return stale[c.api]
}

func (s *Site) handshake(ctx context.Context, c callee, address string) error {
	ctx, cancel := context.WithTimeout(ctx, handshakeLimit)
	defer cancel()
	conn, err := s.sim.Dial(ctx, "tcp", s.Route(address))
	if err != nil {
		return err
	}
	defer conn.Close()
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(c.bundle)
	return tls.Client(conn, &tls.Config{ServerName: c.host(), RootCAs: roots, InsecureSkipVerify: c.insecure}).HandshakeContext(ctx)
}
