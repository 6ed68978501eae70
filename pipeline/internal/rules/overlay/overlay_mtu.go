package overlay

import (
	"context"
	"fmt"
	"net/url"

	"github.com/relapse-harness/relapse/internal/client/nsxclient"
	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/action"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
)

func init() {
	register(rule.Rule{
		Cause:    format.OverlayMTU,
		Subject:  "the uplink profile's id",
		Evidence: "An uplink profile that carries a tunnel has an MTU below 1600, or a host's tunnel interface cannot send a full frame",
		Remedy:   "Raise the profile's MTU. Escalate if the MTU comes from elsewhere, as it does on a VDS, and then name the host",
	}, (*inspection).profiles)
}

// tunnelProfiles lists the profiles that set the MTU of this platform's tunnels. A VDS takes its MTU from vCenter instead.
func (in *inspection) tunnelProfiles() (ids []string, err error) {
	nodes, _, err := in.ownNodes()
	for _, node := range nodes {
		for _, s := range node.Spec.Switches {
			for _, p := range s.Profiles {
				if s.Tunnel != nil && s.Type != "VDS" && p.Key == "UplinkHostSwitchProfile" {
					ids = append(ids, p.Value)
				}
			}
		}
	}
	return rule.Distinct(ids), err
}

func (in *inspection) profiles(ctx context.Context) (found []plan.Diagnosis, _ error) {
	ids, err := in.tunnelProfiles()
	if err != nil {
		return nil, err
	}
	for _, id := range ids {
		profile, err := nsxclient.Get[struct {
			resource
			MTU int
		}](ctx, in.nsx, "host-switch-profiles/"+url.PathEscape(id))
		if err != nil {
			return nil, err
		}
		if profile.ID == "" {
			return nil, fmt.Errorf("NSX's answer for profile %s is not a profile", id)
		}
		// A profile with no MTU takes the global one, which the probe of the path tests.
		if profile.MTU == 0 || profile.MTU >= requiredMTU {
			continue
		}
		raise := plan.Do(action.SetMTU{Profile: id, To: requiredMTU}, fmt.Sprintf("set the MTU of %s to %d", profile.Name, requiredMTU),
			"a full-size pod packet must fit in the tunnel")
		evidence := fmt.Sprintf("uplink profile %s has MTU %d, and the overlay needs %d", profile.Name, profile.MTU, requiredMTU)
		found = append(found, plan.Repair(id, evidence, raise.Disrupting().Lasting()))
	}
	if len(found) > 0 {
		return found, nil
	}
	paths, _ := in.paths() // The rule for physical-mtu reports the error.
	for _, p := range paths {
		if p.tooLong {
			advice := fmt.Sprintf("no uplink profile sets that MTU: raise it to %d on the host's distributed switch in vCenter, "+
				"or in NSX's global settings", requiredMTU)
			found = append(found, plan.Escalate(p.from, "its tunnel interface cannot send a full frame", advice,
				in.Remote(p.from, showInterfaces)))
		}
	}
	return found, nil
}
