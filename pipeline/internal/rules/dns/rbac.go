package dns

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/pipeline/internal/action"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
	"github.com/relapse-harness/relapse/pipeline/internal/workload"
)

func init() {
	rule.Register(rule.Rule{
		Cause:   "dns-rbac",
		System:  rule.DNS,
		Subject: "the ServiceAccount of the DNS pods, as NAMESPACE/NAME",
		Evidence: "A CoreDNS pod is not ready or logs `forbidden`, and no role lets it list and watch Services, Namespaces or " +
			"EndpointSlices",
		Remedy: "Add those two verbs to the ClusterRole that only it has, and replace the pods that are not ready. That is " +
			"disruptive. Without such a role, escalate",
		Reads:     reads(workload.GrantReads...),
		DependsOn: []rule.System{rule.Etcd},
		Detect:    eachServer((*server).diagnoseRBAC),
	})
}

// watched is what CoreDNS needs: https://github.com/coredns/coredns/blob/master/plugin/kubernetes/controller.go.
var watched = []schema.GroupResource{
	{Resource: "services"}, {Resource: "namespaces"}, {Group: discoveryv1.GroupName, Resource: "endpointslices"},
}

func (s *server) diagnoseRBAC(ctx context.Context) (*plan.Diagnosis, error) {
	waiting := rule.Where(s.unready(), func(pod corev1.Pod) bool {
		return workload.UnreadyContainer(&pod) != "" && strings.Contains(pod.Spec.Containers[0].Image, "coredns")
	})
	state := "is not ready"
	var w *workload.Workload
	if len(waiting) > 0 {
		w = s.index.Of(&waiting[0])
	} else {
		// A pod that was ready stays so, and answers from what it knew. dns-lookups-failing reports a log that cannot be read.
		lines, _ := s.recentLog(ctx)
		if !slices.ContainsFunc(lines, func(line string) bool { return strings.Contains(line, "is forbidden") }) {
			return nil, nil
		}
		w, state = s.workloads[0], "cannot see changes"
	}
	all, err := workload.Grants(s.View)
	if err != nil {
		return nil, err
	}
	grants := rule.Where(all, func(g workload.Grant) bool { return g.ClusterRole != nil && g.Covers(w) })
	var missing []rbacv1.PolicyRule
	var names []string
	for _, needed := range watched {
		allowed := func(verb string) bool {
			return slices.ContainsFunc(grants, func(g workload.Grant) bool { return g.Allows(verb, needed.Group, needed.Resource) })
		}
		if !allowed("list") || !allowed("watch") {
			names = append(names, needed.String())
			missing = append(missing, rbacv1.PolicyRule{APIGroups: []string{needed.Group}, Resources: []string{needed.Resource},
				Verbs: []string{"list", "watch"}})
		}
	}
	if len(missing) == 0 {
		return nil, nil
	}
	subject := w.Namespace + "/" + w.Account()
	evidence := fmt.Sprintf("%s %s, and its ServiceAccount is forbidden to list and watch %s", w.Ref(), state, text.Some(names))
	d := plan.Escalate(subject, evidence, "grant it those two verbs and no more",
		s.Kubectl("get", "clusterrolebindings", "-o", "wide"))
	if role := ownRole(all, w); role != nil {
		after := role.DeepCopy()
		after.Rules = append(after.Rules, missing...)
		grant, err := action.NewPatch(action.RefOf(role), role, after)
		if err != nil {
			return nil, err
		}
		d = plan.Repair(subject, evidence,
			// Somebody may have narrowed the role on purpose, so widening it weakens a policy.
			plan.Do(grant, "let ClusterRole "+role.Name+" list and watch "+text.Some(names), "only DNS has that role").
				Disrupting().Lasting(),
			plan.Do(action.Replace(waiting...), "replace the DNS pods that are not ready", "their watches have backed off"),
			rule.AwaitService(s.key))
	}
	return new(d.Affecting(affected).Through(s.index.ChainOf(s.service)...)), nil
}

// ownRole finds a ClusterRole that the workload's ServiceAccount has and nobody else, so that widening it helps no stranger.
func ownRole(grants []workload.Grant, w *workload.Workload) *rbacv1.ClusterRole {
	exclusive := func(g workload.Grant) bool {
		return len(g.Subjects) == 1 && g.Subjects[0].Kind != rbacv1.GroupKind && g.Covers(w) && w.Account() != "default"
	}
	for _, g := range grants {
		if g.ClusterRole == nil || g.ClusterRole.AggregationRule != nil || !exclusive(g) {
			continue
		}
		shared := slices.ContainsFunc(grants, func(other workload.Grant) bool { return other.Role == g.Role && !exclusive(other) })
		if !shared {
			return g.ClusterRole
		}
	}
	return nil
}
