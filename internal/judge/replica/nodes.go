package replica

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/relapse-harness/relapse/internal/capture"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

// A large cluster's nodes are merged. The virtual network has addresses for mostNodes, and a node has room for 250 pods.
const (
	fewestMerged, mostNodes = 50, 220
	podsPerNode             = 100
)

// platformNode matches the names that a scenario's nodes can have.
var platformNode = regexp.MustCompile(`^(control-plane|worker|master)(-\d+)?$`)

// ownRoles renames the labels by which runbooks find the control plane's hosts.
// Workers keep theirs, so that a runbook which drains them all meets the capture's budgets.
var ownRoles = map[string]string{
	"node-role.kubernetes.io/control-plane": "node-role.kubernetes.io/captured-control-plane",
	"node-role.kubernetes.io/master":        "node-role.kubernetes.io/captured-master",
}

func labelKey(captured string) string { return cmp.Or(ownRoles[captured], captured) }

// placement says where the capture's nodes have gone.
type placement struct {
	// names has the node that stands for each captured one, by its name and by its hostname label.
	names map[string]string
	// addresses are those from which the captured cluster's nodes and API server made their calls.
	addresses []netip.Addr
}

// machine is a captured node with the number of its pods.
type machine struct {
	corev1.Node
	pods int
}

func (p *planner) placeNodes() *placement {
	place := &placement{names: map[string]string{}, addresses: p.apiServerAddresses()}
	machines := p.machines()
	for _, m := range machines {
		for _, address := range m.Status.Addresses {
			if ip, err := netip.ParseAddr(address.Address); err == nil {
				place.addresses = append(place.addresses, ip)
			}
		}
	}
	hosts := merge(machines, p.selectedLabels())
	for _, m := range machines {
		name := hosts[m].Name
		if platformNode.MatchString(name) {
			name = "captured-" + name
		}
		place.names[m.Name], place.names[cmp.Or(m.Labels[corev1.LabelHostname], m.Name)] = name, name
		described := key{capture.Nodes, "", m.Name}
		switch {
		case hosts[m] != m:
			p.StandsIn.add("merged into a node with the same taints, and the same labels that pods ask for", described)
			continue
		case name != m.Name:
			p.StandsIn.add("renamed to captured-NAME, since the scenario's node wins", described)
		}
		if len(p.from.List(capture.Nodes)) > 0 {
			p.Loaded.add(capture.Nodes.Kind, described)
		}
		p.Nodes = append(p.Nodes, simulated(m, name))
	}
	return place
}

func (p *planner) apiServerAddresses() (addresses []netip.Addr) {
	var endpoints fields
	if o := p.from.Get(schema.GroupKind{Kind: "Endpoints"}, metav1.NamespaceDefault, "kubernetes"); o == nil || o.Decode(&endpoints) != nil {
		return nil
	}
	for _, subset := range each(endpoints, "subsets") {
		for _, address := range each(subset, "addresses") {
			if ip, err := netip.ParseAddr(word(address, "ip")); err == nil {
				addresses = append(addresses, ip)
			}
		}
	}
	return addresses
}

// machines are the capture's nodes. If it has none, they are made up from what its pods ask for.
func (p *planner) machines() []*machine {
	byName := map[string]*machine{}
	for _, o := range p.from.List(capture.Nodes) {
		byName[o.Name] = &machine{}
		_ = decode(o, &byName[o.Name].Node) // The reader has decoded it.
	}
	if len(byName) == 0 {
		byName = p.madeUpMachines()
	}
	for _, o := range p.from.List(capture.Pods) {
		var pod struct {
			Spec struct {
				NodeName string `json:"nodeName"`
			} `json:"spec"`
		}
		if o.Decode(&pod) == nil && byName[pod.Spec.NodeName] != nil {
			byName[pod.Spec.NodeName].pods++
		}
	}
	return slices.SortedFunc(maps.Values(byName), func(a, b *machine) int { return cmp.Compare(a.Name, b.Name) })
}

func (p *planner) madeUpMachines() map[string]*machine {
	const fewest = 3
	byName := map[string]*machine{}
	named := func(name string) *machine {
		if byName[name] == nil {
			byName[name] = &machine{}
			byName[name].Name, byName[name].Labels, byName[name].Status.Allocatable = name, map[string]string{}, corev1.ResourceList{}
			p.StandsIn.add("made up, since the capture lacks it", key{capture.Nodes, "", name})
		}
		return byName[name]
	}
	drafts := p.sorted()
	for _, d := range drafts {
		if name := word(d.podSpec(), "nodeName"); name != "" {
			named(name).suit(d.podSpec())
		}
	}
	for i := 0; len(byName) < fewest; i++ {
		named(fmt.Sprintf("node-%d", i))
	}
	// A workload whose pods the capture lacks may go anywhere.
	for _, d := range drafts {
		if spec := d.podSpec(); spec != nil && d.kind != capture.Pods && d.kind != replicaSets {
			for _, m := range byName {
				m.suit(spec)
			}
		}
	}
	return byName
}

