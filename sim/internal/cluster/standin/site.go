// Package standin makes neutral stand-ins for a site's add-ons, whose images cannot run on simulated nodes.
//
// It knows no vendor, and looks only at the objects in the cluster. Objects are adopted while the site is open. Nothing that comes
// later gets a stand-in, and nothing that is taken away later is put back, so neither a fault nor a remediation is helped.
package standin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/rest"

	"github.com/relapse-harness/relapse/internal/plumbing/pki"
	"github.com/relapse-harness/relapse/internal/protocol/record"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

// Simulation is what stand-ins need of a cluster whose nodes are simulated.
type Simulation struct {
	// Informers are the kubelets'.
	Informers informers.SharedInformerFactory
	// Dial connects as the API server would.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	// Listen listens at Podless.
	Listen func() (net.Listener, error)
	// Usage answers for metrics.k8s.io.
	Usage http.Handler
	// Limit reports a sentence once, with one of the verbs of record.Limit.
	Limit func(verb, sentence string)
}

// Site has the stand-ins of one cluster. It costs nothing until it is first opened.
type Site struct {
	rules []wire.ImageRule

	// syncing is held for each pass over the cluster, and guards the fields below it.
	syncing sync.Mutex
	// sim is nil where the nodes are real. The site is then only checked.
	sim *Simulation
	*cluster
	ca           *pki.CA
	handler      http.Handler
	completeness wire.Completeness
	// late is true from the second opening on, when the cluster has objects that are not the site's.
	late bool
	// earlier has the Secrets and ConfigMaps that were there at such an opening.
	earlier map[types.UID]bool
	// callees has nil for one that is not the site's.
	callees map[calleeID]*adoption
	// supplied has the pod templates whose Secrets and ConfigMaps exist.
	supplied map[revision]bool
	made     map[wire.ObjectName]bool
	// These say of each Service and each API group whether it is the site's.
	ownedServices map[types.UID]bool
	ownedGroups   map[string]bool
	// certified has the namespaces in which a Secret was given a certificate.
	certified map[string]bool

	// mu guards what containers and servers read.
	mu         sync.Mutex
	open       bool
	inert      bool
	containers map[containerKey]role
	// namespaces has those in which a container is a stand-in.
	namespaces map[string]bool
	// owners says of each pod and workload whether it came with the site.
	owners map[types.UID]bool
	ports  map[string][]servicePort
	// bundles has the caBundles by which each host name is trusted.
	bundles map[string][][]byte
	// redirected has the addresses outside the cluster that lead to Podless.
	redirected map[string]bool
	apis       map[string]bool
	// changed closes when a container may have more to do.
	changed chan struct{}
}

// New takes the site file's rules, since an image that has one needs no stand-in.
func New(rules []wire.ImageRule) *Site {
	return &Site{
		rules: rules, callees: map[calleeID]*adoption{}, supplied: map[revision]bool{}, made: map[wire.ObjectName]bool{},
		ownedServices: map[types.UID]bool{}, ownedGroups: map[string]bool{}, certified: map[string]bool{},
		containers: map[containerKey]role{}, namespaces: map[string]bool{}, owners: map[types.UID]bool{},
		ports: map[string][]servicePort{}, redirected: map[string]bool{}, apis: map[string]bool{}, changed: make(chan struct{}),
	}
}

// Start begins to watch the cluster, until ctx ends. It comes once, before any call of Open.
func (s *Site) Start(ctx context.Context, admin *rest.Config, sim *Simulation) (err error) {
	s.syncing.Lock()
	defer s.syncing.Unlock()
	s.sim, s.ca = sim, pki.NewCA("relapse stand-in")
	var shared informers.SharedInformerFactory
	if sim != nil {
		shared = sim.Informers
		if err := s.servePodless(ctx); err != nil {
			return fmt.Errorf("serve the stand-ins that have no pods: %w", err)
		}
	}
	s.cluster, err = watchCluster(ctx, admin, shared)
	if err == nil && sim != nil {
		go s.keepSyncing(ctx)
	}
	return err
}

