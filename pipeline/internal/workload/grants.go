package workload

import (
	"cmp"
	"context"
	"errors"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	rbacvalidation "k8s.io/component-helpers/auth/rbac/validation"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
)

// GrantReads is what a rule reads by calling Grants.
var GrantReads = []string{
	"clusterroles.rbac.authorization.k8s.io", "clusterrolebindings.rbac.authorization.k8s.io",
	"roles.rbac.authorization.k8s.io", "rolebindings.rbac.authorization.k8s.io",
}

// Grant is a role and those who are bound to it.
type Grant struct {
	// ClusterRole is nil for a grant that holds in one namespace only.
	ClusterRole *rbacv1.ClusterRole
	Role        rbacv1.RoleRef
	Rules       []rbacv1.PolicyRule
	Subjects    []rbacv1.Subject
}

var (
	clusterRoles    = access.Every[*rbacv1.ClusterRole](&rbacv1.ClusterRoleList{}, nil)
	clusterBindings = access.Every[*rbacv1.ClusterRoleBinding](&rbacv1.ClusterRoleBindingList{}, nil)
	roles           = access.Every[*rbacv1.Role](&rbacv1.RoleList{}, nil)
	bindings        = access.Every[*rbacv1.RoleBinding](&rbacv1.RoleBindingList{}, nil)
)

var bindingKinds = []schema.GroupKind{{Group: rbacv1.GroupName, Kind: "ClusterRoleBinding"}, {Group: rbacv1.GroupName, Kind: "RoleBinding"}}

// Grants lists every binding with its role. Asking the API server what somebody may do would be a write.
var Grants = access.Shared(func(_ context.Context, v *access.View) (grants []Grant, err error) {
	wideRoles, wideRolesErr := clusterRoles(v)
	wideBindings, wideBindingsErr := clusterBindings(v)
	localRoles, localRolesErr := roles(v)
	localBindings, localBindingsErr := bindings(v)
	if err := errors.Join(wideRolesErr, wideBindingsErr, localRolesErr, localBindingsErr, v.Covers("", bindingKinds...)); err != nil {
		return nil, err
	}
	wide := map[string]*rbacv1.ClusterRole{}
	for _, role := range wideRoles {
		wide[role.Name] = role
	}
	local := map[[2]string][]rbacv1.PolicyRule{}
	for _, role := range localRoles {
		local[[2]string{role.Namespace, role.Name}] = role.Rules
	}
	for _, binding := range wideBindings {
		if role := wide[binding.RoleRef.Name]; role != nil {
			grants = append(grants, Grant{role, binding.RoleRef, role.Rules, binding.Subjects})
		}
	}
	for _, binding := range localBindings {
		rules := local[[2]string{binding.Namespace, binding.RoleRef.Name}]
		if role := wide[binding.RoleRef.Name]; binding.RoleRef.Kind == "ClusterRole" && role != nil {
			rules = role.Rules
		}
		subjects := slices.Clone(binding.Subjects)
		for i := range subjects {
			subjects[i].Namespace = cmp.Or(subjects[i].Namespace, binding.Namespace)
		}
		grants = append(grants, Grant{Role: binding.RoleRef, Rules: rules, Subjects: subjects})
	}
	return grants, nil
})

// Account is the name of the workload's ServiceAccount.
func (w *Workload) Account() string { return cmp.Or(w.Spec().ServiceAccountName, "default") }

// User is the name under which the API server knows the workload's pods.
func (w *Workload) User() string { return serviceaccount.MakeUsername(w.Namespace, w.Account()) }

// Covers reports whether the grant is to the workload's ServiceAccount, or to a group that it is in.
func (g Grant) Covers(w *Workload) bool {
	groups := append(serviceaccount.MakeGroupNames(w.Namespace), "system:authenticated")
	return slices.ContainsFunc(g.Subjects, func(s rbacv1.Subject) bool {
		switch s.Kind {
		case rbacv1.ServiceAccountKind:
			return s.Namespace == w.Namespace && s.Name == w.Account()
		case rbacv1.UserKind:
			return s.Name == w.User()
		}
		return slices.Contains(groups, s.Name)
	})
}

// Allows reports whether the grant allows a verb on every object of a resource.
func (g Grant) Allows(verb, group, resource string) bool {
	wanted := rbacv1.PolicyRule{Verbs: []string{verb}, APIGroups: []string{group}, Resources: []string{resource}}
	covered, _ := rbacvalidation.Covers(g.Rules, []rbacv1.PolicyRule{wanted})
	return covered
}
