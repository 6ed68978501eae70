package dns

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
)

// otherPolicyKinds can allow traffic that NetworkPolicies do not. A network plugin serves its kinds whether or not they are used.
var otherPolicyKinds = []struct{ group, kind, resource string }{
	{"cilium.io", "CiliumClusterwideNetworkPolicy", "ciliumclusterwidenetworkpolicies"},
	{"cilium.io", "CiliumNetworkPolicy", "ciliumnetworkpolicies"},
	{"crd.projectcalico.org", "GlobalNetworkPolicy", "globalnetworkpolicies"},
	{"crd.projectcalico.org", "NetworkPolicy", "networkpolicies"},
	{"crd.antrea.io", "ClusterNetworkPolicy", "clusternetworkpolicies"},
	{"crd.antrea.io", "NetworkPolicy", "networkpolicies"},
	{"policy.networking.k8s.io", "AdminNetworkPolicy", "adminnetworkpolicies"},
	{"policy.networking.k8s.io", "ClusterNetworkPolicy", "clusternetworkpolicies"},
}

func otherPolicyReads() (all []string) {
	for _, other := range otherPolicyKinds {
		all = append(all, other.resource+"."+other.group)
	}
	return all
}

func listOtherPolicies(ctx context.Context, v *access.View) (all []access.Ref, _ error) {
	for _, other := range otherPolicyKinds {
		objects, err := access.ListCustom[struct{}](ctx, v.Kube, other.group, other.kind)
		if err != nil {
			return nil, fmt.Errorf("listing %s.%s: %w", other.resource, other.group, err)
		}
		for _, object := range objects {
			all = append(all, object.Ref)
		}
	}
	return all, nil
}

// withoutOverridden drops a namespace's finding if a policy of another kind is in that namespace, or is cluster-wide.
func withoutOverridden(ctx context.Context, v *access.View, found []plan.Diagnosis) (kept []plan.Diagnosis, unchecked error) {
	if len(found) == 0 {
		return nil, nil
	}
	others, err := listOtherPolicies(ctx, v)
	if err != nil {
		return nil, rule.Optional("whether NetworkPolicies block DNS, since the network plugin's own policies may allow it", err)
	}
	for _, d := range found {
		namespace := d.Findings[0].Subject
		i := slices.IndexFunc(others, func(other access.Ref) bool { return other.Namespace == "" || other.Namespace == namespace })
		if i < 0 {
			kept = append(kept, d)
			continue
		}
		other := fmt.Sprintf("%s %s of %s", others[i].Kind, others[i].Name, others[i].APIVersion)
		unchecked = errors.Join(unchecked, plan.Unseen("whether NetworkPolicies block DNS: "+other+" may allow what they do not"))
	}
	return kept, unchecked
}
