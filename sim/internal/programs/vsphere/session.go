// Package vsphere is how the Supervisor's controllers talk to vCenter.
package vsphere

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"sync"
	"time"

	"github.com/vmware/govmomi/cns"
	cnstypes "github.com/vmware/govmomi/cns/types"
	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/session"
	"github.com/vmware/govmomi/vim25"
	"github.com/vmware/govmomi/vim25/methods"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/soap"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/sim/internal/programs/program"
)

// Session is a login that is renewed when vCenter has forgotten it.
type Session struct {
	URL, User, Password string
	CA                  []byte
	Dial                func(ctx context.Context, network, address string) (net.Conn, error)
	// KeepsCNSClient is a flaw: a new login does not reach the client that holds a copy of the old one.
	KeepsCNSClient bool

	mu  sync.Mutex
	vim *vim25.Client
	cns *cns.Client
}

// FromSecret reads the login that is mounted in a pod.
func FromSecret(p *program.Process) (*Session, error) {
	var errs []error
	read := func(name string) string {
		data, err := p.ReadFile("/etc/vmware/wcp/" + name)
		errs = append(errs, err)
		return string(data)
	}
	s := &Session{URL: read("url"), User: read("user"), Password: read("password"), CA: []byte(read("ca.crt")), Dial: p.Dial}
	return s, errors.Join(errs...)
}

// Client checks the session first, as the real driver does before each operation.
func (s *Session) Client(ctx context.Context) (*vim25.Client, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.vim == nil {
		if err := s.connect(ctx); err != nil {
			return nil, err
		}
	} else if _, err := methods.GetCurrentTime(ctx, s.vim); err == nil {
		return s.vim, nil
	}
	if err := session.NewManager(s.vim).Login(ctx, url.UserPassword(s.User, s.Password)); err != nil {
		return nil, fmt.Errorf("failed to log in to vCenter: %w", err)
	}
	if s.cns != nil && s.KeepsCNSClient {
		return s.vim, nil
	} else if s.cns != nil {
		s.cns.CloseIdleConnections()
	}
	var err error
	s.cns, err = cns.NewClient(ctx, s.vim)
	if err == nil {
		s.route(s.cns.Client)
	}
	return s.vim, err
}

func (s *Session) connect(ctx context.Context) error {
	u, err := soap.ParseURL(s.URL)
	if err != nil {
		return err
	}
	transport := soap.NewClient(u, false)
	s.route(transport)
	vim, err := vim25.NewClient(ctx, transport)
	if err != nil {
		return fmt.Errorf("failed to connect to vCenter: %w", err)
	}
	s.vim = vim
	return nil
}

// route keeps a client on the caller's network: govmomi's own TLS dialler would use the host's.
func (s *Session) route(c *soap.Client) {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(s.CA)
	t := c.DefaultTransport()
	t.Proxy, t.DialTLSContext, t.DialContext, t.TLSClientConfig = nil, nil, s.Dial, &tls.Config{RootCAs: roots}
	t.MaxIdleConnsPerHost = 16
}

// Abandon closes the connections and does not log out, so vCenter keeps the session.
func (s *Session) Abandon() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.vim != nil {
		s.vim.CloseIdleConnections()
	}
	s.vim, s.cns = nil, nil
}

func (s *Session) cnsClient(ctx context.Context) (*cns.Client, error) {
	if _, err := s.Client(ctx); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.cns, nil
}

// QueryVolumes asks CNS for the volumes that it knows.
func (s *Session) QueryVolumes(ctx context.Context, filter cnstypes.CnsQueryFilter) (*cnstypes.CnsQueryResult, error) {
	client, err := s.cnsClient(ctx)
	if err != nil {
		return nil, err
	}
	return client.QueryVolume(ctx, &filter)
}

// TaskError is a fault inside a finished task's result.
type TaskError struct{ Message, OpID string }

func (e *TaskError) Error() string { return fmt.Sprintf("fault: %q. opId: %q", e.Message, e.OpID) }

// CNS starts a one-volume task and returns its result.
func (s *Session) CNS(ctx context.Context, start func(*cns.Client) (*object.Task, error)) (cnstypes.BaseCnsVolumeOperationResult, error) {
	client, err := s.cnsClient(ctx)
	if err != nil {
		return nil, err
	}
	task, err := start(client)
	if err != nil {
		return nil, err
	}
	info, err := Finish(ctx, task)
	if err != nil {
		return nil, err
	}
	result, err := cns.GetTaskResult(ctx, info)
	if err != nil {
		return nil, err
	}
	if fault := result.GetCnsVolumeOperationResult().Fault; fault != nil {
		return nil, &TaskError{fault.LocalizedMessage, info.ActivationId}
	}
	return result, nil
}

// RunTask starts a task and waits for its end.
func RunTask(ctx context.Context, start func(context.Context) (*object.Task, error)) error {
	task, err := start(ctx)
	if err == nil {
		_, err = Finish(ctx, task)
	}
	return err
}

// Finish reads a task until it has ended. That is one call where a property watch is four.
func Finish(ctx context.Context, task *object.Task) (*types.TaskInfo, error) {
	for {
		var t mo.Task
		if err := task.Properties(ctx, task.Reference(), []string{"info"}, &t); err != nil {
			return nil, err
		}
		switch t.Info.State {
		case types.TaskInfoStateSuccess:
			return &t.Info, nil
		case types.TaskInfoStateError:
			return nil, errors.New(t.Info.Error.LocalizedMessage)
		}
		poll.Pause(ctx, 2*time.Millisecond)
	}
}
