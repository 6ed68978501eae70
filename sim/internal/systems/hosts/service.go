package hosts

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Service is a process that the host supervises. Its fields are set before the host is served.
type Service struct {
	Name string
	// Start and Stop are nil for a service that stands for nothing real.
	Start, Stop func(context.Context) error
	// Alive, if set, says whether a started process is still there.
	Alive func() bool
	// Log, if set, reads the process's own log.
	Log func() ([]byte, error)
	// Files are the files and folders that the process reads as it starts. A folder ends with a slash.
	Files []string
	// NoUnit is true of a static pod or a job of monit, which systemd knows nothing of.
	NoUnit bool

	rotation  rotation
	disabled  atomic.Bool
	respawned atomic.Pointer[start]

	mu      sync.Mutex // orders starts and stops
	stopped bool
	since   time.Time
	// starts has each process that the service has had, and journal what the supervisor has said about them.
	starts  []start
	journal []entry
}

type start struct {
	pid int
	at  time.Time
}

// Status is the state of a service.
type Status string

// The states.
const (
	Running Status = "running"
	Stopped Status = "stopped"
	// Failed is a service that should be running and is not.
	Failed Status = "failed"
)

var lastPID atomic.Int64

func nextPID() int { return 1000 + int(lastPID.Add(1)) }

// Service returns the service of that name, and adds it as running if the host has none.
func (h *Host) Service(name string) *Service {
	if s := h.FindService(name); s != nil {
		return s
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	s := &Service{Name: name, starts: []start{{nextPID(), h.booted}}, since: h.booted}
	h.services = append(h.services, s)
	return s
}

// FindService returns nil if the host has no such service.
func (h *Host) FindService(name string) *Service {
	for _, s := range h.Services() {
		if s.Name == name {
			return s
		}
	}
	return nil
}

// Services lists the services in the order that they were added.
func (h *Host) Services() []*Service {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.services)
}

// Control makes the service stand for something real.
func (s *Service) Control(start, stop func(context.Context) error) { s.Start, s.Stop = start, stop }

// Status is the service's present state.
func (s *Service) Status() Status {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.stopped:
		return Stopped
	case s.Alive != nil && !s.Alive():
		return Failed
	}
	return Running
}

// Process has the id of the service's latest process, and when the service last started or stopped.
func (s *Service) Process() (pid int, since time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if latest := s.respawned.Load(); latest != nil && latest.at.After(s.since) {
		return latest.pid, latest.at
	}
	return s.starts[len(s.starts)-1].pid, s.since
}

// Respawned notes that something other than the host's commands has started a new process.
func (s *Service) Respawned() { s.respawned.Store(&start{nextPID(), time.Now()}) }

// Set starts or stops the service.
func (s *Service) Set(ctx context.Context, run bool) error {
	if run && s.Status() == Running {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	change, outcome := s.Stop, "Stopped"
	if run {
		change, outcome, s.starts = s.Start, "Started", append(s.starts, start{nextPID(), time.Now()})
	}
	s.stopped, s.since = !run, time.Now()
	var err error
	if change != nil {
		err = change(ctx)
	}
	if err != nil {
		outcome = "Failed to start"
	}
	s.journal = append(s.journal, entry{s.since, "systemd[1]", fmt.Sprintf("%s %s.service.", outcome, s.Name)})
	return err
}

// Apply does what the verb start, stop or restart says.
func (s *Service) Apply(ctx context.Context, verb string) error {
	// A supervisor goes on when its client leaves.
	ctx = context.WithoutCancel(ctx)
	if verb != "start" {
		if err := s.Set(ctx, false); err != nil {
			return err
		}
	}
	if verb == "stop" {
		return nil
	}
	return s.Set(ctx, true)
}

// Control applies a verb to a service, and records it.
func (c *Call) Control(ctx context.Context, s *Service, verb string) error {
	c.Changed(verb, "service", s.Name)
	if s.Start == nil {
		c.NoEffect("starting or stopping " + s.Name)
	}
	return s.Apply(ctx, verb)
}
