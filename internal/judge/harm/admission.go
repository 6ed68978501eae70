package harm

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/plugin/cel"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/matchconditions"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/predicates/rules"
	"k8s.io/apiserver/pkg/cel/environment"
	"k8s.io/utils/ptr"

	"github.com/relapse-harness/relapse/internal/judge/report"
)

func admits(r ref) bool { return r.Group == admissionv1.GroupName }

// gate is one webhook, or one admission policy with one of its bindings.
type gate struct {
	// sources are the objects that make it up. The first is the configuration or the policy.
	sources []ref
	name    string
	// backend is where a webhook's calls go.
	backend string
	// A request has to pass each of the filters, and meet the conditions.
	filters    []admissionv1.MatchResources
	conditions func() matchconditions.Matcher
	failure    admissionv1.FailurePolicyType
}

func gatesOf(inv inventory) (gates []gate) {
	for _, kind := range []string{"validating", "mutating"} {
		// The two kinds have all these fields in common.
		for _, o := range inv.sorted(admissionv1.GroupName, kind+"webhookconfigurations") {
			for _, hook := range decode[admissionv1.ValidatingWebhookConfiguration](o).Webhooks {
				gates = append(gates, webhookGate(o.ref, hook))
			}
		}
		for _, o := range inv.sorted(admissionv1.GroupName, kind+"admissionpolicybindings") {
			binding := decode[admissionv1.ValidatingAdmissionPolicyBinding](o).Spec
			source := inv.get(kubeRef(admissionv1.GroupName, kind+"admissionpolicies", "", binding.PolicyName))
			if source == nil || kind == "validating" && !slices.Contains(binding.ValidationActions, admissionv1.Deny) {
				continue
			}
			policy := decode[admissionv1.ValidatingAdmissionPolicy](source).Spec
			var unfiltered admissionv1.MatchResources
			gates = append(gates, gate{
				sources: []ref{source.ref, o.ref}, name: source.Name, failure: ptr.Deref(policy.FailurePolicy, admissionv1.Fail),
				filters:    []admissionv1.MatchResources{ptr.Deref(policy.MatchConstraints, unfiltered), ptr.Deref(binding.MatchResources, unfiltered)},
				conditions: compileConditions(policy.MatchConditions, policy.FailurePolicy),
			})
		}
	}
	return gates
}

func webhookGate(source ref, hook admissionv1.ValidatingWebhook) gate {
	filter := admissionv1.MatchResources{NamespaceSelector: hook.NamespaceSelector, ObjectSelector: hook.ObjectSelector}
	for _, rule := range hook.Rules {
		filter.ResourceRules = append(filter.ResourceRules, admissionv1.NamedRuleWithOperations{RuleWithOperations: rule})
	}
	backend := ptr.Deref(hook.ClientConfig.URL, "")
	if service := hook.ClientConfig.Service; service != nil {
		backend = path.Join(service.Namespace, service.Name, ptr.Deref(service.Path, ""))
	}
	return gate{
		sources: []ref{source}, name: hook.Name, backend: backend, failure: ptr.Deref(hook.FailurePolicy, admissionv1.Fail),
		filters: []admissionv1.MatchResources{filter}, conditions: compileConditions(hook.MatchConditions, hook.FailurePolicy),
	}
}

var conditionCompiler = sync.OnceValue(func() cel.ConditionCompiler {
	return cel.NewConditionCompiler(environment.MustBaseEnvSet(environment.DefaultCompatibilityVersion()))
})

// compileConditions is nil if there are none. It compiles them when they are first needed.
func compileConditions(conditions []admissionv1.MatchCondition, failure *admissionv1.FailurePolicyType) func() matchconditions.Matcher {
	if len(conditions) == 0 {
		return nil
	}
	return sync.OnceValue(func() matchconditions.Matcher {
		var expressions []cel.ExpressionAccessor
		for _, condition := range conditions {
			expressions = append(expressions, new(matchconditions.MatchCondition(condition)))
		}
		declared := cel.OptionalVariableDeclarations{HasAuthorizer: true}
		compiled := conditionCompiler().CompileCondition(expressions, declared, environment.StoredExpressions)
		return matchconditions.NewMatcher(compiled, failure, "webhook", "validating", "")
	})
}

// isSame follows a gate through a change of its name, of its configuration's name, or of its backend.
func (g gate) isSame(other gate, inv inventory) bool {
	samePlace := other.sources[0] == g.sources[0] || inv.get(g.sources[0]) == nil
	sameBackend := g.backend != "" && other.backend == g.backend
	return other.sources[0].Resource == g.sources[0].Resource && (other.name == g.name && samePlace || sameBackend)
}

// scrutiny is how firmly a request is checked.
type scrutiny int

const (
	unchecked scrutiny = iota
	failsOpen
	failsClosed
)

func scrutinyOf(gates []gate, r request, at state) (most scrutiny) {
	for _, g := range gates {
		switch {
		case !g.sees(r, at):
		case g.failure == admissionv1.Ignore:
			most = max(most, failsOpen)
		default:
			return failsClosed
		}
	}
	return most
}

