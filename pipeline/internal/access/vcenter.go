package access

import (
	"context"
	"net/url"
	"sync"
	"time"

	"github.com/vmware/govmomi/fault"
	"github.com/vmware/govmomi/session"
	"github.com/vmware/govmomi/vim25"
	"github.com/vmware/govmomi/vim25/soap"
	"github.com/vmware/govmomi/vim25/types"
)

// WithVCenter logs in for the length of one call, so that no session idles until it expires, or is left behind.
// If vCenter drops the session meanwhile, it makes the call once more in a new one.
func (s *Systems) WithVCenter(ctx context.Context, call func(*vim25.Client) error) error {
	if s.VCenter == nil {
		return ErrNotConfigured
	}
	u, err := soap.ParseURL(s.VCenter.URL)
	if err != nil {
		return err
	}
	transport := soap.NewClient(u, s.VCenter.Insecure)
	transport.UserAgent = "relapse"
	defer transport.CloseIdleConnections()
	if s.VCenter.CAFile != "" {
		if err := transport.SetRootCAs(s.VCenter.CAFile); err != nil {
			return err
		}
	}
	vim, err := vim25.NewClient(ctx, transport)
	if err != nil {
		return err
	}
	err = s.inSession(ctx, vim, call)
	if fault.Is(err, &types.NotAuthenticated{}) {
		err = s.inSession(ctx, vim, call)
	}
	return err
}

func (s *Systems) inSession(ctx context.Context, vim *vim25.Client, call func(*vim25.Client) error) error {
	sessions := session.NewManager(vim)
	if err := s.logIn(ctx, sessions); err != nil {
		return err
	}
	// vCenter has room for only so many sessions, so one that was cut short is ended too.
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
		defer cancel()
		_ = sessions.Logout(ctx)
	}()
	return call(vim)
}

// vCenterLogins lets one login at a time, so that rules which run side by side send a bad password only once between them.
var vCenterLogins sync.Mutex

func (s *Systems) logIn(ctx context.Context, sessions *session.Manager) error {
	vCenterLogins.Lock()
	defer vCenterLogins.Unlock()
	if refused := s.refused.Load(); refused != nil {
		return *refused
	}
	err := sessions.Login(ctx, url.UserPassword(s.VCenter.Username, s.VCenter.Password))
	if fault.Is(err, &types.InvalidLogin{}) {
		s.refused.Store(&err)
	}
	return err
}