// keepSyncing polls while the site is open, since what a set-up waits for, such as Helm's hooks, may be waiting for a stand-in.
func (s *Site) keepSyncing(ctx context.Context) {
	for ctx.Err() == nil {
		began := time.Now()
		s.syncing.Lock()
		_, err := s.sync(ctx) // Check reports an error that lasts.
		s.syncing.Unlock()
		var again <-chan time.Time
		if err != nil || s.IsOpen() {
			again = time.After(max(50*time.Millisecond, min(4*time.Since(began), time.Second)))
		}
		select {
		case <-s.due:
		case <-again:
		case <-ctx.Done():
		}
	}
}

// IsOpen reports whether what is created now is taken as the site's.
func (s *Site) IsOpen() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.open
}

// change makes an edit that containers have to know of.
func (s *Site) change(edit func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	edit()
	close(s.changed)
	s.changed = make(chan struct{})
}

// Open implements wire.OpenSite.
func (s *Site) Open(ctx context.Context, how wire.Adoption) error {
	s.syncing.Lock()
	defer s.syncing.Unlock()
	if err := s.catchUp(ctx); err != nil {
		return err
	}
	if s.late {
		s.claimAll(false)
		if err := s.noteEarlier(ctx); err != nil {
			return err
		}
	}
	s.completeness = wire.MoreSteps
	s.change(func() { s.open, s.inert = true, how.Inert })
	s.wake()
	return nil
}

// claimAll says whose the objects are that have not been seen before.
func (s *Site) claimAll(ours bool) {
	for _, t := range s.templates() {
		s.claimContainers(t, ours)
	}
	for _, service := range s.allServices() {
		claim(s.ownedServices, service.UID, ours)
	}
	for _, c := range s.callers() {
		if c.definesGroup != "" {
			claim(s.ownedGroups, c.definesGroup, ours)
		}
		for _, callee := range c.callees {
			var adopted *adoption
			if ours {
				adopted = &adoption{bundle: callee.bundle}
			}
			claim(s.callees, callee.calleeID, adopted)
		}
	}
}

func claim[K comparable, V any](claims map[K]V, key K, value V) {
	if _, known := claims[key]; !known {
		claims[key] = value
	}
}

// Check implements wire.CheckSite.
func (s *Site) Check(ctx context.Context, completeness wire.Completeness) ([]wire.Silence, error) {
	s.syncing.Lock()
	defer s.syncing.Unlock()
	if err := s.catchUp(ctx); err != nil {
		return nil, err
	}
	if completeness == wire.Complete && s.completeness != wire.Complete {
		// What came later may have cut off a backend that had answered.
		for _, adopted := range s.callees {
			if adopted != nil {
				adopted.answered = false
			}
		}
	}
	s.completeness = completeness
	return s.sync(ctx)
}

// Close implements wire.CloseSite.
func (s *Site) Close() (groups []string) {
	s.syncing.Lock()
	defer s.syncing.Unlock()
	s.late = true
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open = false
	if len(s.namespaces) == 0 {
		return nil
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.ownedGroups)), func(group string) bool { return !s.ownedGroups[group] })
}

// sync makes one pass over the cluster, and lists what does not answer.
func (s *Site) sync(ctx context.Context) ([]wire.Silence, error) {
	if !s.IsOpen() {
		return nil, s.maintain(ctx)
	}
	s.claimAll(true)
	silences, patched, err := s.syncCallees(ctx)
	// A webhook that has only just been suspended might still refuse these writes. The patch brings another pass.
	if s.sim != nil && !patched {
		err = errors.Join(err, s.supplySources(ctx), s.supplyAddresses(ctx))
	}
	return silences, err
}

// list puts a stand-in among what the run does not model.
func (s *Site) list(format string, args ...any) {
	s.sim.Limit(record.StandIn, fmt.Sprintf(format, args...))
}