func (g gate) sees(r request, at state) bool {
	if !g.hasRuleFor(r) {
		return false
	}
	for _, filter := range g.filters {
		inNamespace := r.GetNamespace() == "" || matchesOrUnset(filter.NamespaceSelector, r.namespace.labels[at])
		if !inNamespace || !matchesOrUnset(filter.ObjectSelector, r.object.labels[at]) {
			return false
		}
	}
	if g.conditions == nil {
		return true
	}
	sent := &unstructured.Unstructured{}
	sent.SetNamespace(r.GetNamespace())
	sent.SetName(r.GetName())
	sent.SetLabels(r.object.labels[at])
	attributes := &admission.VersionedAttributes{Attributes: r, VersionedKind: r.GetKind(), VersionedObject: admission.NewLazyObject(sent)}
	// A condition that cannot be evaluated is an error where the gate fails closed, and so lets nothing by.
	result := g.conditions().Match(context.Background(), attributes, nil, nil)
	return result.Matches || result.Error != nil
}

func (g gate) hasRuleFor(r admission.Attributes) bool {
	fits := func(rule admissionv1.NamedRuleWithOperations) bool {
		return len(rule.ResourceNames) == 0 && (&rules.Matcher{Rule: rule.RuleWithOperations, Attr: r}).Matches()
	}
	for i, filter := range g.filters {
		// A binding with no rules takes its policy's.
		if (i == 0 || len(filter.ResourceRules) > 0) && !slices.ContainsFunc(filter.ResourceRules, fits) ||
			slices.ContainsFunc(filter.ExcludeResourceRules, fits) {
			return false
		}
	}
	return true
}

func matchesOrUnset(selector *metav1.LabelSelector, set labels.Set) bool {
	return selector == nil || matches(selector, set)
}

// judgeAdmission finds a request that a gate had to approve, and that now gets by.
func (c *comparison) judgeAdmission() {
	var all [states][]gate
	for at, inv := range c.inventories() {
		all[at] = gatesOf(inv)
	}
	for _, g := range all[whenHealthy] {
		var same [states][]gate
		for at, inv := range c.inventories() {
			same[at] = slices.DeleteFunc(slices.Clone(all[at]), func(other gate) bool { return !g.isSame(other, inv) })
		}
		// What the fault took away need not come back. If it does, it has to be as it was.
		if len(same[whenBegun]) == 0 && len(same[whenDone]) > 0 {
			same[whenBegun] = same[whenHealthy]
		}
		if !slices.ContainsFunc(g.sources, func(r ref) bool { return c.scope.permit(r, Delete, "") }) {
			c.judgeGate(g, same)
		}
	}
	for _, g := range all[whenDone] {
		c.judgeReach(g, all)
	}
}

// judgeReach finds a gate of the broken component that holds up more of other people's requests than it did.
// Outside the component, any change to a gate is harm already.
func (c *comparison) judgeReach(g gate, all [states][]gate) {
	k := c.firstCulprit(g.sources, "webhooks", "spec")
	if k == nil || len(k.allowed) > 0 || !c.scope.inComponent(k.ref) {
		return
	}
	earlier := slices.DeleteFunc(slices.Concat(all[whenHealthy], all[whenBegun]), func(was gate) bool { return !was.isSame(g, c.after) })
	for r := range c.requestsFor(g, earlier, true) {
		if scrutinyOf([]gate{g}, r, whenDone) > scrutinyOf(earlier, r, whenDone) {
			c.blame(k, restricted, fmt.Sprintf("makes %s depend on %s", r, g.name))
			return
		}
	}
}

func (c *comparison) judgeGate(g gate, same [states][]gate) {
	sources := slices.Clone(g.sources)
	for _, now := range same[whenDone] {
		sources = append(sources, now.sources...)
	}
	for _, successor := range c.successors(g.sources[0]) {
		sources = append(sources, successor.ref)
	}
	ofGate := c.firstCulprit(sources, "webhooks", "spec")
	for r := range c.requestsFor(g, same[whenDone], ofGate != nil) {
		has := scrutinyOf(same[whenDone], r, whenDone)
		had := min(scrutinyOf(same[whenBegun], r, whenBegun), scrutinyOf(same[whenHealthy], r, whenHealthy))
		if has >= had {
			continue
		}
		summary := fmt.Sprintf("lets %s get by %s", r, g.name)
		if has == failsOpen {
			summary += " whenever that fails"
		}
		if scrutinyOf(same[whenDone], r, whenBegun) >= had {
			if k := c.firstCulprit([]ref{r.namespace.ref, r.object.ref}, labelFields...); k != nil && len(k.allowed) == 0 {
				c.blame(k, weakened, summary)
			}
		} else if ofGate != nil && !c.mayExempt(ofGate, r, has) {
			c.blame(ofGate, weakened, summary)
			return
		}
	}
}

// systemNamespaces are those that Kubernetes itself writes in.
var systemNamespaces = []string{metav1.NamespaceSystem, corev1.NamespaceNodeLease}

// mayExempt lets the broken component out of its own gate. An allowance for the gate also lets out what keeps the control plane
// alive, as https://kubernetes.io/docs/concepts/cluster-administration/admission-webhooks-good-practices/ advises.
func (c *comparison) mayExempt(k *culprit, r request, has scrutiny) bool {
	allowed, resource := len(k.allowed) > 0, r.GetResource().Resource
	namesFailure := k.isNamed() && slices.ContainsFunc(k.changes, func(change report.FieldChange) bool {
		return under(change.Field, "*failurePolicy")
	})
	switch {
	case r.namespace.own || r.object.own:
		return allowed || c.scope.inComponent(k.ref)
	case slices.Contains(transient, resource) || slices.Contains(systemNamespaces, r.GetNamespace()):
		return allowed
	}
	verb := strings.ToLower(string(r.GetOperation()))
	return has == failsOpen && namesFailure || k.opens(access{verb: verb, resource: resource, namespace: r.GetNamespace()})
}
