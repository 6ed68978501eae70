package platform

import (
	"context"
	"crypto/tls"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/relapse-harness/relapse/internal/protocol/wire"
	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/sim/internal/systems/bosh"
	"github.com/relapse-harness/relapse/sim/internal/systems/nsx"
)

var _ = addSystem(system{
	name:      "nsx",
	after:     []string{"bosh"},
	wanted:    func(spec wire.Spec) bool { return spec.BOSH && spec.NSX },
	start:     startNSX,
	inventory: func(_ context.Context, p *platform) wire.Items { return wire.Items{Items: p.nsx.Items()} },
})

func startNSX(_ context.Context, p *platform) error {
	var state atomic.Pointer[wire.OverlayState]
	p.nsx = nsx.New(p.bosh, p.record, func(overlay nsx.Overlay) {
		p.cluster.SetOverlay(overlay)
		state.Store(overlayState(overlay))
	})
	l, err := tls.Listen("tcp", "127.0.0.1:0", p.ca.Server("127.0.0.1"))
	if err != nil {
		return fmt.Errorf("open the manager's port: %w", err)
	}
	server := &http.Server{Handler: p.nsx.Handler(), ReadHeaderTimeout: time.Minute}
	go func() { p.crash(fmt.Errorf("serve NSX: %w", server.Serve(l))) }()

	password := p.nsx.Password
	p.keepSecret(password, nsx.User+":"+password) // The second is a Basic header.
	p.publish(func(a *wire.Access) {
		a.Operator.NSX = &format.Endpoint{
			URL:      "https://" + l.Addr().String(),
			Username: nsx.User,
			Password: password,
			CAFile:   p.operatorCAFile(),
		}
	})
	deadlines := fmt.Sprintf("%s when the errand meets the fault, and %s when the remediation runs it",
		p.addonDeadline()/bosh.Hurry, bosh.OperatorPatience*p.addonDeadline())
	p.shortened("kube-dns progressDeadlineSeconds", deadlines, "10m0s")

	wire.Overlay.Handle(p.server, func(context.Context, wire.None) (wire.OverlayState, error) { return *state.Load(), nil })
	return nil
}

func overlayState(overlay nsx.Overlay) *wire.OverlayState {
	state := &wire.OverlayState{MTU: overlay.MTU}
	for _, err := range overlay.Sandbox {
		if err != nil {
			state.Refusing++
		}
	}
	return state
}
