package platform

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

// system is one part of the simulated world. Only name and start are required.
type system struct {
	name string
	// after names the systems that are up before this one starts, if the run has them.
	after []string
	// wanted says whether a run has the system. Without it, every run has.
	wanted func(wire.Spec) bool
	// credentials issues what others need to reach the system. It is called before any system starts.
	credentials func(*platform) error
	// start returns once the system is up. It runs beside the systems that it does not come after.
	start func(context.Context, *platform) error
	// inventory is the system's lasting state, which the judge compares before and after a remediation.
	inventory func(context.Context, *platform) wire.Items
}

var systems = map[string]system{}

// addSystem puts a system in the list, and returns its name.
func addSystem(s system) string {
	if _, taken := systems[s.name]; taken {
		panic("two systems are named " + s.name)
	}
	systems[s.name] = s
	return s.name
}

func (s system) isIn(spec wire.Spec) bool { return s.wanted == nil || s.wanted(spec) }

// startOrder lists the systems that a run has, each behind those that it starts after.
func startOrder(all map[string]system, spec wire.Spec) ([]system, error) {
	var order []system
	placed := map[string]bool{}
	var place func(name string, path []string) error
	place = func(name string, path []string) error {
		s, known := all[name]
		switch {
		case !known:
			return fmt.Errorf("the system %s starts after %s, which does not exist", path[len(path)-1], name)
		case slices.Contains(path, name):
			return fmt.Errorf("systems start after each other in a circle: %s, %s", strings.Join(path, ", "), name)
		case placed[name] || !s.isIn(spec):
			return nil
		}
		for _, earlier := range s.after {
			if err := place(earlier, append(path, name)); err != nil {
				return err
			}
		}
		placed[name] = true
		order = append(order, s)
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if err := place(name, nil); err != nil {
			return nil, err
		}
	}
	return order, nil
}

// startSystems starts each system as soon as those that it comes after are up. It returns at the first failure.
func (p *platform) startSystems(ctx context.Context, wanted []system) error {
	up := map[string]chan struct{}{}
	for _, s := range wanted {
		up[s.name] = make(chan struct{})
		if s.credentials == nil {
			continue
		}
		if err := s.credentials(p); err != nil {
			return fmt.Errorf("issue the credentials of %s: %w", s.name, err)
		}
	}
	results := make(chan error, len(wanted))
	for _, s := range wanted {
		go func() {
			for _, earlier := range s.after {
				if up[earlier] != nil {
					<-up[earlier]
				}
			}
			if err := s.start(ctx, p); err != nil {
				results <- fmt.Errorf("start %s: %w", s.name, err)
				return
			}
			close(up[s.name])
			results <- nil
		}()
	}
	for range wanted {
		if err := <-results; err != nil {
			return err
		}
	}
	return nil
}

func (p *platform) inventory(ctx context.Context, wanted []system) wire.Items {
	var all wire.Items
	for _, s := range wanted {
		if s.inventory == nil {
			continue
		}
		part := s.inventory(ctx, p)
		all.Items = append(all.Items, part.Items...)
		all.Files = append(all.Files, part.Files...)
		all.Unread = append(all.Unread, part.Unread...)
	}
	return all
}