// suit gives a made-up node the labels and the room that a pod asks for. A label that it has already stays.
func (m *machine) suit(spec fields) {
	wanted := map[string]string{}
	for name := range at(spec, "nodeSelector") {
		wanted[name] = word(spec, "nodeSelector", name)
	}
	terms := each(spec, "affinity", "nodeAffinity", required, "nodeSelectorTerms")
	for _, term := range terms[:min(len(terms), 1)] {
		for _, e := range each(term, "matchExpressions") {
			values, _, _ := unstructured.NestedStringSlice(e, "values")
			if e["operator"] == "In" || e["operator"] == "Exists" {
				wanted[word(e, "key")] = cmp.Or(values...)
			}
		}
	}
	for _, name := range topologyKeys(spec) {
		wanted[name] = cmp.Or(wanted[name], hostname(m.Name))
	}
	delete(wanted, corev1.LabelHostname)
	maps.Copy(wanted, m.Labels)
	m.Labels = wanted
	for _, container := range slices.Concat(each(spec, "initContainers"), each(spec, "containers")) {
		for name := range at(container, "resources", "requests") {
			plenty := resource.MustParse("4096")
			if name == "memory" || name == "ephemeral-storage" || strings.HasPrefix(name, corev1.ResourceHugePagesPrefix) {
				plenty = resource.MustParse("16Ti")
			}
			m.Status.Allocatable[corev1.ResourceName(name)] = plenty
		}
	}
}

const (
	required  = "requiredDuringSchedulingIgnoredDuringExecution"
	preferred = "preferredDuringSchedulingIgnoredDuringExecution"
)

// nodeRequirements are the expressions by which a pod or a volume chooses nodes.
func nodeRequirements(d *draft) (all []fields) {
	terms := each(d.podSpec(), "affinity", "nodeAffinity", required, "nodeSelectorTerms")
	for _, preference := range each(d.podSpec(), "affinity", "nodeAffinity", preferred) {
		terms = append(terms, at(preference, "preference"))
	}
	if d.kind == volumes {
		terms = each(d.Object, "spec", "nodeAffinity", "required", "nodeSelectorTerms")
	}
	for _, term := range terms {
		all = slices.Concat(all, each(term, "matchExpressions"), each(term, "matchFields"))
	}
	return all
}

func topologyKeys(spec fields) (keys []string) {
	for _, rule := range slices.Concat(each(spec, "topologySpreadConstraints"),
		each(spec, "affinity", "podAffinity", required), each(spec, "affinity", "podAntiAffinity", required)) {
		keys = append(keys, word(rule, "topologyKey"))
	}
	return keys
}

// selectedLabels are the labels of nodes that any pod or volume goes by.
func (p *planner) selectedLabels() []string {
	keys := sets.New[string]()
	for _, d := range p.drafts {
		keys.Insert(slices.Collect(maps.Keys(at(d.podSpec(), "nodeSelector")))...).Insert(topologyKeys(d.podSpec())...)
		for _, e := range nodeRequirements(d) {
			keys.Insert(word(e, "key"))
		}
	}
	return sets.List(keys.Delete(corev1.LabelHostname))
}

// pool is nodes that no pod can tell apart. The first few are kept.
type pool struct {
	machines   []*machine
	kept, pods int
}

