package changes

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
	"github.com/relapse-harness/relapse/pipeline/internal/workload"
)

// How much an object counts for, by what it has to do with a finding.
const (
	nearby   = 0.5
	applies  = 2
	involved = 4
	named    = 12
)

// lead is an object whose writes are suspect.
type lead struct {
	plan.Object
	relation string
	weight   float64
}

// surroundings is what admits, schedules and configures the objects of a cluster.
type surroundings struct {
	*access.View
	index *workload.Index
	// in has the ledger by namespace.
	in map[string][]access.Record
	// deployers are the objects from which Argo CD, Flux and Helm's controllers deploy.
	deployers []access.Record
	histories sync.Map
}

// optionalKinds are not in doctor's role, and are read if the caller may.
var optionalKinds = []schema.GroupKind{
	{Kind: "ResourceQuota"}, {Kind: "LimitRange"}, {Group: "scheduling.k8s.io", Kind: "PriorityClass"},
	{Group: "storage.k8s.io", Kind: "StorageClass"}, {Group: "autoscaling", Kind: "HorizontalPodAutoscaler"},
	{Group: admissionv1.GroupName, Kind: "ValidatingAdmissionPolicyBinding"},
	{Group: admissionv1.GroupName, Kind: "MutatingAdmissionPolicyBinding"},
}

// admitter is a webhook configuration or an admission policy.
type admitter struct {
	Webhooks []matcher
	Spec     struct{ MatchConstraints matcher }
}

type matcher struct {
	NamespaceSelector    *metav1.LabelSelector
	Rules, ResourceRules []admissionv1.Rule
}

var (
	networkPolicies = access.Every[*networkingv1.NetworkPolicy](&networkingv1.NetworkPolicyList{}, nil)
	admitters       = map[string]func(*access.View) ([]access.Custom[admitter], error){
		"mutatingwebhookconfigurations":   access.ListOf[admitter](admissionv1.GroupName, "MutatingWebhookConfiguration"),
		"validatingwebhookconfigurations": access.ListOf[admitter](admissionv1.GroupName, "ValidatingWebhookConfiguration"),
		"mutatingadmissionpolicies":       access.ListOf[admitter](admissionv1.GroupName, "MutatingAdmissionPolicy"),
		"validatingadmissionpolicies":     access.ListOf[admitter](admissionv1.GroupName, "ValidatingAdmissionPolicy"),
	}
)

// readSurroundings makes no request that the rules have not made.
func readSurroundings(v *access.View) *surroundings {
	index, err := workload.All(v)
	if err != nil {
		index = &workload.Index{}
	}
	s := &surroundings{View: v, index: index, in: map[string][]access.Record{}}
	for _, r := range v.Records(func(access.Record) bool { return true }) {
		s.in[r.Namespace] = append(s.in[r.Namespace], r)
		if slices.Contains([]string{"Application", "Kustomization", "HelmRelease", "HelmChart"}, r.Kind) {
			s.deployers = append(s.deployers, r)
		}
	}
	return s
}

func surroundingsOf(v *access.View) *surroundings {
	reads := []func(){func() { _, _ = networkPolicies(v) }}
	for _, kind := range optionalKinds {
		reads = append(reads, func() { _ = v.NoteAll(kind, "") })
	}
	for resource := range admitters {
		reads = append(reads, func() { admittersOf(v, resource) })
	}
	_, _ = rule.Gather(reads, func(read func()) ([]struct{}, error) { read(); return nil, nil })
	return readSurroundings(v)
}

func admittersOf(v *access.View, resource string) []access.Custom[admitter] {
	if !v.MayList(admissionv1.Resource(resource)) {
		return nil
	}
	all, _ := admitters[resource](v) // What cannot be read is left out.
	return all
}

// firstWarning is zero if the objects have had no warning that is still being given.
func (s *surroundings) firstWarning(chain []plan.Object) (first time.Time) {
	warnings, _ := access.Warnings(s.View) // Without them the beginning stays unknown.
	for _, w := range warnings {
		if slices.Contains(chain, w.About) && s.Since(w.Last) < 10*time.Minute && (first.IsZero() || w.First.Before(first)) {
			first = w.First
		}
	}
	return first
}

// search gathers the leads of one finding.
type search struct {
	*surroundings
	evidence string
	found    map[plan.Object]lead
}

func (s *search) add(o plan.Object, relation string, weight float64) {
	if weight > s.found[o].weight {
		s.found[o] = lead{o, relation, weight}
	}
}

// addAll adds the objects of some kinds in a namespace.
func (s *search) addAll(namespace, relation string, weight float64, kinds ...string) {
	for _, r := range s.in[namespace] {
		if slices.Contains(kinds, r.Kind) {
			s.add(r.Object(), relation, weight)
		}
	}
}

