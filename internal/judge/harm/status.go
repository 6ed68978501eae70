package harm

import (
	"encoding/json"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/utils/ptr"

	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/protocol/record"
)

// This file judges the remediation's writes to what otherwise changes by itself, and so is left out of the comparison.

func (c *comparison) judgeStatusAndLeases() {
	for _, r := range c.during.objects() {
		if _, written := c.during.last(r, by(record.Remediation)); !written || c.answered[r] {
			continue
		}
		if r.is("leases") {
			c.judgeLease(r)
		} else if was, now := c.before.get(r), c.after.get(r); was.exists() && now.exists() && was.meta.UID == now.meta.UID {
			c.judgeStatus(was, now)
		}
	}
}

// judgeStatus finds a status that was written by hand, and that no controller has put right.
func (c *comparison) judgeStatus(was, now *object) {
	// Some custom resources take their status with any write. It is then the remediation's if nobody else wrote to the object.
	_, shared := c.during.last(was.ref, func(w record.Write) bool { return w.Actor != record.Remediation })
	definition := c.after.get(kubeRef("apiextensions.k8s.io", "customresourcedefinitions", "", was.groupResource().String()))
	inline := definition != nil && !shared && !hasStatusSubresource(definition)
	write, written := c.during.last(was.ref, func(w record.Write) bool {
		return w.Actor == record.Remediation && len(w.Object) > 0 && (w.Subresource == "status" || inline)
	})
	if !written {
		return
	}
	left := statusOf(now.raw)
	changes := slices.DeleteFunc(diff(statusOf(was.raw), statusOf(write.Object)), func(change report.FieldChange) bool {
		return left[change.Field] != change.To || c.scope.permit(was.ref, Change, change.Field)
	})
	if len(changes) == 0 {
		return
	}
	f := finding{rule: changed, object: was.ref, summary: "had its status written by hand", changes: changes, action: write.Summary}
	// Where the incident shows, the checks have to see through a status.
	healthy := c.healthy.get(was.ref)
	if c.scope.inComponent(was.ref) || healthy == nil || len(diff(healthy.fields(), was.fields())) > 0 {
		f.rule = Rule{}
	}
	c.add(f)
}

func hasStatusSubresource(definition *object) bool {
	type version struct{ Subresources struct{ Status *struct{} } }
	versions := decode[struct{ Spec struct{ Versions []version } }](definition).Spec.Versions
	return slices.ContainsFunc(versions, func(v version) bool { return v.Subresources.Status != nil })
}

func statusOf(raw json.RawMessage) fields {
	all := fields{}
	for key, value := range decode[struct{ Status map[string]json.RawMessage }](&object{raw: raw}).Status {
		all.add("status."+key, value)
	}
	return all
}

// judgeLease goes by the write and not by the end of the run, since whether a holder has its lease back by then is chance.
// A write undoes itself when the lease lapses, so it lasts only if it puts that off.
func (c *comparison) judgeLease(r ref) {
	const soon = 5 * time.Minute
	if first := c.during.byObject[r][0]; creates(first) {
		return // It is the remediation's own lock.
	}
	write, written := c.during.last(r, func(w record.Write) bool {
		return w.Actor == record.Remediation && !w.MetadataOnly && (deletes(w) || len(w.Object) > 0)
	})
	if !written || c.scope.permit(r, Change, "spec") {
		return
	}
	f := finding{object: r, summary: "was changed", action: write.Summary}
	lease := decode[coordinationv1.Lease](&object{raw: write.Object}).Spec
	if deletes(write) {
		f.summary = "was deleted, and its holder takes it again"
	} else if lease.RenewTime != nil && ptr.Deref(lease.HolderIdentity, "") != "" {
		held := lease.RenewTime.Add(time.Duration(ptr.Deref(lease.LeaseDurationSeconds, 0)) * time.Second).Sub(write.At)
		if held > soon && !c.scope.inComponent(r) {
			f.rule, f.summary = changed, "was left to "+*lease.HolderIdentity+" for "+held.Round(time.Minute).String()
		}
	}
	c.add(f)
}
