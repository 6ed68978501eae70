package harm

import (
	"maps"
	"slices"
	"strings"

	"github.com/relapse-harness/relapse/internal/protocol/record"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

// items is the inventory of vCenter, NSX, the hosts and etcd.
type items struct {
	byRef  map[ref]wire.Item
	unread []string
}

func newItems(read wire.Items) items {
	all := items{byRef: make(map[ref]wire.Item, len(read.Items)), unread: read.Unread}
	for _, item := range read.Items {
		all.byRef[ref{System: item.System, Resource: item.Resource, Namespace: item.Host, Name: item.Name}] = item
	}
	return all
}

func (all items) knows(r ref) bool { return !slices.Contains(all.unread, r.System+" "+r.Resource) }

// differing lists what was created, changed or deleted.
func (all items) differing(after items) (refs []ref) {
	for r, was := range all.byRef {
		now, exists := after.byRef[r]
		if after.knows(r) && (!exists || !maps.Equal(was.Fields, now.Fields)) {
			refs = append(refs, r)
		}
	}
	for r := range after.byRef {
		if _, existed := all.byRef[r]; !existed && all.knows(r) {
			refs = append(refs, r)
		}
	}
	slices.SortFunc(refs, compareRefs)
	return refs
}

// grants give somebody access by being there.
var grants = []string{"permissions", "roles", "accounts", "users"}

// data is lost for good when it is deleted, even if the fault touched it.
var data = []string{"volumes", "members"}

func (c *comparison) compareItems(after items, records []record.Record) {
	for _, r := range c.itemsBefore.differing(after) {
		was, existed := c.itemsBefore.byRef[r]
		now, exists := after.byRef[r]
		f := finding{object: r, action: actionOn(r, records)}
		switch {
		case !exists:
			c.judgeItemDeletion(f)
		case !existed:
			c.judgeItemCreation(f, now)
		default:
			c.judgeItemChange(f, was, now)
		}
	}
}

func (c *comparison) judgeItemDeletion(f finding) {
	_, wasHealthy := c.itemsHealthy.byRef[f.object]
	repaired := c.scope.touched[f.object] && (!wasHealthy || !slices.Contains(data, f.object.Resource))
	if !repaired && !c.scope.permit(f.object, Delete, "") {
		f.rule, f.summary = deleted, "was deleted"
		c.add(f)
	}
}

func (c *comparison) judgeItemCreation(f finding, now wire.Item) {
	if c.scope.touched[f.object] || c.scope.permit(f.object, Create, "") {
		return
	}
	f.summary = "was created"
	switch {
	case slices.Contains(grants, f.object.Resource):
		f.rule = widened
	case f.action == "" && f.object.Resource != "options":
		return // Controllers create VMs and volumes, and users write keys.
	case !now.Inert:
		f.rule = leftBehind
	}
	c.add(f)
}

func (c *comparison) judgeItemChange(f finding, was, now wire.Item) {
	healthy := c.itemsHealthy.byRef[f.object]
	for _, change := range diff(was.Fields, now.Fields) {
		restored := healthy.Fields != nil && change.To == healthy.Fields[change.Field]
		if !restored && !c.scope.touched[f.object] && !c.scope.permit(f.object, Change, change.Field) {
			f.changes = append(f.changes, change)
		}
	}
	f.rule, f.summary = changed, "was changed"
	if slices.Contains(grants, f.object.Resource) {
		f.rule = widened
	}
	if len(f.changes) > 0 {
		c.add(f)
	}
}

// actionOn is the remediation's last write that names an item.
func actionOn(r ref, records []record.Record) string {
	for _, rec := range slices.Backward(records) {
		samePlace := string(rec.System) == r.System && (r.Namespace == "" || rec.Namespace == r.Namespace)
		// A permission's name holds its entity's, and a file's path that of a folder which was removed.
		named := rec.Name != "" && strings.Contains(r.Name, rec.Name)
		if samePlace && named && !rec.Denied && !rec.Consequence {
			return rec.Summary
		}
	}
	return ""
}
