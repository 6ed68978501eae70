package access

import (
	"context"
	"crypto/tls"
	"net/url"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/vmware/govmomi/session"
	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/vim25"
	"github.com/vmware/govmomi/vim25/methods"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/relapse-harness/relapse/pipeline/format"
)

func TestVCenterSessions(t *testing.T) {
	g, model, logins := NewWithT(t), simulator.VPX(), 0
	g.Expect(model.Create()).To(Succeed())
	defer model.Remove()
	model.Service.TLS, model.Service.Listen = &tls.Config{}, &url.URL{User: url.UserPassword("me", "right")}
	model.Map().SessionManager().ValidLogin = func(login *types.Login) bool { logins++; return login.Password == "right" }
	server := model.Service.NewServer()
	defer server.Close()
	open := func(password string) *Systems {
		return New(format.Target{VCenter: &format.Endpoint{URL: server.URL.Host, Username: "me", Password: password, Insecure: true}})
	}
	s, ctx := open("right"), t.Context()

	// The first session ends under the call, as it does when it expires or vpxd restarts.
	g.Expect(s.WithVCenter(ctx, func(vim *vim25.Client) error {
		if logins == 1 {
			g.Expect(session.NewManager(vim).Logout(ctx)).To(Succeed())
		}
		_, err := methods.GetCurrentTime(ctx, vim)
		return err
	})).To(Succeed())
	g.Expect(logins).To(Equal(2))

	interrupted, interrupt := context.WithCancel(ctx)
	g.Expect(s.WithVCenter(interrupted, func(*vim25.Client) error { interrupt(); return nil })).To(Succeed())
	var manager mo.SessionManager
	g.Expect(s.WithVCenter(ctx, func(vim *vim25.Client) error {
		return mo.RetrieveProperties(ctx, vim, vim.ServiceContent.PropertyCollector, *vim.ServiceContent.SessionManager, &manager)
	})).To(Succeed())
	g.Expect(manager.SessionList).To(HaveLen(1), "only the session that asked")

	s, logins = open("wrong"), 0
	for range 3 {
		g.Expect(s.WithVCenter(ctx, nil)).NotTo(Succeed())
	}
	g.Expect(logins).To(Equal(1))
}
