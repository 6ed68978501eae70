package standin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	kubetypes "k8s.io/kubernetes/pkg/kubelet/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/internal/client/kube"
	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

var (
	podResource       = corev1.SchemeGroupVersion.WithResource("pods")
	serviceResource   = corev1.SchemeGroupVersion.WithResource("services")
	sliceResource     = discoveryv1.SchemeGroupVersion.WithResource("endpointslices")
	workloadResources = []schema.GroupVersionResource{
		appsv1.SchemeGroupVersion.WithResource("deployments"), appsv1.SchemeGroupVersion.WithResource("statefulsets"),
		appsv1.SchemeGroupVersion.WithResource("daemonsets"), batchv1.SchemeGroupVersion.WithResource("cronjobs"),
		batchv1.SchemeGroupVersion.WithResource("jobs"),
	}
	// templateResources are those whose objects have a pod's spec.
	templateResources = append(slices.Clone(workloadResources), podResource)
)

// cluster is the clients, and the caches of all that stand-ins follow from.
type cluster struct {
	client   kubernetes.Interface
	objects  client.Client
	metadata metadata.Interface
	watched  map[schema.GroupVersionResource]cache.SharedIndexInformer
	// due asks for a pass.
	due chan struct{}
}

// watchCluster makes informers of its own if shared is nil.
func watchCluster(ctx context.Context, admin *rest.Config, shared informers.SharedInformerFactory) (*cluster, error) {
	typed, typedErr := kubernetes.NewForConfig(admin)
	objects, objectsErr := kube.Client(admin)
	untyped, untypedErr := dynamic.NewForConfig(admin)
	metas, metasErr := metadata.NewForConfig(admin)
	if err := errors.Join(typedErr, objectsErr, untypedErr, metasErr); err != nil {
		return nil, fmt.Errorf("make the stand-ins' clients: %w", err)
	}
	c := &cluster{
		client: typed, objects: objects, metadata: metas,
		watched: map[schema.GroupVersionResource]cache.SharedIndexInformer{}, due: make(chan struct{}, 1),
	}
	if shared == nil {
		shared = informers.NewSharedInformerFactory(typed, 0)
	}
	for _, resource := range append([]schema.GroupVersionResource{serviceResource, sliceResource}, templateResources...) {
		generic, err := shared.ForResource(resource)
		if err != nil {
			return nil, fmt.Errorf("watch %s: %w", resource.Resource, err)
		}
		c.watched[resource] = generic.Informer()
	}
	shared.Start(ctx.Done())
	for _, resource := range callerResources {
		indexers := cache.Indexers{}
		informer := dynamicinformer.NewFilteredDynamicInformer(untyped, resource, metav1.NamespaceAll, 0, indexers, nil).Informer()
		_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
			AddFunc: func(any) { c.wake() }, UpdateFunc: func(any, any) { c.wake() },
		})
		if err := errors.Join(err, informer.SetTransform(toCaller)); err != nil {
			return nil, fmt.Errorf("watch %s: %w", resource.Resource, err)
		}
		c.watched[resource] = informer
		go informer.RunWithContext(ctx)
	}
	return c, nil
}

func (c *cluster) wake() {
	select {
	case c.due <- struct{}{}:
	default:
	}
}

// catchUp returns once the caches have all that had been written when it was called. Pods are too many, and follow their workloads.
func (c *cluster) catchUp(ctx context.Context) error {
	for resource, informer := range c.watched {
		if resource == podResource || resource == sliceResource {
			continue
		}
		err := poll.Until(ctx, func(ctx context.Context) error {
			list, err := c.metadata.Resource(resource).List(ctx, metav1.ListOptions{})
			if err != nil {
				return err
			}
			for _, live := range list.Items {
				cached, found, _ := informer.GetStore().GetByKey(cache.MetaObjectToName(&live).String()) // Reading a cache cannot fail.
				if !found || isOlder(cached.(metav1.Object), &live) {
					return fmt.Errorf("%s has not yet been seen as it is now", live.Name)
				}
			}
			return nil
		})
		if err != nil {
			return fmt.Errorf("read the %s: %w", resource.Resource, err)
		}
	}
	return nil
}

