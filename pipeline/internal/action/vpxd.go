package action

import (
	"context"
	"strings"

	"github.com/vmware/govmomi/vim25"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
)

// VPXD starts or stops vCenter's main service.
type VPXD struct {
	Host string `json:"host"`
	Run  bool   `json:"run"`
}

func (a VPXD) disrupts() bool { return !a.Run }

func (a VPXD) command() string { return "service-control --" + verb(a.Run) + " vmware-vpxd" }

func (a VPXD) Prepare(ctx context.Context, s *access.Systems) (Apply, error) {
	status, err := s.Run(ctx, a.Host, "service-control --status vmware-vpxd")
	running := strings.Contains(status, "Running:")
	return onlyIf(running != a.Run, onHost(ctx, s, a.Host, a.command())), err
}

// Met is a login that works, which can be minutes after the service has started.
func (a VPXD) Met(ctx context.Context, s *access.Systems) error {
	if !a.Run {
		return nil
	}
	return s.WithVCenter(ctx, func(*vim25.Client) error { return nil })
}

func (a VPXD) Commands(s *access.Systems) []string { return []string{s.Remote(a.Host, a.command())} }
