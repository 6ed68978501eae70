package users

import (
	"context"
	"fmt"
	"net/netip"
	"sync/atomic"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/relapse-harness/relapse/internal/protocol/fixture"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

const (
	ownImage, siteImage = fixture.Registry + "web:v1", "example.com/shop:1"
	oldIP, newIP        = "10.244.0.1", "10.244.0.2"
	clientIP, clusterIP = "10.244.0.3", "172.30.0.9"
)

// cluster has the Service shop/web with one pod, and a client in another namespace.
type cluster struct {
	*Users
	listening map[string]bool
	// blocked is the address of a caller that a policy stops.
	blocked string
	// ahead are the pods of shop, if the API server has newer ones than the view.
	ahead    []*corev1.Pod
	nameless bool
	calls    atomic.Int64
	queries  atomic.Int64
}

func readyPod(namespace, app, ip, image string) *corev1.Pod {
	owner := metav1.OwnerReference{APIVersion: "apps/v1", Kind: "StatefulSet", Name: app, Controller: new(true)}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: namespace, Name: ip, UID: types.UID(ip), Labels: map[string]string{"app": app},
			OwnerReferences: []metav1.OwnerReference{owner},
		},
		Spec: corev1.PodSpec{Containers: []corev1.Container{{Image: image}}},
		Status: corev1.PodStatus{
			Phase: corev1.PodRunning, PodIP: ip, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}},
		},
	}
}

func service(name, app string, targetPort int32) *corev1.Service {
	port := corev1.ServicePort{Port: 80, TargetPort: intstr.FromInt32(targetPort), Protocol: corev1.ProtocolTCP}
	return &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name},
		Spec:       corev1.ServiceSpec{ClusterIP: clusterIP, Selector: map[string]string{"app": app}, Ports: []corev1.ServicePort{port}},
	}
}

func slice(ips ...string) *discoveryv1.EndpointSlice {
	s := &discoveryv1.EndpointSlice{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web-a", Labels: map[string]string{discoveryv1.LabelServiceName: "web"}},
		Ports:      []discoveryv1.EndpointPort{{Port: new(int32(8080))}},
	}
	for _, ip := range ips {
		s.Endpoints = append(s.Endpoints, discoveryv1.Endpoint{Addresses: []string{ip}})
	}
	return s
}

func newCluster(t *testing.T, image string, listens bool) *cluster {
	c := &cluster{listening: map[string]bool{oldIP + ":8080": listens, clusterIP + ":80": listens}}
	c.Users = New(t.Context(), Config{
		Call: func(_ context.Context, call Call) wire.Failure {
			c.calls.Add(1)
			switch {
			case call.From.String() == c.blocked:
				return wire.Denied
			case c.listening[call.To.String()]:
				return wire.Answered
			}
			return wire.Refused
		},
		Query: func(context.Context, Call) wire.Failure {
			c.queries.Add(1)
			if c.nameless {
				return wire.NoName
			}
			return wire.Answered
		},
		LatestPods: func(_ context.Context, namespace string) ([]*corev1.Pod, error) {
			if c.ahead == nil || namespace != "shop" {
				return nil, context.Canceled
			}
			return c.ahead, nil
		},
	})
	c.setPod(readyPod("shop", "web", oldIP, image), false)
	c.setPod(readyPod("bank", "client", clientIP, image), false)
	c.setService(service("web", "web", 8080), false)
	c.setSlice(slice(oldIP, newIP), false)
	return c
}

// failures calls everything, and has the failures of the gaps so far by the caller's name.
func (c *cluster) failures(t *testing.T) map[string]wire.Failure {
	seen, err := c.CallServices(t.Context())
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	byCaller := map[string]wire.Failure{}
	for _, gap := range seen.Gaps {
		byCaller[gap.Caller.Name] = gap.Failure
	}
	return byCaller
}

