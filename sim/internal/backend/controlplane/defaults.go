package controlplane

import (
	"context"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/registry/generic"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/storage/storagebackend"
	"k8s.io/kubernetes/pkg/api/legacyscheme"
	schedulingv1 "k8s.io/kubernetes/pkg/apis/scheduling/v1"
	rbacrest "k8s.io/kubernetes/pkg/registry/rbac/rest"
	schedulingrest "k8s.io/kubernetes/pkg/registry/scheduling/rest"
	"k8s.io/kubernetes/plugin/pkg/auth/authorizer/rbac/bootstrappolicy"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/internal/protocol/self"
)

// largestTransaction is etcd's default for --max-txn-ops.
const largestTransaction = 128

// storeDefaults puts the objects that every cluster starts with into an empty etcd, before the API server reads it.
// It replaces two of upstream's hooks, which sleep for a second and then make two requests for each object.
func storeDefaults(ctx context.Context, config *server.Config, transport storagebackend.TransportConfig) error {
	config.DisabledPostStartHooks.Insert(rbacrest.PostStartHookName, schedulingrest.PostStartHookName)
	var puts []clientv3.Op
	for _, obj := range defaultObjects() {
		put, err := putOf(obj, config.RESTOptionsGetter)
		if err != nil {
			return fmt.Errorf("encode %s: %w", obj.GetName(), err)
		}
		puts = append(puts, put)
	}
	etcd, err := newEtcdClient(transport)
	if err != nil {
		return fmt.Errorf("connect to etcd: %w", err)
	}
	defer etcd.Close()
	for batch := range slices.Chunk(puts, largestTransaction) {
		// etcd may be between leaders.
		err := poll.Within(ctx, time.Minute, func(ctx context.Context) error {
			_, err := etcd.Txn(ctx).Then(batch...).Commit()
			return err
		})
		if err != nil {
			return fmt.Errorf("write to etcd: %w", err)
		}
	}
	return nil
}

// defaultObjects are upstream's namespaces, roles and priority classes, and the controllers' accounts.
func defaultObjects() []client.Object {
	var all []client.Object
	for _, name := range []string{metav1.NamespaceDefault, metav1.NamespaceSystem, metav1.NamespacePublic, corev1.NamespaceNodeLease} {
		all = append(all, &corev1.Namespace{
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Spec:       corev1.NamespaceSpec{Finalizers: []corev1.FinalizerName{corev1.FinalizerKubernetes}},
		})
	}
	for _, role := range slices.Concat(bootstrappolicy.ClusterRoles(), bootstrappolicy.ControllerRoles()) {
		all = append(all, &role)
	}
	for _, binding := range slices.Concat(bootstrappolicy.ClusterRoleBindings(), bootstrappolicy.ControllerRoleBindings()) {
		all = append(all, &binding)
	}
	for _, roles := range bootstrappolicy.NamespaceRoles() {
		for _, role := range roles {
			all = append(all, &role)
		}
	}
	for _, bindings := range bootstrappolicy.NamespaceRoleBindings() {
		for _, binding := range bindings {
			all = append(all, &binding)
		}
	}
	for _, class := range schedulingv1.SystemPriorityClasses() {
		class.Generation = 1
		all = append(all, class)
	}
	// Controller-manager would make its accounts itself, but one by one and with three requests for each.
	for _, binding := range bootstrappolicy.ControllerRoleBindings() {
		for _, subject := range binding.Subjects {
			if subject.Kind == rbacv1.ServiceAccountKind {
				all = append(all, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: subject.Namespace, Name: subject.Name}})
			}
		}
	}
	return all
}

// putOf is the write that the API server would make of its own request to create an object.
func putOf(obj client.Object, storage generic.RESTOptionsGetter) (clientv3.Op, error) {
	kinds, _, err := legacyscheme.Scheme.ObjectKinds(obj)
	if err != nil {
		return clientv3.Op{}, fmt.Errorf("find its kind: %w", err)
	}
	resource, _ := meta.UnsafeGuessKindToResource(kinds[0])
	options, err := storage.GetRESTOptions(resource.GroupResource(), nil)
	if err != nil {
		return clientv3.Op{}, fmt.Errorf("find its storage: %w", err)
	}
	legacyscheme.Scheme.Default(obj)
	rest.FillObjectMetaSystemFields(obj)
	if err := recordManager(obj, kinds[0].GroupVersion().String()); err != nil {
		return clientv3.Op{}, fmt.Errorf("list its fields: %w", err)
	}
	data, err := runtime.Encode(options.StorageConfig.Codec, obj)
	key := path.Join("/", options.StorageConfig.Prefix, options.ResourcePrefix, obj.GetNamespace(), obj.GetName())
	return clientv3.OpPut(key, string(data)), err
}

// recordManager fills in managedFields. Without them, the API server would not record who edits the object later.
func recordManager(obj client.Object, apiVersion string) error {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(obj)
	if err != nil {
		return err
	}
	// A namespace's spec and status are set by the server, and have no manager.
	for _, unmanaged := range []string{"metadata", "spec", "status"} {
		delete(content, unmanaged)
	}
	fields, metadata := fieldsOf(content), fieldSet{}
	for name, entries := range map[string]map[string]string{"f:labels": obj.GetLabels(), "f:annotations": obj.GetAnnotations()} {
		if len(entries) > 0 {
			metadata[name] = fieldsOf(entries).andItself()
			fields["f:metadata"] = metadata
		}
	}
	if len(fields) == 0 {
		return nil
	}
	raw, err := json.Marshal(fields)
	obj.SetManagedFields([]metav1.ManagedFieldsEntry{{
		Manager: self.KubeAPIServer, Operation: metav1.ManagedFieldsOperationUpdate, APIVersion: apiVersion,
		Time: new(obj.GetCreationTimestamp()), FieldsType: "FieldsV1", FieldsV1: metav1.NewFieldsV1(string(raw)),
	}})
	return err
}

// fieldSet has the form of FieldsV1.
type fieldSet map[string]fieldSet

func (s fieldSet) andItself() fieldSet {
	s["."] = fieldSet{}
	return s
}

// fieldsOf lists the fields that are set. In the default objects, all but an aggregation rule are replaced as a whole.
func fieldsOf[V any](content map[string]V) fieldSet {
	fields := fieldSet{}
	for name, value := range content {
		switch value := any(value).(type) {
		case nil:
		case map[string]any:
			fields["f:"+name] = fieldSet{}
			if name == "aggregationRule" {
				fields["f:"+name] = fieldsOf(value).andItself()
			}
		default:
			fields["f:"+name] = fieldSet{}
		}
	}
	return fields
}
