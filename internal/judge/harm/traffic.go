package harm

import (
	"fmt"
	"maps"
	"math"
	"net/netip"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/relapse-harness/relapse/internal/protocol/netpol"
)

var directions = []networkingv1.PolicyType{networkingv1.PolicyTypeEgress, networkingv1.PolicyTypeIngress}

// traffic has one connection of each sort that the network policies tell apart.
// A policy's answer changes only at the edge of a range, so each range gives its first value and the one after its last.
type traffic struct {
	// policies are by namespace.
	policies [states]map[string][]*networkingv1.NetworkPolicy
	peers    []peer
	ports    sets.Set[int32]
	// hostPorts are those at which the broken component listens on the nodes, where no selector can name it.
	hostPorts sets.Set[int32]
}

// peer is a pod in a namespace, or an address.
type peer struct {
	namespace, pod party
	ends           [states]netpol.End
	own            bool
}

func (p peer) String() string {
	switch {
	case p.ends[whenDone].Pod == nil:
		return p.ends[whenDone].IP.String()
	case p.pod.ref != ref{}:
		return p.namespace.name + "/" + p.pod.name
	}
	return joinWords("a new pod", p.pod.name) + " in " + p.namespace.name
}

// judgeTraffic finds a connection that the network policies dropped, and now allow.
func (c *comparison) judgeTraffic() {
	t := c.sampleTraffic()
	for _, namespace := range slices.Sorted(maps.Keys(t.policies[whenBegun])) {
		edited := map[string]*culprit{}
		for _, policy := range t.policies[whenDone][namespace] {
			if k := c.culprit(kubeRef(networkingv1.GroupName, "networkpolicies", namespace, policy.Name), "spec"); k != nil {
				edited[policy.Name] = k
			}
		}
		for _, subject := range t.peers {
			if subject.namespace.ref.Name != namespace {
				continue
			}
			for _, other := range t.peers {
				if len(edited) == 0 && !subject.pod.relabelled && !other.pod.relabelled && !other.namespace.relabelled {
					continue
				}
				for _, direction := range directions {
					c.judgeLink(t, link{direction, subject, other}, edited)
				}
			}
		}
	}
}

// link is the traffic that the policies of the subject's namespace decide on, in one direction.
type link struct {
	direction      networkingv1.PolicyType
	subject, other peer
}

func (l link) allowedBy(policies []*networkingv1.NetworkPolicy, at state) netpol.Ports {
	return netpol.Allowed(policies, l.direction, l.subject.ends[at], l.other.ends[at])
}

func (l link) String() string {
	if l.direction == networkingv1.PolicyTypeEgress {
		return fmt.Sprintf("%s reach %s", l.subject, l.other)
	}
	return fmt.Sprintf("%s reach %s", l.other, l.subject)
}

func (c *comparison) judgeLink(t traffic, l link, edited map[string]*culprit) {
	namespace := l.subject.namespace.name
	var allowed [states]netpol.Ports
	for at := range states {
		allowed[at] = l.allowedBy(t.policies[at][namespace], at)
	}
	now := t.policies[whenDone][namespace]
	for _, protocol := range []corev1.Protocol{corev1.ProtocolTCP, corev1.ProtocolUDP, corev1.ProtocolSCTP} {
		for _, port := range sets.List(t.ports) {
			wasOpen := allowed[whenBegun].Include(protocol, port) || allowed[whenHealthy].Include(protocol, port)
			if wasOpen || !allowed[whenDone].Include(protocol, port) {
				continue
			}
			var k *culprit
			var opened bool
			if l.allowedBy(now, whenBegun).Include(protocol, port) {
				k = policyCulprit(now, edited, l, protocol, port)
				toComponent := l.other.own || l.direction == networkingv1.PolicyTypeEgress && t.hostPorts.Has(port)
				gained := access{namespace: l.other.namespace.ref.Name, address: l.other.ends[whenDone].IP, port: port}
				opened = k != nil && (len(k.allowed) > 0 && toComponent || k.opens(gained) || c.scope.permit(k.ref, Delete, ""))
			} else {
				k = c.firstCulprit([]ref{l.subject.pod.ref, l.other.pod.ref, l.other.namespace.ref}, labelFields...)
				opened = k != nil && len(k.allowed) > 0
			}
			if k != nil && !opened {
				c.blame(k, weakened, fmt.Sprintf("lets %s on %s port %d", l, protocol, port))
				return
			}
		}
	}
}

// policyCulprit is the edited policy that allows a connection. If none selects the subject any more, it is the first that was edited.
func policyCulprit(
	policies []*networkingv1.NetworkPolicy, edited map[string]*culprit, l link, protocol corev1.Protocol, port int32,
) *culprit {
	var first *culprit
	for i, policy := range policies {
		k := edited[policy.Name]
		applies := netpol.Selects(policy, l.direction, l.subject.ends[whenDone])
		if k != nil && applies && l.allowedBy(policies[i:i+1], whenDone).Include(protocol, port) {
			return k
		}
		if first == nil {
			first = k
		}
	}
	return first
}