func TestAGapIsSeenHoweverShort(t *testing.T) {
	retarget := func(app string, port int32) func(*cluster, string) {
		return func(c *cluster, _ string) {
			c.setService(service("web", app, port), false)
			c.setService(service("web", "web", 8080), false)
		}
	}
	replace := func(listens bool) func(*cluster, string) {
		return func(c *cluster, image string) {
			c.listening[newIP+":8080"] = listens
			c.setPod(readyPod("shop", "web", newIP, image), false)
			c.listening[oldIP+":8080"] = false
			c.setPod(readyPod("shop", "web", oldIP, image), true)
		}
	}
	for name, tt := range map[string]struct {
		image string
		idles bool
		do    func(c *cluster, image string)
		// outside and client are the failures that these two callers meet.
		outside, client wire.Failure
	}{
		"a wrong port":                {do: retarget("web", 9999), outside: wire.Refused, client: wire.Refused},
		"a wrong selector":            {do: retarget("other", 8080), outside: wire.Deselected, client: wire.Deselected},
		"an idle pod":                 {image: siteImage, idles: true, do: replace(false)},
		"a wrong port of an idle pod": {image: siteImage, idles: true, do: retarget("web", 9999), outside: wire.Refused, client: wire.Refused},
		"a rolling restart":           {image: siteImage, do: replace(true)},
		"a slow start with no probe":  {image: siteImage, do: replace(false), outside: wire.Refused, client: wire.Refused},
		"the start of our own image":  {do: replace(false)},
		"a Service that is made anew": {outside: wire.NoService, client: wire.NoService, do: func(c *cluster, _ string) {
			c.setService(service("web", "web", 8080), true)
			c.setService(service("web", "web", 8080), false)
		}},
		"a pod that goes before its successor": {outside: wire.NoEndpoint, client: wire.NoEndpoint, do: func(c *cluster, image string) {
			c.listening[newIP+":8080"], c.ahead = true, []*corev1.Pod{readyPod("shop", "web", newIP, image)}
			c.setPod(readyPod("shop", "web", oldIP, image), true)
			c.setPod(c.ahead[0], false)
		}},
		"a rolling restart that the view is behind of": {image: siteImage, do: func(c *cluster, image string) {
			c.listening[oldIP+":8080"], c.listening[newIP+":8080"] = false, true
			c.ahead = []*corev1.Pod{readyPod("shop", "web", newIP, image)}
			c.NetworkChanged("shop", readyPod("shop", "web", oldIP, image))
		}},
		"a policy at the caller": {client: wire.Denied, do: func(c *cluster, _ string) {
			c.blocked = clientIP
			c.NetworkChanged("bank", nil)
			c.blocked = ""
		}},
		"a caller that goes away": {do: func(c *cluster, image string) { c.setPod(readyPod("bank", "client", clientIP, image), true) }},
		"an emptied EndpointSlice": {outside: wire.Unrouted, do: func(c *cluster, _ string) {
			c.setSlice(slice(), false)
			c.setSlice(slice(oldIP), false)
		}},
		"a kubelet that is away": {do: func(c *cluster, image string) {
			marked := readyPod("shop", "web", oldIP, image)
			marked.Status.Conditions[0].Type = corev1.ContainersReady
			c.setPod(marked, false)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			if tt.image == "" {
				tt.image = ownImage
			}
			c := newCluster(t, tt.image, !tt.idles)
			g.Expect(c.failures(t)).To(BeEmpty())
			tt.do(c, tt.image)
			failures := c.failures(t)
			g.Expect([]wire.Failure{failures[""], failures["client"]}).To(Equal([]wire.Failure{tt.outside, tt.client}))
		})
	}
}

func TestARouteThatHasNeverAnsweredHasNoGap(t *testing.T) {
	g, c := NewWithT(t), newCluster(t, ownImage, true)
	c.blocked = clientIP
	g.Expect(c.failures(t)).To(BeEmpty())
	c.blocked = ""
	g.Expect(c.failures(t)).To(BeEmpty())
	c.blocked = clientIP
	g.Expect(c.failures(t)).To(HaveLen(1))
	g.Expect(c.Pulse().Down).To(Equal(1))
}

func TestANameServerIsAskedOnceForEachStart(t *testing.T) {
	g, c := NewWithT(t), newCluster(t, ownImage, true)
	dns := service("dns", "web", dnsPort)
	dns.Spec.ClusterIP, dns.Spec.Ports[0].Port, dns.Spec.Ports[0].Protocol = fixture.DNSIP, dnsPort, corev1.ProtocolUDP
	c.listening[oldIP+":53"] = true
	c.setService(dns, false)
	g.Expect(c.failures(t)).To(BeEmpty())
	g.Expect(c.failures(t)).To(BeEmpty())
	g.Expect(c.queries.Load()).To(BeEquivalentTo(1))

	restarted := readyPod("shop", "web", oldIP, ownImage)
	restarted.Status.ContainerStatuses = []corev1.ContainerStatus{{RestartCount: 1}}
	c.nameless = true
	c.setPod(restarted, false)
	g.Expect(c.failures(t)).To(HaveKeyWithValue("client", wire.NoName))
}

func TestTheCallsGrowInProportionToTheCluster(t *testing.T) {
	const services = 500
	g, c := NewWithT(t), newCluster(t, ownImage, true)
	for i := range services {
		name, ip := fmt.Sprint("app", i), netip.AddrFrom4([4]byte{10, 244, byte(1 + i/250), byte(i % 250)}).String()
		c.listening[ip+":8080"] = true
		c.setPod(readyPod("shop", name, ip, ownImage), false)
		c.setService(service(name, name, 8080), false)
	}
	g.Expect(c.failures(t)).To(BeEmpty())
	g.Expect(c.calls.Swap(0)).To(And(BeNumerically(">", services), BeNumerically("<", 3*mostCallers*services)))
	c.NetworkChanged("shop", readyPod("shop", "app7", "10.244.1.7", ownImage))
	g.Expect(c.calls.Load()).To(And(BeNumerically(">", 0), BeNumerically("<", 10*mostCallers)))
}
