package vcenter

import (
	"bytes"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"time"

	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/vim25"
	"github.com/vmware/govmomi/vim25/methods"
	"github.com/vmware/govmomi/vim25/soap"
	"github.com/vmware/govmomi/vim25/types"
	"github.com/vmware/govmomi/vim25/xml"
)

// The limit, the line in the log and the status that clients get are from https://github.com/kubernetes/kops/issues/2747.
const defaultSessionLimit = 2000

func (p *proxy) login(w http.ResponseWriter, r *http.Request, method *simulator.Method) {
	if limit, full := p.outOfSessions(); full {
		p.vpxdLog.write("error", "HTTP session map", fmt.Sprint("Out of HTTP sessions: Limited to ", limit))
		http.Error(w, "no healthy upstream", http.StatusServiceUnavailable)
		return
	}
	from, _, _ := net.SplitHostPort(r.RemoteAddr) // Without an address, the event has none.
	// vcsim would accept any token or certificate.
	login, byPassword := method.Body.(*types.Login)
	if !byPassword || !p.accounts.admit(login.UserName, login.Password, time.Now()) {
		if byPassword {
			p.vpxdLog.write("error", "User", fmt.Sprintf("Failed to authenticate user %q", login.UserName))
			p.post(login.UserName, reference{}, &types.BadUsernameSessionEvent{IpAddress: from}, "Cannot login %s@%s", login.UserName, from)
		}
		fault(w, "InvalidLogin", "", "Cannot complete login due to an incorrect user name or password.")
		return
	}
	user := accountOf(login.UserName)
	if !p.authorizer.admits(user) {
		p.post(user, reference{}, &types.NoAccessUserEvent{IpAddress: from}, "Cannot login user %s@%s: no permission", shownAs(user), from)
		fault(w, "NoPermission", "", noPermission)
		return
	}
	if p.sessionOf(r) == "" {
		r.Header.Del("Cookie")
	}
	send(w, p.forward(r, method, user))
}

// userOf is the account that a session belongs to, or empty if the session is not open.
func (v *VCenter) userOf(session string) string {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.sessions[session]
}

func (v *VCenter) outOfSessions() (limit int, full bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.sessionLimit, len(v.sessions) >= v.sessionLimit
}

// sessionOf returns the key of the caller's session, if that is open.
func (v *VCenter) sessionOf(r *http.Request) string {
	cookie, err := r.Cookie(soap.SessionCookieName)
	if err != nil || v.userOf(cookie.Value) == "" {
		return ""
	}
	return cookie.Value
}

func (v *VCenter) forgetSessions(keys ...string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, key := range keys {
		delete(v.sessions, key)
	}
}

// dropSessions also takes them off vcsim's list, which govc session.ls shows.
func (v *VCenter) dropSessions() {
	v.mu.Lock()
	keys := slices.Collect(maps.Keys(v.sessions))
	clear(v.sessions)
	v.mu.Unlock()
	ctx := v.context()
	ctx.Session = &simulator.Session{}
	for _, key := range keys {
		v.model.Map().SessionManager().TerminateSession(ctx, &types.TerminateSession{SessionId: []string{key}})
	}
}

// LimitSessions changes how many sessions can be open. Those that are open go on.
func (v *VCenter) LimitSessions(limit int) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.sessionLimit = limit
}

// LeakSessions logs in to an account until no session is left, and never logs out.
func (v *VCenter) LeakSessions(name string) error {
	login := &types.Login{This: *v.model.ServiceContent.SessionManager}
	err := v.accounts.with(name, func(a *account) error {
		login.UserName, login.Password = a.name, a.passwords[0]
		return nil
	})
	if err != nil {
		return err
	}
	body, err := xml.Marshal(soap.Envelope{Body: &methods.LoginBody{Req: login}})
	if err != nil {
		return fmt.Errorf("encode a login: %w", err)
	}
	for {
		answer := httptest.NewRecorder()
		(&proxy{VCenter: v}).ServeHTTP(answer, httptest.NewRequest(http.MethodPost, vim25.Path, bytes.NewReader(body)))
		switch answer.Code {
		case http.StatusOK:
		case http.StatusServiceUnavailable:
			return nil
		default:
			return fmt.Errorf("vCenter refused the login of %s", login.UserName)
		}
	}
}
