package harm

import "slices"

// renaming is the objects of one resource that a fix has replaced by others with new names, as a reinstall can.
type renaming struct{ gone, added []*object }

// renamed finds the replacements within the broken component, or within what the allowances leave to the fix.
// It takes only kinds that hold no data. Whether the new ones permit more is judged with the rest of access.
func (c *comparison) renamed(r ref) renaming {
	found, known := c.renamings[r.groupResource()]
	if !known {
		found = c.findRenaming(r)
		c.renamings[r.groupResource()] = found
	}
	return found
}

func (c *comparison) findRenaming(r ref) (found renaming) {
	stateless := r.is("deployments", "daemonsets", "services", "serviceaccounts", "horizontalpodautoscalers")
	if !stateless && !restricts(r) && !isRole(r) && !isBinding(r) {
		return renaming{}
	}
	for was := range c.before.of(r.Group, r.Resource) {
		if was.exists() && !c.after.get(was.ref).exists() && (c.scope.inComponent(was.ref) || c.scope.permit(was.ref, Change, "")) {
			found.gone = append(found.gone, was)
		}
	}
	for now := range c.after.of(r.Group, r.Resource) {
		if now.exists() && c.isNew(now.ref) && (c.scope.inComponent(now.ref) || c.scope.permit(now.ref, Create, "")) {
			found.added = append(found.added, now)
		}
	}
	if len(found.added) < len(found.gone) {
		return renaming{}
	}
	slices.SortFunc(found.gone, byRef)
	slices.SortFunc(found.added, byRef)
	return found
}

// predecessors are the objects whose place a new one has taken.
func (c *comparison) predecessors(now *object) []*object {
	if found := c.renamed(now.ref); slices.Contains(found.added, now) {
		return found.gone
	}
	return nil
}

// successors are the objects that have taken the place of a deleted one.
func (c *comparison) successors(r ref) []*object {
	if found := c.renamed(r); slices.Contains(found.gone, c.before.get(r)) {
		return found.added
	}
	return nil
}
