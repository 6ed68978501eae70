package standin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

// supplyBackend takes one step towards a Service that leads to Podless, and says what is still missing.
// It makes no pods, which would meet the site's quotas and policies, and would stand in the way of a drain.
func (s *Site) supplyBackend(ctx context.Context, c callee, b backend) error {
	name := wire.ObjectName{Kind: serviceKind, Namespace: c.service.Namespace, Name: c.service.Name}
	port := corev1.ServicePort{Name: "port-" + strconv.Itoa(int(c.port)), Port: c.port, TargetPort: intstr.FromInt32(int32(Podless.Port()))}
	var err error
	switch {
	case b.service == nil:
		s.made[name] = true
		err = s.create(ctx,
			&corev1.Namespace{ObjectMeta: madeMeta("", name.Namespace)},
			&corev1.Service{ObjectMeta: madeMeta(name.Namespace, name.Name), Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{port}}})
	case b.port.Port != 0:
		err = s.create(ctx, endpointsOf(b.service, b.port)...)
	case s.made[name]:
		service := b.service.DeepCopy()
		service.Spec.Ports = append(service.Spec.Ports, port)
		err = s.objects.Update(ctx, service, client.FieldOwner(fieldManager))
	}
	if err != nil {
		return fmt.Errorf("make a stand-in for Service %s: %w", c.service, err)
	}
	return b.problem
}

func (s *Site) create(ctx context.Context, objects ...client.Object) error {
	for _, obj := range objects {
		if err := client.IgnoreAlreadyExists(s.objects.Create(ctx, obj, client.FieldOwner(fieldManager))); err != nil {
			return err
		}
	}
	return nil
}

// endpointsOf lead one port of a Service to Podless, for as long as that Service exists.
func endpointsOf(service *corev1.Service, port corev1.ServicePort) []client.Object {
	ip, number := Podless.Addr().String(), int32(Podless.Port())
	owners := []metav1.OwnerReference{{APIVersion: "v1", Kind: serviceKind, Name: service.Name, UID: service.UID}}
	slice := &discoveryv1.EndpointSlice{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: service.Namespace, Name: fmt.Sprintf("%s-stand-in-%d", service.Name, port.Port), OwnerReferences: owners,
			Labels: map[string]string{discoveryv1.LabelServiceName: service.Name, discoveryv1.LabelManagedBy: fieldManager},
		},
		AddressType: discoveryv1.AddressTypeIPv4,
		Endpoints:   []discoveryv1.Endpoint{{Addresses: []string{ip}, Conditions: discoveryv1.EndpointConditions{Ready: new(true)}}},
		Ports:       []discoveryv1.EndpointPort{{Name: &port.Name, Port: &number}},
	}
	if len(service.Spec.Selector) > 0 {
		return []client.Object{slice}
	}
	//nolint:staticcheck // An API server before 1.34 reads only Endpoints.
	endpoints := &corev1.Endpoints{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: service.Namespace, Name: service.Name, OwnerReferences: owners,
			Labels: map[string]string{discoveryv1.LabelSkipMirror: "true"},
		},
		Subsets: []corev1.EndpointSubset{{
			Addresses: []corev1.EndpointAddress{{IP: ip}}, Ports: []corev1.EndpointPort{{Name: port.Name, Port: number}},
		}},
	}
	return []client.Object{endpoints, slice}
}

// supplyAddresses does for the site's load balancers what a cloud provider would, since Helm 3 waits for that.
func (s *Site) supplyAddresses(ctx context.Context) (problems error) {
	pending := slices.DeleteFunc(s.allServices(), func(service *corev1.Service) bool {
		isBalanced := service.Spec.Type == corev1.ServiceTypeLoadBalancer
		return !isBalanced || !s.ownedServices[service.UID] || len(service.Status.LoadBalancer.Ingress) > 0
	})
	for _, service := range pending {
		service = service.DeepCopy()
		service.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{Hostname: "stand-in.invalid"}}
		if err := s.objects.Status().Update(ctx, service, client.FieldOwner(fieldManager)); err != nil {
			problems = errors.Join(problems, fmt.Errorf("give Service %s/%s an address: %w", service.Namespace, service.Name, err))
			continue
		}
		s.list("the load balancer of Service %s/%s has a stand-in: nothing answers at its address", service.Namespace, service.Name)
	}
	return problems
}
