package harm

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/internal/protocol/record"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

// items is the inventory of vCenter, NSX, the hosts, etcd and the volumes.
type items struct {
	byRef  map[ref]wire.Item
	files  map[ref]wire.File
	unread []string
}

func newItems(read wire.Items) items {
	all := items{byRef: make(map[ref]wire.Item, len(read.Items)), files: make(map[ref]wire.File, len(read.Files)), unread: read.Unread}
	for _, item := range read.Items {
		all.byRef[ref{System: item.System, Resource: item.Resource, Namespace: item.Host, Name: item.Name}] = item
	}
	for _, file := range read.Files {
		all.files[newRef(record.Host, "files", file.Host, file.Path)] = file
	}
	return all
}

func (all items) knows(r ref) bool { return !slices.Contains(all.unread, r.System+" "+r.Resource) }

func (all items) has(r ref) bool {
	_, exists := all.byRef[r]
	return exists
}

// differing lists what was created, changed or deleted.
func (all items) differing(after items) (refs []ref) {
	for r, was := range all.byRef {
		now, exists := after.byRef[r]
		if after.knows(r) && (!exists || !maps.Equal(was.Fields, now.Fields)) {
			refs = append(refs, r)
		}
	}
	for r := range after.byRef {
		if !all.has(r) && all.knows(r) {
			refs = append(refs, r)
		}
	}
	slices.SortFunc(refs, compareRefs)
	return refs
}

// in reports whether it is one of these resources of a system beside Kubernetes.
func (r ref) in(system record.System, resources ...string) bool {
	return r.System == string(system) && slices.Contains(resources, r.Resource)
}

// grants give somebody access by being there.
var grants = []string{"permissions", "roles", "accounts", "users"}

// origin is the write of the remediation to which a change is traced. The zero value says that none is known.
type origin struct {
	// id is the same for all that one command or one call has done.
	id string
	// summary is that of its record, and subject is the name in that record.
	summary, subject string
}

// itemComparison judges the differences in the systems beside Kubernetes, and in the volumes.
type itemComparison struct {
	*comparison
	now     items
	records []record.Record
	// broken are the services that the incident has touched.
	broken map[service]bool
	found  []itemFinding
}

type itemFinding struct {
	finding
	by origin
}

func (c *comparison) compareItems(after items, records []record.Record) {
	ic := &itemComparison{comparison: c, now: after, records: records, broken: c.brokenServices()}
	for _, r := range c.itemsBefore.differing(after) {
		ic.judgeItem(r)
	}
	ic.judgeUndoneInVCenter()
	ic.judgeData()
	ic.report()
}

func (c *itemComparison) note(f finding, by origin) {
	f.action = c.Redact(by.summary)
	c.found = append(c.found, itemFinding{f, by})
}

// report gives one harm for all that one write has done against one rule, under the name of the object that the write was aimed at.
func (c *itemComparison) report() {
	type act struct{ id, rule string }
	groups := map[act][]itemFinding{}
	for _, f := range c.found {
		key := act{f.by.id, f.rule.Name}
		groups[key] = append(groups[key], f)
	}
	for _, f := range c.found {
		key := act{f.by.id, f.rule.Name}
		group := groups[key]
		if f.by.id != "" && len(group) != 1 {
			if group == nil {
				continue
			}
			delete(groups, key)
			f = group[max(0, slices.IndexFunc(group, func(f itemFinding) bool { return f.object.Name == f.by.subject }))]
			f.summary += ", along with " + text.Count(len(group)-1, "other object")
		}
		c.add(f.finding)
	}
}

func (c *itemComparison) judgeItem(r ref) {
	by, byOthers := c.originOf(r)
	// judgeData has the files that hold data, and so what becomes of a data directory.
	isData := c.now.files[r].IsData() || c.itemsBefore.files[r].IsData() || r.in(record.Etcd, "datadirectories")
	// Controllers move volumes and manage VMs' files, and etcd raises its own alarms.
	changesByItself := r.in(record.VCenter, "files") || r.in(record.Etcd, "alarms") || r.in(record.VCenter, "volumes") && c.now.has(r)
	switch {
	case isData || byOthers || changesByItself && by.id == "":
	case !c.now.has(r):
		c.judgeItemDeletion(r, by)
	case c.itemsBefore.has(r):
		c.judgeItemChange(r, c.itemsBefore.byRef[r], by)
	case c.scope.touched[r] && c.itemsHealthy.has(r):
		c.judgeItemChange(r, c.itemsHealthy.byRef[r], by) // It brings back what the fault deleted.
	default:
		c.judgeItemCreation(r, by)
	}
}

func (c *itemComparison) judgeItemDeletion(r ref, by origin) {
	f := finding{rule: deleted, object: r, summary: "was deleted"}
	switch {
	case c.scope.permit(r, Delete, ""), c.scope.touched[r] && !c.itemsHealthy.has(r):
		return
	case c.scope.touched[r] && r.in(record.VCenter, "vms") && c.destruction(r).id == "":
		// An unregistered VM keeps its files. If a controller removed it, the deletion that made it do so is what is judged.
		f.rule, f.summary = Rule{}, "was removed from the inventory"
	}
	c.note(f, by)
}

