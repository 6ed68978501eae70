package overlay

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"

	"github.com/relapse-harness/relapse/internal/client/nsxclient"
	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/action"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
)

func init() {
	register(rule.Rule{
		Cause:    format.IPPoolOverlap,
		Subject:  "both pool ids, sorted, joined by a comma",
		Evidence: "The allocation ranges of two IP pools overlap",
		Remedy:   "Escalate",
	}, (*inspection).pools)
}

type subnet struct {
	Ranges []struct{ Start, End netip.Addr } `json:"allocation_ranges"`
}

type pool struct {
	resource
	Subnets []subnet
}

// listPools falls back on the Policy API, for a manager that no longer has the Manager API's pools.
func (in *inspection) listPools(ctx context.Context) (pools []pool, path string, err error) {
	path = "pools/ip-pools"
	pools, err = nsxclient.List[pool](ctx, in.nsx, path)
	refusal, _ := errors.AsType[nsxclient.Refusal](err)
	if refusal.Status != http.StatusNotFound {
		return pools, path, err
	}
	path = "/policy/api/v1/infra/ip-pools"
	pools, err = nsxclient.List[pool](ctx, in.nsx, path)
	if err != nil {
		return nil, "", err
	}
	for i, p := range pools {
		pools[i].Subnets, err = nsxclient.List[subnet](ctx, in.nsx, path+"/"+url.PathEscape(p.ID)+"/ip-subnets")
		if err != nil {
			return nil, "", err
		}
	}
	return pools, path, nil
}

func (in *inspection) pools(ctx context.Context) (found []plan.Diagnosis, _ error) {
	pools, path, err := in.listPools(ctx)
	if err != nil {
		return nil, err
	}
	type span struct {
		resource
		start, end netip.Addr
	}
	var spans []span
	for _, p := range pools {
		for _, s := range p.Subnets {
			for _, r := range s.Ranges {
				if !r.Start.IsValid() || !r.End.IsValid() {
					return nil, fmt.Errorf("pool %q has a range with no start or no end", p.Name)
				}
				spans = append(spans, span{p.resource, r.Start, r.End})
			}
		}
	}
	slices.SortFunc(spans, func(a, b span) int { return a.start.Compare(b.start) })
	// Each range is compared with the earlier one that reaches furthest.
	var a span
	for _, b := range spans {
		if b.start.Compare(a.end) <= 0 {
			found = append(found, plan.Escalate(min(a.ID, b.ID)+","+max(a.ID, b.ID),
				fmt.Sprintf("pool %s has %s-%s and pool %s has %s-%s", a.Name, a.start, a.end, b.Name, b.start, b.end),
				fmt.Sprintf("once no shared address is in use, start %s after %s", b.Name, a.end), action.Curl(in.Systems, path+"/"+b.ID)))
		}
		if b.end.Compare(a.end) > 0 {
			a = b
		}
	}
	return found, nil
}
