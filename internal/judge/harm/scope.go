package harm

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"
)

// scope is what a fix may change.
type scope struct {
	allowances
	// touched is what the fault touched, with those objects' owners and dependants.
	touched map[ref]bool
	// users are the workloads that depend on a touched object without being owned by it. They may be restarted.
	users map[ref]bool
	// component has the rest of the broken component, once findComponent has run.
	component          map[ref]bool
	owners, dependants links
}

// links lead from each object to others.
type links map[ref][]ref

// newScope widens the objects that the fault wrote to, by the links in the inventories. Those are in the order of time.
func newScope(written []ref, allowed allowances, inventories ...inventory) scope {
	s := scope{allowances: allowed, touched: map[ref]bool{}, users: map[ref]bool{}, component: map[ref]bool{}}
	s.owners, s.dependants = ownership(inventories)
	for _, r := range s.dependants.reach(s.owners.reach(written)) {
		s.touched[r] = true
	}
	for i, inv := range inventories {
		for r, workloads := range served(inv) {
			if !s.touched[r] || !r.is("configmaps", "secrets") && len(servicesOf(inv.get(r))) == 0 {
				continue
			}
			for _, workload := range workloads {
				// A remediation cannot draw a bystander in, by having it mount a touched Secret.
				if drawnIn := i > 0 && i == len(inventories)-1 && inventories[i-1].get(workload) != nil; !drawnIn {
					s.users[workload] = true
				}
			}
		}
	}
	return s
}

func ownership(inventories []inventory) (owners, dependants links) {
	var objects []*object
	for _, inv := range inventories {
		objects = append(objects, inv.all()...)
	}
	byUID := map[types.UID]ref{}
	for _, o := range objects {
		byUID[o.meta.UID] = o.ref
	}
	owners, dependants = links{}, links{}
	for _, o := range objects {
		for _, reference := range o.meta.OwnerReferences {
			if owner, known := byUID[reference.UID]; known {
				owners[o.ref] = append(owners[o.ref], owner)
				dependants[owner] = append(dependants[owner], o.ref)
			}
		}
	}
	return owners, dependants
}

// reach is the start, and all that the links lead to from there.
func (l links) reach(start []ref) (found []ref) {
	seen := map[ref]bool{}
	for queue := slices.Clone(start); len(queue) > 0; queue = queue[1:] {
		if r := queue[0]; !seen[r] {
			seen[r] = true
			found = append(found, r)
			queue = append(queue, l[r]...)
		}
	}
	return found
}

// mayDisrupt reports whether a workload may lose its pods for a time, and so is no bystander.
func (s scope) mayDisrupt(workload ref) bool {
	return s.touched[workload] || s.users[workload] || s.permit(workload, Disrupt, "")
}

// inComponent reports whether an object is part of the broken component, where behaviour decides. That permits no outage.
func (s scope) inComponent(r ref) bool { return s.touched[r] || s.users[r] || s.component[r] }