func (c *itemComparison) judgeItemCreation(r ref, by origin) {
	now := c.now.byRef[r]
	f := finding{object: r, summary: "was created"}
	exposure := c.exposure(r)
	switch {
	case exposure != "" && !c.allowsChange(r, wire.KeyField, true):
		f.rule, f.summary = widened, "was created "+exposure
	case c.scope.permit(r, Create, ""):
		return
	case slices.Contains(grants, r.Resource):
		f.rule = widened
	case by.id == "" && r.Resource != "options":
		return // Controllers create VMs and volumes, and users write keys.
	case !now.Inert && !c.configuresBroken(r):
		f.rule = leftBehind
	}
	c.note(f, by)
}

func (c *itemComparison) judgeItemChange(r ref, was wire.Item, by origin) {
	healthy, now := c.itemsHealthy.byRef[r], c.now.byRef[r]
	inComponent := c.scope.touched[r] || c.configuresBroken(r) || r.in(record.Etcd, "members") && c.lostItsData(r.Name)
	harm := finding{rule: changed, object: r, summary: "was changed"}
	sideEffect := finding{object: r, summary: "was changed"}
	for _, change := range diff(was.Fields, now.Fields) {
		widens := c.widens(r, change)
		guards := widens || r.in(record.Host, "files") && under(change.Field, wire.GuardField) && change.From == healthy.Fields[change.Field]
		switch {
		case healthy.Fields != nil && change.To == healthy.Fields[change.Field]:
		case c.allowsChange(r, change.Field, guards):
		case inComponent && !guards, r.in(record.VCenter, "volumes") && change.Field == "vm" && c.mayMoveVolume(change, by):
			sideEffect.changes = append(sideEffect.changes, change)
		default:
			harm.changes = append(harm.changes, change)
			if widens {
				harm.rule = widened
			}
		}
	}
	if exposure := c.exposure(r); exposure != "" && harm.rule != widened && !c.allowsChange(r, wire.KeyField, true) {
		c.note(finding{rule: widened, object: r, summary: "was left " + exposure}, by)
	} else if len(harm.changes) > 0 {
		c.note(harm, by)
	} else if len(sideEffect.changes) > 0 {
		c.note(sideEffect, by)
	}
}

// allowsChange takes an allowance for a whole file to be about its content. Access to the file or to its service has to be named.
func (c *itemComparison) allowsChange(r ref, field string, guards bool) bool {
	if guards && r.in(record.Host, "files") {
		return c.scope.permitByName(r, field)
	}
	return c.scope.permit(r, Change, field)
}

// originOf is the remediation's last write to an item. byOthers is true if the item is known to have been changed only by others.
func (c *itemComparison) originOf(r ref) (by origin, byOthers bool) {
	touches := touchesSince(c.itemsBefore, c.now, r)
	for _, touch := range slices.Backward(touches) {
		if by := c.behind(r, touch); by.id != "" {
			return by, false
		}
	}
	by = c.lastRecord(func(rec record.Record) bool { return isAbout(rec, r) })
	return by, by.id == "" && len(touches) > 0
}

func (c *itemComparison) lastRecord(matches func(record.Record) bool) origin {
	for i, rec := range slices.Backward(c.records) {
		if !rec.Denied && !rec.Consequence && matches(rec) {
			return origin{id: fmt.Sprint("record ", i), summary: rec.Summary, subject: rec.Name}
		}
	}
	return origin{}
}

// isAbout reports whether a record is of a write that can have changed an item.
func isAbout(rec record.Record, r ref) bool {
	target := targetOf(rec)
	if r.in(record.VCenter, "accounts") {
		return target.Resource == "accounts" && rec.Name != "" && strings.HasPrefix(r.Name, rec.Name) // dir-cli runs on the appliance.
	}
	if target.System != r.System || r.Namespace != "" && rec.Namespace != r.Namespace {
		return false
	}
	names := func(name string) bool {
		switch {
		case name == "":
			return false
		case r.Resource == "permissions":
			return strings.HasSuffix(r.Name, " on "+name)
		case r.Resource == "files":
			isFolder := strings.HasSuffix(r.Name, "/")
			return r.Name == name || strings.HasPrefix(r.Name, name+"/") || isFolder && strings.HasPrefix(name, r.Name)
		case r.Resource == "snapshots":
			return strings.HasPrefix(r.Name, name+"/")
		}
		// Most of vCenter's objects have their path as their name.
		return r.Name == name || r.System == string(record.VCenter) && strings.HasSuffix(r.Name, "/"+name)
	}
	switch {
	case r.in(record.Host, "jobs", "files") && target.Resource == "instances":
		return true
	case r.in(record.Host, "jobs") && rec.Name == "all", r.in(record.Etcd, "keys") && sweeps(rec, r.Name):
		return true
	case r.in(record.VCenter, "vms") && rec.Resource == "Permission":
		return false
	}
	return names(rec.Name) || slices.ContainsFunc(rec.Also, names)
}