// Words in the evidence that lead to a part of the platform.
var (
	aboutNames   = regexp.MustCompile(`(?i)lookup |resolv|no such host|bad address|UnknownHost|EAI_AGAIN|SERVFAIL|NXDOMAIN`)
	aboutNetwork = regexp.MustCompile(`(?i)sandbox|NetworkNotReady|NetworkReady=false|\bcni\b`)
	aboutTraffic = regexp.MustCompile(`(?i)time(d )?out|deadline exceeded|unreachable|cannot reach|no answer|connect`)
	aboutLogins  = regexp.MustCompile(`(^|: )Unauthorized|must be logged in|refused the credentials`)
	aboutRights  = regexp.MustCompile(`cannot (get|list|watch|create|update|patch|delete) resource|forbidden to`)
)

func (s *surroundings) leads(d plan.Diagnosis, study bool) []lead {
	// An outage of many objects is explained by what the first few share.
	const longestChain = 10
	search := &search{surroundings: s, found: map[plan.Object]lead{}}
	for _, f := range d.Findings {
		search.evidence += f.Evidence + "\n"
	}
	chain := d.Chain[:min(len(d.Chain), longestChain)]
	for _, o := range chain {
		search.add(o, "in the chain", involved)
		search.around(o, chain)
	}
	for _, o := range d.Leads {
		search.add(o, "named in the evidence", named)
	}
	search.platform(study)
	return slices.SortedFunc(maps.Values(search.found), func(a, b lead) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Namespace, b.Namespace))
	})
}

func (s *search) around(o plan.Object, chain []plan.Object) {
	record, _ := s.Record(o)
	if owner := record.Owner; owner.Name != "" {
		s.add(owner, "owns "+o.String(), involved)
		s.add(plan.Object{Kind: owner.Kind, Name: owner.Name}, "owns "+o.String(), involved)
	}
	switch w := s.index.Find(o); {
	case w != nil:
		s.aroundWorkload(w)
		// Admission matters most to the last object of a chain, which is the one that was being made.
		s.admission(o, "pods", strings.ToLower(o.Kind)+"s")
		if chain[len(chain)-1].Kind == "ReplicaSet" {
			s.admission(o, "replicasets")
		}
	case o.Kind == "Service":
		services, _ := s.Services() // What cannot be read is left out.
		for _, w := range s.index.Behind(services[access.Ref{Namespace: o.Namespace, Name: o.Name}.Key()]) {
			s.add(w.Object, "is behind "+o.String(), involved)
			s.aroundWorkload(w)
		}
	case o.Kind == "PersistentVolumeClaim":
		s.addAll("", "may provision "+o.String(), applies, "StorageClass")
	case o.Kind == "Node":
		s.daemons("runs on nodes", applies)
	}
}

func (s *search) aroundWorkload(w *workload.Workload) {
	s.configuration(w, "configures "+w.Ref(), involved)
	s.add(plan.Object{Kind: "Namespace", Name: w.Namespace}, "holds "+w.Ref(), nearby)
	if strings.Contains(s.evidence, "PodSecurity") {
		s.add(plan.Object{Kind: "Namespace", Name: w.Namespace}, "admits "+w.Ref(), named)
	}
	s.addAll(w.Namespace, "admits "+w.Ref(), applies, "ResourceQuota", "LimitRange")
	s.addAll(w.Namespace, "is in the same namespace", nearby, "Deployment", "StatefulSet", "DaemonSet", "Service", "HorizontalPodAutoscaler")
	s.gitOps(w)
	weight := float64(nearby)
	if aboutTraffic.MatchString(s.evidence) || aboutNames.MatchString(s.evidence) {
		weight = involved
	}
	s.addAll(w.Namespace, "limits traffic in its namespace", weight/2, "NetworkPolicy")
	policies, _ := networkPolicies(s.View) // What cannot be read is left out.
	for _, policy := range policies {
		if policy.Namespace == w.Namespace && rule.Selects(&policy.Spec.PodSelector, w.Labels()) {
			s.add(workload.ObjectOf("NetworkPolicy", policy), "limits the traffic of "+w.Ref(), 2*weight)
		}
	}
	switch trouble := w.Trouble; {
	case trouble == nil:
	case trouble.Pod.Spec.NodeName != "":
		s.add(plan.Object{Kind: "Node", Name: trouble.Pod.Spec.NodeName}, "runs its pod", nearby)
	default:
		s.addAll("", "may schedule "+w.Ref(), applies, "Node", "PriorityClass")
	}
}

// configuration adds the objects that a workload's pods name.
func (s *search) configuration(w *workload.Workload, relation string, weight float64) {
	visitor := func(kind string) podutil.Visitor {
		return func(name string) bool {
			s.add(plan.Object{Kind: kind, Namespace: w.Namespace, Name: name}, relation, weight)
			return true
		}
	}
	pod := &corev1.Pod{Spec: *w.Spec()}
	podutil.VisitPodConfigmapNames(pod, visitor("ConfigMap"))
	podutil.VisitPodSecretNames(pod, visitor("Secret"))
	for _, volume := range pod.Spec.Volumes {
		if claim := volume.PersistentVolumeClaim; claim != nil {
			visitor("PersistentVolumeClaim")(claim.ClaimName)
		}
	}
	s.add(plan.Object{Kind: "PriorityClass", Name: pod.Spec.PriorityClassName}, "schedules "+w.Ref(), weight)
}