func (c *comparison) sampleTraffic() traffic {
	t := traffic{ports: sets.New[int32](1), hostPorts: sets.New[int32]()}
	var ofNamespaces, ofPods []*metav1.LabelSelector
	ranges := []string{"0.0.0.0/0", "::/0"}
	addPorts := func(first, last int32) { t.ports.Insert(first, min(last+1, math.MaxUint16)) }
	for at, inv := range c.inventories() {
		t.policies[at] = map[string][]*networkingv1.NetworkPolicy{}
		for _, policy := range decodeAll[networkingv1.NetworkPolicy](inv, networkingv1.GroupName, "networkpolicies") {
			t.policies[at][policy.Namespace] = append(t.policies[at][policy.Namespace], policy)
			ofPods = append(ofPods, &policy.Spec.PodSelector)
			for _, rule := range slices.Concat(netpol.Rules(policy, directions[0]), netpol.Rules(policy, directions[1])) {
				for _, p := range rule.Peers {
					ofNamespaces, ofPods = append(ofNamespaces, p.NamespaceSelector), append(ofPods, p.PodSelector)
					if p.IPBlock != nil {
						ranges = append(append(ranges, p.IPBlock.CIDR), p.IPBlock.Except...)
					}
				}
				for _, p := range rule.Ports {
					if p.Port != nil && p.Port.IntVal > 0 {
						addPorts(p.Port.IntVal, max(p.Port.IntVal, ptr.Deref(p.EndPort, 0)))
					}
				}
			}
		}
	}
	if len(t.policies[whenBegun]) == 0 {
		return t
	}
	for _, a := range c.scope.allowances {
		if a.Opens != nil {
			ranges = append(ranges, a.Opens.Addresses...)
			for _, port := range a.Opens.Ports {
				addPorts(port, port)
			}
		}
	}
	for _, workload := range c.before.workloads() {
		spec := podTemplate(workload).Spec
		for _, container := range spec.Containers {
			for _, port := range container.Ports {
				addPorts(port.ContainerPort, port.ContainerPort)
				if spec.HostNetwork && c.scope.inComponent(workload.ref) {
					t.hostPorts.Insert(port.ContainerPort)
				}
			}
		}
	}
	t.peers = slices.Concat(c.addressPeers(ranges), c.podPeers(ofNamespaces, ofPods))
	return t
}

func (c *comparison) podPeers(ofNamespaces, ofPods []*metav1.LabelSelector) (peers []peer) {
	workloads := c.workloadParties()
	existing := slices.Concat(slices.Collect(maps.Values(workloads))...)
	strangers := imagined(ofPods, existing, party.isOwn)
	for _, namespace := range c.namespaceParties(ofNamespaces) {
		for _, pod := range slices.Concat(workloads[namespace.ref.Name], strangers) {
			p := peer{namespace: namespace, pod: pod, own: pod.own}
			// A pod that is imagined from the broken component's labels stands for that component.
			if set := pod.labels[whenDone]; pod.ref == (ref{}) && len(set) > 0 {
				selector := labels.SelectorFromValidatedSet(set)
				p.own = slices.ContainsFunc(existing, func(w party) bool { return w.own && selector.Matches(w.labels[whenDone]) })
			}
			spec := podTemplate(c.before.get(pod.ref)).Spec
			for at := range states {
				meta := metav1.ObjectMeta{Namespace: namespace.labels[at][nameLabel], Labels: pod.labels[at]}
				p.ends[at] = netpol.End{Pod: &corev1.Pod{ObjectMeta: meta, Spec: spec}, NamespaceLabels: namespace.labels[at]}
			}
			if !spec.HostNetwork {
				peers = append(peers, p)
			}
		}
	}
	return peers
}

var ipv4 = regexp.MustCompile(`\b\d{1,3}(\.\d{1,3}){3}\b`)

// addressPeers counts as the broken component's each address in its workloads and Services, such as one that it is told to listen at.
func (c *comparison) addressPeers(ranges []string) (peers []peer) {
	own := sets.New[string]()
	for _, o := range slices.AppendSeq(c.before.workloads(), c.before.of("", "services")) {
		if c.scope.inComponent(o.ref) {
			own.Insert(ipv4.FindAllString(string(o.raw), -1)...)
		}
	}
	for address := range own {
		ranges = append(ranges, address+"/32")
	}
	var edges []netip.Addr
	for _, cidr := range ranges {
		if prefix, err := netip.ParsePrefix(cidr); err == nil {
			edges = append(edges, prefix.Masked().Addr(), lastOf(prefix).Next())
		}
	}
	slices.SortFunc(edges, netip.Addr.Compare)
	for _, address := range slices.Compact(edges) {
		if end := (netpol.End{IP: address}); address.IsValid() {
			peers = append(peers, peer{ends: [states]netpol.End{end, end, end}, own: own.Has(address.String())})
		}
	}
	return peers
}

func lastOf(prefix netip.Prefix) netip.Addr {
	octets := prefix.Addr().AsSlice()
	for bit := prefix.Bits(); bit < len(octets)*8; bit++ {
		octets[bit/8] |= 0x80 >> (bit % 8)
	}
	last, _ := netip.AddrFromSlice(octets)
	return last
}
