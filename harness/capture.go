package harness

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/relapse-harness/relapse/internal/client/etcdclient"
	"github.com/relapse-harness/relapse/internal/judge/sitefile"
	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/internal/plumbing/strictyaml"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

// What a capture is allowed beside the scenario. etcd also holds each object's status, events and history.
const (
	timePerObject             = 50 * time.Millisecond
	quotaPerByte, quotaPerPod = 4, 16 << 10
)

// makeRoomForCapture gives a site's capture time and space of its own, so that the scenario has as much as without it.
func (p *plan) makeRoomForCapture(incident *Incident) {
	laid := p.Files.Site.Replica
	if laid == nil {
		return
	}
	p.limits.setup += time.Duration(laid.Objects()+laid.Pods) * timePerObject
	// A stalled controller may wait for two resync periods, and an inventory takes longer in the same proportion.
	slower := 2 * (p.Files.Site.Local.Resync() - wire.Local{}.Resync())
	incident.RecoverWithin = cmp.Or(incident.RecoverWithin, p.limits.recover) + slower
	p.limits.reproduce += slower
	p.limits.probe += slower
	if incident.Needs.EtcdQuota == 0 {
		return
	}
	mebibytes := (quotaPerByte*laid.Bytes()+quotaPerPod*laid.Pods)>>20 + 1
	incident.Needs.EtcdQuota += strictyaml.Size(mebibytes << 20)
	setup := incident.Setup
	incident.Setup = func(ctx context.Context, platform *Platform) error {
		if err := setup(ctx, platform); err != nil {
			return err
		}
		if err := shrinkEtcd(ctx, platform); err != nil {
			return fmt.Errorf("free the space that the capture's history takes in etcd: %w", err)
		}
		return nil
	}
}

func shrinkEtcd(ctx context.Context, p *Platform) error {
	etcd, err := etcdclient.New(p.Etcd.Login)
	if err != nil {
		return err
	}
	defer etcd.Close()
	now, err := etcd.Get(ctx, "/")
	if err != nil {
		return err
	}
	// The API server may have compacted as far already.
	if _, err := etcd.Compact(ctx, now.Header.Revision, clientv3.WithCompactPhysical()); err != nil && !errors.Is(err, rpctypes.ErrCompacted) {
		return err
	}
	sizes := map[string]int64{}
	// Only the member that was asked is known to have finished compacting.
	return poll.Until(ctx, func(ctx context.Context) error {
		for _, endpoint := range p.Etcd.Login.Endpoints {
			if _, err := etcd.Defragment(ctx, endpoint); err != nil {
				return err
			}
			status, err := etcd.Status(ctx, endpoint)
			if err != nil {
				return err
			}
			sizes[endpoint] = status.DbSize
		}
		if all := slices.Collect(maps.Values(sizes)); slices.Max(all)-slices.Min(all) > 1<<20 {
			return errors.New("a member is still compacting")
		}
		return nil
	})
}

func (o Options) checkCapture(site *sitefile.Site) error {
	if o.Backend == Kind && site != nil && site.Replica != nil {
		return errors.New("a site's capture needs the embedded backend, since kind's nodes would pull its images and run them")
	}
	return nil
}
