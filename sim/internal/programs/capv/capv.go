// Package capv is the part of Cluster API's vSphere provider that keeps its session with vCenter.
package capv

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/vmware/govmomi/session"
	"github.com/vmware/govmomi/vim25"
	"github.com/vmware/govmomi/vim25/methods"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/sim/internal/programs/program"
	"github.com/relapse-harness/relapse/sim/internal/programs/vsphere"
)

// Image is the release of https://github.com/kubernetes-sigs/cluster-api-provider-vsphere/issues/1503.
var Image = program.Image{Name: "cluster-api-vsphere-controller", Tags: []string{"v1.0.2"}, Main: run}

// The pauses after a reconcile that reached vCenter, and after one that did not.
const (
	reconcilePause = 40 * time.Millisecond
	errorPause     = 200 * time.Millisecond
)

type provider struct {
	session   *vsphere.Session
	keepAlive bool
	log       *slog.Logger
	// cached is the client of the last reconcile.
	cached *vim25.Client
}

func run(ctx context.Context, p *program.Process) error {
	flags := p.Flags("manager")
	keepAlive := flags.Bool("enable-keep-alive", false, "Keep one session with vCenter alive.")
	if err := flags.Parse(p.Args); err != nil {
		return err
	}
	login, err := vsphere.FromSecret(p)
	if err != nil {
		return err
	}
	defer login.Abandon()
	c := &provider{session: login, keepAlive: *keepAlive, log: p.Log()}
	for ctx.Err() == nil {
		pause := reconcilePause
		if err := c.reconcile(ctx); err != nil {
			c.log.Error("Reconciler error", "error", err)
			pause = errorPause
		}
		poll.Pause(ctx, pause)
	}
	return nil
}

// reconcile has the flaw: a session that cannot be checked is taken for dead, and is dropped with no logout.
func (c *provider) reconcile(ctx context.Context) (err error) {
	if c.cached != nil && !c.keepAlive {
		if err := c.checkSession(ctx); err != nil {
			c.log.Error("error checking if session is active", "error", err)
			c.session.Abandon()
		}
	}
	c.cached, err = c.session.Client(ctx)
	return err
}

func (c *provider) checkSession(ctx context.Context) error {
	current, err := session.NewManager(c.cached).UserSession(ctx)
	if err != nil {
		return fmt.Errorf("read the session: %w", err)
	}
	if current == nil {
		return nil // It has ended, so the next login leaves nothing behind.
	}
	request := types.SessionIsActive{This: *c.cached.ServiceContent.SessionManager, SessionID: current.Key, UserName: current.UserName}
	_, err = methods.SessionIsActive(ctx, c.cached, &request)
	return err
}