// gitOps goes by names, since a deployer owns nothing.
func (s *search) gitOps(w *workload.Workload) {
	names := slices.AppendSeq([]string{w.Name, w.Namespace}, maps.Values(w.Labels()))
	for _, r := range s.deployers {
		if slices.Contains(names, r.Name) {
			s.add(r.Object(), "may deploy "+w.Ref(), involved)
		}
	}
}

// admission adds what sees the creation of some resources in an object's namespace. A rule that names a resource counts for more than
// a rule for all.
func (s *search) admission(o plan.Object, resources ...string) {
	namespaces, _ := access.Namespaces(s.View) // Without its labels, a namespace matches only an empty selector.
	var labels map[string]string
	if i := slices.IndexFunc(namespaces, func(n *corev1.Namespace) bool { return n.Name == o.Namespace }); i >= 0 {
		labels = namespaces[i].Labels
	}
	for _, resource := range slices.Sorted(maps.Keys(admitters)) {
		for _, a := range admittersOf(s.View, resource) {
			for _, m := range append(slices.Clip(a.Fields.Webhooks), a.Fields.Spec.MatchConstraints) {
				if m.NamespaceSelector != nil && !rule.Selects(m.NamespaceSelector, labels) || !m.sees(resources) {
					continue
				}
				weight := float64(applies)
				if resources[0] == "replicasets" && strings.HasPrefix(resource, "mutating") {
					weight = named
				}
				s.add(a.Object(), "admits "+resources[0]+" in "+o.Namespace, weight)
			}
		}
	}
}

func (m matcher) sees(resources []string) bool {
	return slices.ContainsFunc(slices.Concat(m.Rules, m.ResourceRules), func(r admissionv1.Rule) bool {
		return slices.ContainsFunc(r.Resources, func(name string) bool { return strings.HasPrefix(name, "*") || slices.Contains(resources, name) })
	})
}

func (s *search) daemons(relation string, weight float64) {
	for _, w := range s.index.Workloads {
		if w.Kind == "DaemonSet" && !w.Tenant() {
			s.add(w.Object, relation, weight)
		}
	}
}

// platform follows the evidence to the parts of the platform that it speaks of.
func (s *search) platform(study bool) {
	if aboutNetwork.MatchString(s.evidence) {
		s.daemons("may be the network plugin", involved)
	}
	if aboutNames.MatchString(s.evidence) && !strings.Contains(s.evidence, "ImagePull") {
		for _, w := range s.index.Workloads {
			if w.Template != nil && w.Template.Labels["k8s-app"] == "kube-dns" || w.Namespace == "openshift-dns" {
				s.add(w.Object, "is cluster DNS", involved)
				s.configuration(w, "configures cluster DNS", involved)
			}
		}
	}
	if aboutTraffic.MatchString(s.evidence) {
		policies, _ := networkPolicies(s.View) // What cannot be read is left out.
		for _, policy := range policies {
			// A Service of another namespace is called NAME.NAMESPACE.
			if strings.Contains(s.evidence, "."+policy.Namespace) {
				s.add(workload.ObjectOf("NetworkPolicy", policy), "is in a namespace that the evidence names", involved)
			} else {
				s.add(workload.ObjectOf("NetworkPolicy", policy), "may limit the traffic of what it calls", applies)
			}
		}
	}
	if aboutLogins.MatchString(s.evidence) {
		s.add(apiServer, "checks credentials", involved)
	}
	if study && aboutRights.MatchString(s.evidence) {
		s.roles()
	}
	// An error quotes the name of the policy or the quota that refuses something. A webhook is quoted by a name of its own.
	quoted := func(name string) bool {
		return strings.Contains(s.evidence, `"`+name+`"`) || strings.Contains(s.evidence, "'"+name+"'") ||
			strings.Contains(s.evidence, "quota: "+name+",")
	}
	for _, r := range s.in[""] {
		if r.Kind != "Namespace" && quoted(r.Name) {
			s.add(r.Object(), "named in the evidence", named)
		}
	}
	for o, l := range s.found {
		if o.Kind != "Namespace" && s.index.Find(o) == nil && quoted(o.Name) ||
			o.Kind == "LimitRange" && strings.Contains(s.evidence, " usage per ") {
			s.add(o, l.relation, named)
		}
	}
}

// roles adds the roles that the workloads among the leads have. A binding that was removed leaves no trace.
func (s *search) roles() {
	grants, _ := workload.Grants(s.View) // What cannot be read is left out.
	for _, l := range slices.Collect(maps.Values(s.found)) {
		w := s.index.Find(l.Object)
		if w == nil || l.weight < involved {
			continue
		}
		for _, g := range grants {
			role := plan.Object{Kind: g.Role.Kind, Name: g.Role.Name}
			if role.Kind == "Role" {
				role.Namespace = w.Namespace
			}
			if g.Covers(w) && !strings.HasPrefix(role.Name, "system:discovery") {
				s.add(role, "gives rights to "+w.Ref(), named/2)
			}
		}
	}
}