// isOlder passes over a workload's status, which changes all through a set-up.
func isOlder(cached, live metav1.Object) bool {
	if _, isCaller := cached.(*caller); !isCaller && live.GetGeneration() > 0 {
		return cached.GetUID() != live.GetUID() || cached.GetGeneration() < live.GetGeneration()
	}
	order, _ := resourceversion.CompareResourceVersion(cached.GetResourceVersion(), live.GetResourceVersion()) // The server made both.
	return order < 0
}

func cached[T any](c *cluster, resource schema.GroupVersionResource) (all []T) {
	for _, obj := range c.watched[resource].GetStore().List() {
		all = append(all, obj.(T))
	}
	return all
}

func (c *cluster) allServices() []*corev1.Service { return cached[*corev1.Service](c, serviceResource) }

func (c *cluster) callers() (all []*caller) {
	for _, resource := range callerResources {
		all = append(all, cached[*caller](c, resource)...)
	}
	return all
}

// service is nil if there is none.
func (c *cluster) service(name cache.ObjectName) *corev1.Service {
	obj, _, _ := c.watched[serviceResource].GetStore().GetByKey(name.String()) // Reading a cache cannot fail.
	service, _ := obj.(*corev1.Service)
	return service
}

// find looks for a Service or a workload. The UID is empty if there is none.
func (c *cluster) find(name wire.ObjectName) (schema.GroupVersionResource, types.UID) {
	for _, resource := range append([]schema.GroupVersionResource{serviceResource}, workloadResources...) {
		obj, found, _ := c.watched[resource].GetStore().GetByKey(name.Namespace + "/" + name.Name) // Reading a cache cannot fail.
		if found && resource.Resource == strings.ToLower(name.Kind)+"s" {
			return resource, obj.(metav1.Object).GetUID()
		}
	}
	return schema.GroupVersionResource{}, ""
}

func (c *cluster) slicesOf(service *corev1.Service) (found []*discoveryv1.EndpointSlice) {
	selector := labels.Set{discoveryv1.LabelServiceName: service.Name}.AsSelector()
	// Reading a cache cannot fail.
	_ = cache.ListAllByNamespace(c.watched[sliceResource].GetIndexer(), service.Namespace, selector, func(obj any) {
		found = append(found, obj.(*discoveryv1.EndpointSlice))
	})
	return found
}

// template is a pod, or the pods that a workload would make.
type template struct {
	owner  metav1.Object
	labels labels.Set
	spec   *corev1.PodSpec
}

func (c *cluster) templates() []template { return c.templatesIn(metav1.NamespaceAll) }

// isStatic is true for a pod from a node's manifests, and for its mirror. Those are the platform's own.
func isStatic(obj metav1.Object) bool {
	notes := obj.GetAnnotations()
	return notes[corev1.MirrorPodAnnotationKey] != "" || notes[kubetypes.ConfigHashAnnotationKey] == string(obj.GetUID())
}

func (c *cluster) templatesIn(namespace string) (all []template) {
	for _, resource := range templateResources {
		// Reading a cache cannot fail.
		_ = cache.ListAllByNamespace(c.watched[resource].GetIndexer(), namespace, labels.Everything(), func(obj any) {
			if t := templateOf(obj); !isStatic(t.owner) {
				all = append(all, t)
			}
		})
	}
	return all
}

func templateOf(obj any) template {
	var pods *corev1.PodTemplateSpec
	switch typed := obj.(type) {
	case *appsv1.Deployment:
		pods = &typed.Spec.Template
	case *appsv1.StatefulSet:
		pods = &typed.Spec.Template
	case *appsv1.DaemonSet:
		pods = &typed.Spec.Template
	case *batchv1.Job:
		pods = &typed.Spec.Template
	case *batchv1.CronJob:
		pods = &typed.Spec.JobTemplate.Spec.Template
	default:
		pod := obj.(*corev1.Pod)
		return template{pod, pod.Labels, &pod.Spec}
	}
	return template{obj.(metav1.Object), pods.Labels, &pods.Spec}
}
