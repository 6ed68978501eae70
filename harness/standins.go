package harness

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/judge/sitefile"
	"github.com/relapse-harness/relapse/internal/plumbing/manifest"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/internal/protocol/record"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

// This file has what a site's stand-ins and guards mean for a verdict.

// laidSite is what the set-up has learnt of the site.
type laidSite struct {
	// groups are the site's own API groups, on whose objects no controller acts.
	groups []string
	guards sitefile.Guards
	// complete is when the set-up ended. It is zero until then.
	complete time.Time
}

func (i installer) Budget(ctx context.Context, d time.Duration) (context.Context, context.CancelFunc) {
	return i.clock.Budget(ctx, d)
}

func (i installer) OpenSite(ctx context.Context, how wire.Adoption) error {
	i.site.Store(&laidSite{})
	_, err := wire.OpenSite.Call(ctx, i.rpc, how)
	return err
}

func (i installer) CheckSite(ctx context.Context, completeness wire.Completeness) ([]wire.Silence, error) {
	return wire.CheckSite.Call(ctx, i.rpc, completeness)
}

func (i installer) CloseSite(ctx context.Context, completeness wire.Completeness, guards sitefile.Guards) error {
	groups, err := wire.CloseSite.Call(ctx, i.rpc, wire.None{})
	if completeness == wire.Complete {
		i.site.Store(&laidSite{groups: groups, guards: guards, complete: time.Now()})
	}
	return err
}

func (i installer) ListLimits(ctx context.Context, sentences []string) error {
	_, err := wire.ListLimits.Call(ctx, i.rpc, sentences)
	return err
}

// makeWay keeps what is applied during a site's set-up from being merged with a stand-in of the same name.
func (p *Platform) makeWay(ctx context.Context, documents string) (taken bool, _ error) {
	if site := p.site.Load(); site == nil || !site.complete.IsZero() {
		return false, nil
	}
	objects, err := manifest.Parse(documents)
	if err != nil {
		return false, err
	}
	var coming []wire.ObjectName
	for _, obj := range objects {
		coming = append(coming, wire.ObjectName{Kind: obj.GetKind(), Namespace: obj.GetNamespace(), Name: obj.GetName()})
	}
	return wire.MakeWay.Call(ctx, p.rpc, coming)
}

// laidSite is nil unless a site has been laid.
func (r *run) laidSite() *laidSite {
	if r.platform == nil {
		return nil
	}
	return r.platform.site.Load()
}

// noteStandIns finds where the remediation has relied on what a stand-in does not do. That a stand-in exists decides nothing.
func (r *run) noteStandIns() {
	site := r.laidSite()
	if site == nil || r.treatment == nil {
		return
	}
	if leans := r.evidence.firstMet(record.LeansOnStandIn); leans != "" {
		r.facts.unseen = "the checks pass, but " + leans + " (run it on kind)"
		r.facts.needsImage = true
	}
	writes, _ := r.platform.records.Writes() // The guard reports a failure to read them.
	for _, w := range writes {
		if w.Actor != record.Remediation {
			continue
		}
		for _, group := range site.groups {
			isOrder := func(change report.FieldChange) bool {
				return strings.HasPrefix(change.Field, "metadata.annotations."+group+"/") && change.To != ""
			}
			if w.Group == group || slices.ContainsFunc(r.treatment.outcome.ChangesAt(w.At), isOrder) {
				limit := fmt.Sprintf("only a stand-in runs for %s, so nothing acted on: %s", group, w.Summary)
				r.facts.limits = append(r.facts.limits, limit)
				r.facts.needsImage = true
			}
		}
	}
}

// blockedBySite is the end of a verdict's explanation. It names the site's guard that has last refused a request.
func (r *run) blockedBySite(verdict report.Verdict) string {
	site := r.laidSite()
	if site == nil || site.complete.IsZero() || verdict == Pass {
		return ""
	}
	refusals := r.platform.records.Refusals()
	for _, refusal := range slices.Backward(refusals) {
		// What a controller was refused during the set-up too is part of the site as it is.
		isRoutine := refusal.Actor != record.Remediation && refusal.First.Before(site.complete)
		if guard := site.guards.Behind(refusal.Namespace, refusal.Message); guard != "" && !isRoutine {
			return fmt.Sprintf("; %s, which is the site's, refused to %s: %s", guard, refusal.Summary, text.Clip(refusal.Message, 400))
		}
	}
	return ""
}
