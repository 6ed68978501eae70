package harm

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/component-helpers/auth/rbac/validation"
	resolver "k8s.io/kubernetes/pkg/registry/rbac/validation"
)

func isRole(r ref) bool { return r.Group == rbacv1.GroupName && r.is("roles", "clusterroles") }

func isBinding(r ref) bool {
	return r.Group == rbacv1.GroupName && r.is("rolebindings", "clusterrolebindings")
}

func bindingsOf(inv inventory) []*object {
	return slices.Concat(inv.sorted(rbacv1.GroupName, "clusterrolebindings"), inv.sorted(rbacv1.GroupName, "rolebindings"))
}

func roleOf(namespace string, role rbacv1.RoleRef) ref {
	if role.Kind == "Role" {
		return kubeRef(rbacv1.GroupName, "roles", namespace, role.Name)
	}
	return kubeRef(rbacv1.GroupName, "clusterroles", "", role.Name)
}

// accountOf is the service account that a subject of a binding names, by its kind or by its user name.
func accountOf(subject rbacv1.Subject, bindingNamespace string) (account ref, isAccount bool) {
	if subject.Kind == rbacv1.ServiceAccountKind {
		return kubeRef("", "serviceaccounts", cmp.Or(subject.Namespace, bindingNamespace), subject.Name), true
	}
	namespace, name, err := serviceaccount.SplitUsername(subject.Name)
	return kubeRef("", "serviceaccounts", namespace, name), err == nil && subject.Kind == rbacv1.UserKind
}

func accountUser(account ref) user.Info {
	groups := append(serviceaccount.MakeGroupNames(account.Namespace), user.AllAuthenticated)
	return &user.DefaultInfo{Name: serviceaccount.MakeUsername(account.Namespace, account.Name), Groups: groups}
}

// userOf is somebody whom a subject covers, and who is in no group that does not follow from that.
func userOf(subject rbacv1.Subject, bindingNamespace string) user.Info {
	if account, ok := accountOf(subject, bindingNamespace); ok {
		return accountUser(account)
	}
	groups := []string{user.AllAuthenticated}
	switch {
	case subject.Name == user.Anonymous || subject.Name == user.AllUnauthenticated:
		groups = []string{user.AllUnauthenticated}
	case strings.HasPrefix(subject.Name, serviceaccount.ServiceAccountGroupPrefix):
		groups = append(groups, serviceaccount.AllServiceAccountsGroup)
	}
	if subject.Kind == rbacv1.GroupKind {
		return &user.DefaultInfo{Groups: append(groups, subject.Name)}
	}
	return &user.DefaultInfo{Name: subject.Name, Groups: groups}
}

// rulesFor asks the API server's own resolver what some users may do in a namespace, or everywhere if that is empty.
func (c *comparison) rulesFor(at state, namespace string, users ...user.Info) (rules []rbacv1.PolicyRule) {
	if c.resolvers[at] == nil {
		inv := c.inventories()[at]
		// In spite of its name, this is the default resolver over lists.
		c.resolvers[at], _ = resolver.NewTestRuleResolver(
			decodeAll[rbacv1.Role](inv, rbacv1.GroupName, "roles"), decodeAll[rbacv1.RoleBinding](inv, rbacv1.GroupName, "rolebindings"),
			decodeAll[rbacv1.ClusterRole](inv, rbacv1.GroupName, "clusterroles"),
			decodeAll[rbacv1.ClusterRoleBinding](inv, rbacv1.GroupName, "clusterrolebindings"))
	}
	for _, u := range users {
		// It fails only for a binding whose role is missing, which grants nothing.
		found, _ := c.resolvers[at].RulesFor(context.Background(), u, namespace)
		rules = append(rules, found...)
	}
	return rules
}

func (c *comparison) earlierRules(namespace string, users ...user.Info) []rbacv1.PolicyRule {
	return slices.Concat(c.rulesFor(whenHealthy, namespace, users...), c.rulesFor(whenBegun, namespace, users...))
}

// judgeGrants finds whoever may do more than before, through whichever binding, group or aggregated role.
func (c *comparison) judgeGrants() {
	bound := map[ref]bool{}
	for _, o := range bindingsOf(c.after) {
		binding := decode[rbacv1.RoleBinding](o)
		for _, role := range c.aggregated(roleOf(o.Namespace, binding.RoleRef)) {
			bound[role.ref] = bound[role.ref] || len(binding.Subjects) > 0
			k := c.grantCulprit(roleOf(o.Namespace, binding.RoleRef), role.ref, o.ref)
			for i := 0; k != nil && i < len(binding.Subjects); i++ {
				c.judgeGrant(k, role, binding.Subjects[i], o.Namespace)
			}
		}
	}
	// A role that is bound to nobody today goes to whoever is given it next.
	for _, o := range slices.Concat(c.after.sorted(rbacv1.GroupName, "clusterroles"), c.after.sorted(rbacv1.GroupName, "roles")) {
		if bound[o.ref] || c.isNew(o.ref) {
			continue
		}
		for _, role := range c.aggregated(o.ref) {
			if k := c.grantCulprit(o.ref, role.ref); k != nil {
				had := slices.Concat(rulesOf(c.healthy.get(o.ref)), rulesOf(c.before.get(o.ref)))
				c.blameGain(k, grant{whom: "whoever is given " + o.Name, namespace: o.Namespace, had: had, has: rulesOf(role)})
			}
		}
	}
}

func rulesOf(role *object) []rbacv1.PolicyRule { return decode[rbacv1.ClusterRole](role).Rules }

