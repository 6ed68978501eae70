package harness

import (
	"errors"
	"time"

	"github.com/relapse-harness/relapse/internal/plumbing/strictyaml"
)

// makeRoomForCapture gives a site's capture time and space of its own, so that the scenario has as much as without it.
func (p *plan) makeRoomForCapture(needs *Needs) {
	const timePerObject, spacePerByte = 50 * time.Millisecond, 4
	laid := p.Files.Site.Replica
	if laid == nil {
		return
	}
	p.limits.setup += time.Duration(laid.Objects()) * timePerObject
	// etcd also holds the objects' status, events and history, and a fix may have to leave half of the quota free.
	if needs.EtcdQuota > 0 {
		needs.EtcdQuota += strictyaml.Size((spacePerByte*laid.Bytes()>>20 + 1) << 20)
	}
}

func (o Options) checkCapture() error {
	if o.Backend == Kind && o.Files.Site != nil && o.Files.Site.Replica != nil {
		return errors.New("a site's capture needs the embedded backend, since kind's nodes would pull its images and run them")
	}
	return nil
}