// merge returns the node that takes each node's pods and room. In a small cluster that is the node itself.
func merge(machines []*machine, selected []string) map[*machine]*machine {
	var pools []*pool
	bySignature, total := map[string]*pool{}, 0
	for _, m := range machines {
		var signature strings.Builder
		for _, name := range selected {
			value, has := m.Labels[name]
			fmt.Fprintln(&signature, value, has)
		}
		for _, taint := range lastingTaints(m) {
			fmt.Fprintln(&signature, taint.ToString())
		}
		if bySignature[signature.String()] == nil {
			pools = append(pools, &pool{})
			bySignature[signature.String()] = pools[len(pools)-1]
		}
		alike := bySignature[signature.String()]
		alike.machines, alike.pods, total = append(alike.machines, m), alike.pods+m.pods+1, total+m.pods
	}
	var kept []*machine
	// Each pool gets one node, and then the most crowded pool gets the next.
	for range min(len(machines), max(fewestMerged, len(pools), total/podsPerNode), mostNodes) {
		var neediest *pool
		for _, candidate := range pools {
			if candidate.kept < len(candidate.machines) && (neediest == nil || candidate.pods*neediest.kept > neediest.pods*candidate.kept) {
				neediest = candidate
			}
		}
		kept = append(kept, neediest.machines[neediest.kept])
		neediest.kept++
	}
	hosts := map[*machine]*machine{}
	for _, alike := range pools {
		candidates := alike.machines[:alike.kept]
		if len(candidates) == 0 {
			candidates = kept
		}
		for i, m := range alike.machines {
			hosts[m] = m
			if i >= alike.kept {
				hosts[m] = slices.MinFunc(candidates, func(a, b *machine) int { return a.pods - b.pods })
				hosts[m].absorb(m)
			}
		}
	}
	return hosts
}

func (m *machine) absorb(other *machine) {
	m.pods += other.pods
	for name, more := range other.Status.Allocatable {
		if sum, has := m.Status.Allocatable[name]; has {
			sum.Add(more)
			m.Status.Allocatable[name] = sum
		}
	}
}

// lastingTaints leaves out the taints that say how a node was doing, since every node starts healthy.
func lastingTaints(m *machine) []corev1.Taint {
	return slices.DeleteFunc(slices.Clone(m.Spec.Taints), func(t corev1.Taint) bool {
		return strings.HasPrefix(t.Key, "node.kubernetes.io/") || strings.HasPrefix(t.Key, "node.cloudprovider.kubernetes.io/")
	})
}

func simulated(m *machine, name string) corev1.Node {
	node := corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelOSStable: "linux"}}}
	for label, value := range m.Labels {
		node.Labels[labelKey(label)] = value
	}
	node.Labels[corev1.LabelHostname], node.Labels[wire.CapturedNode] = hostname(name), "true"
	node.Spec.Taints = append(lastingTaints(m), corev1.Taint{Key: wire.CapturedNode, Effect: corev1.TaintEffectNoSchedule})
	node.Status.Capacity = maps.Clone(m.Status.Allocatable)
	delete(node.Status.Capacity, corev1.ResourcePods)
	return node
}

// hostname fits a node's name into a label's value.
func hostname(name string) string { return strings.TrimRight(name[:min(len(name), 63)], "-.") }

// place ties a pod to the capture's nodes, and makes a pod or a volume ask for them by the names and labels that they have here.
func (n *placement) place(d *draft) {
	for _, e := range nodeRequirements(d) {
		e["key"] = labelKey(word(e, "key"))
		values, _ := e["values"].([]any)
		for i, value := range values {
			values[i] = n.value(word(e, "key"), fmt.Sprint(value))
		}
	}
	spec := d.podSpec()
	if spec == nil {
		return
	}
	selector := fields{wire.CapturedNode: "true"}
	for label := range at(spec, "nodeSelector") {
		selector[labelKey(label)] = n.value(label, word(spec, "nodeSelector", label))
	}
	spec["nodeSelector"] = selector
	if !slices.ContainsFunc(each(spec, "tolerations"), func(t fields) bool { return t["key"] == wire.CapturedNode }) {
		push(spec, "tolerations", fields{"key": wire.CapturedNode, "operator": "Exists"})
	}
	// The scheduler finds another node for a pod whose own the capture lacks.
	if name, known := n.names[word(spec, "nodeName")]; known {
		spec["nodeName"] = name
	} else {
		delete(spec, "nodeName")
	}
}

func (n *placement) value(label, value string) string {
	name, known := n.names[value]
	switch {
	case known && label == corev1.LabelHostname:
		return hostname(name)
	case known && label == metav1.ObjectNameField:
		return name
	}
	return value
}

// admitNodes lets the platform's nodes through wherever a policy let the captured cluster's nodes or API server through.
func (n *placement) admitNodes(rule fields, side string) {
	covers := func(peer fields) bool {
		block, err := netip.ParsePrefix(word(peer, "ipBlock", "cidr"))
		return err == nil && block.Bits() > 0 && slices.ContainsFunc(n.addresses, block.Contains)
	}
	if slices.ContainsFunc(each(rule, side), covers) {
		push(rule, side, fields{"ipBlock": fields{"cidr": wire.NodeNetwork}})
	}
}