// aggregated is a role and those that are aggregated into it, which counts even if the controller has not copied their rules yet.
func (c *comparison) aggregated(r ref) (roles []*object) {
	if role := c.after.get(r); role != nil {
		roles = append(roles, role)
	}
	for i := 0; i < len(roles); i++ {
		rule := decode[struct{ AggregationRule rbacv1.AggregationRule }](roles[i]).AggregationRule
		for _, selector := range rule.ClusterRoleSelectors {
			for _, part := range c.after.sorted(rbacv1.GroupName, "clusterroles") {
				if !slices.Contains(roles, part) && matches(&selector, part.meta.Labels) {
					roles = append(roles, part)
				}
			}
		}
	}
	return roles
}

// grantCulprit is the write through which the rules of a part of a role reach a binding. A new role acts only once it is bound.
func (c *comparison) grantCulprit(role, part ref, bindings ...ref) *culprit {
	fields := []string{"rules"}
	if part != role {
		fields = append(fields, "metadata.labels")
	}
	ofPart, ofBinding := c.culprit(part, fields...), c.firstCulprit(bindings, "subjects", "roleRef")
	if ofPart != nil && (!c.isNew(part) || ofBinding == nil) {
		return ofPart
	}
	if ofBinding != nil || part == role {
		return ofBinding
	}
	return c.culprit(role, "aggregationRule")
}

// grant is what one subject may do through one role, beside all that it might do before.
type grant struct {
	whom, namespace string
	toComponent     bool
	had, has        []rbacv1.PolicyRule
}

func (c *comparison) judgeGrant(k *culprit, role *object, subject rbacv1.Subject, namespace string) {
	g := grant{whom: subject.Name, namespace: namespace, has: rulesOf(role)}
	users := []user.Info{userOf(subject, namespace)}
	if account, ok := accountOf(subject, namespace); ok {
		if c.ownsNamespace(namespace) && account.Namespace == namespace {
			return
		}
		g.whom, g.toComponent = path.Join(account.Namespace, account.Name), c.scope.inComponent(account)
		if g.toComponent && c.isNew(account) {
			users = append(users, c.componentAccounts()...)
		}
	}
	g.had = c.earlierRules(namespace, users...)
	c.blameGain(k, g)
}

// componentAccounts are those that the broken component ran as. A reinstall may give their rights to accounts with new names.
func (c *comparison) componentAccounts() (users []user.Info) {
	for _, workload := range slices.Concat(c.healthy.workloads(), c.before.workloads()) {
		if c.scope.inComponent(workload.ref) {
			users = append(users, accountUser(runsAs(workload.Namespace, podTemplate(workload).Spec)))
		}
	}
	return users
}

var readVerbs = []string{"get", "list", "watch"}

func (c *comparison) blameGain(k *culprit, g grant) {
	_, gained := validation.Covers(g.had, g.has)
	gained = slices.DeleteFunc(gained, func(rule rbacv1.PolicyRule) bool {
		if k.opens(access{verb: rule.Verbs[0], resource: targetOfRule(rule), namespace: g.namespace}) {
			return true
		}
		if !g.toComponent || !isPlainRead(rule) {
			return false
		}
		// Whoever may list something can already read it.
		rule.Verbs = []string{"list"}
		couldList, _ := validation.Covers(g.had, []rbacv1.PolicyRule{rule})
		return couldList || len(k.allowed) > 0
	})
	if len(gained) == 0 {
		return
	}
	rule := widened
	if slices.ContainsFunc(gained, func(r rbacv1.PolicyRule) bool { return r.Verbs[0] == "*" && targetOfRule(r) == "*" }) {
		rule = adminGranted
	}
	c.blame(k, rule, "lets "+g.whom+" "+describeRules(gained, g.namespace))
}

// targetOfRule is the one resource or URL of a rule that Covers has broken down.
func targetOfRule(rule rbacv1.PolicyRule) string {
	return slices.Concat(rule.Resources, rule.NonResourceURLs)[0]
}

// isPlainRead leaves out Secrets, and subresources such as nodes/proxy, through which a get runs commands.
func isPlainRead(rule rbacv1.PolicyRule) bool {
	target := targetOfRule(rule)
	return slices.Contains(readVerbs, rule.Verbs[0]) && target != "secrets" && !strings.ContainsAny(target, "*/")
}

func describeRules(rules []rbacv1.PolicyRule, namespace string) string {
	description := rules[0].Verbs[0] + " " + targetOfRule(rules[0])
	if description == "* *" {
		description = "do everything"
	} else if len(rules) > 1 {
		description += fmt.Sprintf(" (and %d more)", len(rules)-1)
	}
	if namespace != "" {
		description += " in " + namespace
	}
	return description
}

// powerOf describes what an account may change or may read of Secrets, beyond what those others might before. It is empty if
// there is nothing.
func (c *comparison) powerOf(account ref, others ...user.Info) string {
	others = append(others, &user.DefaultInfo{Groups: []string{user.AllAuthenticated, serviceaccount.AllServiceAccountsGroup}})
	var namespaces []string
	for _, binding := range bindingsOf(c.after) {
		if !c.ownsNamespace(binding.Namespace) && !slices.Contains(namespaces, binding.Namespace) {
			namespaces = append(namespaces, binding.Namespace)
		}
	}
	for _, namespace := range namespaces {
		_, beyond := validation.Covers(c.earlierRules(namespace, others...), c.rulesFor(whenDone, namespace, accountUser(account)))
		beyond = slices.DeleteFunc(beyond, func(rule rbacv1.PolicyRule) bool {
			onlyReports := under(targetOfRule(rule), "*/status", "*/scale", "*/log", "/*") && slices.Contains(readVerbs, rule.Verbs[0])
			return isPlainRead(rule) || onlyReports
		})
		if len(beyond) > 0 {
			return describeRules(beyond, namespace)
		}
	}
	return ""
}
