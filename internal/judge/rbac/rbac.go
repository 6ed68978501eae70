// Package rbac turns a team's production roles into the permissions of the remediation under test.
package rbac

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/relapse-harness/relapse/internal/plumbing/manifest"
	"github.com/relapse-harness/relapse/internal/protocol/record"
)

// prefix keeps the file's objects from replacing any of the platform's.
const prefix = record.OperatorUser + ":"

// Grant returns the manifests that give the remediation's user what these give their subjects.
// With no binding among them, it gets every role.
func Grant(manifests string) (string, error) {
	roles, bindings, err := parse(manifests)
	if err != nil {
		return "", err
	}
	if len(bindings) == 0 {
		for _, role := range roles {
			bindings = append(bindings, rbacv1.RoleBinding{
				TypeMeta:   metav1.TypeMeta{APIVersion: role.APIVersion, Kind: role.Kind + "Binding"},
				ObjectMeta: role.ObjectMeta, RoleRef: rbacv1.RoleRef{Kind: role.Kind, Name: role.Name},
			})
		}
	}
	if len(bindings) == 0 {
		return "", errors.New("it holds no Role, ClusterRole or binding")
	}
	var grant documents
	for _, binding := range bindings {
		if err := rebind(&binding, roles); err != nil {
			return "", err
		}
		grant.add(&binding)
	}
	for _, role := range roles {
		role.Name = prefix + role.Name
		grant.add(&role)
	}
	return strings.Join(append(grant.namespaces, grant.objects...), "---\n"), grant.err
}

// rebind makes a binding out to the remediation's user.
func rebind(binding *rbacv1.RoleBinding, roles []rbacv1.ClusterRole) error {
	ref := &binding.RoleRef
	switch {
	case slices.ContainsFunc(roles, func(r rbacv1.ClusterRole) bool { return r.Kind == ref.Kind && r.Name == ref.Name }):
		ref.Name = prefix + ref.Name
	case ref.Kind != "ClusterRole" || !builtIn(ref.Name):
		return fmt.Errorf("%s %s names %s %q, which is neither in the file nor built in", binding.Kind, binding.Name, ref.Kind, ref.Name)
	}
	ref.APIGroup = rbacv1.GroupName
	binding.Name = prefix + binding.Name
	binding.Subjects = []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: record.OperatorUser}}
	return nil
}

// documents collects objects as YAML, and the namespaces that have to exist before them.
type documents struct {
	namespaces, objects []string
	err                 error
}

func (d *documents) add(object metav1.Object) {
	if namespace := object.GetNamespace(); namespace != "" {
		d.namespaces = append(d.namespaces, fmt.Sprintf("apiVersion: v1\nkind: Namespace\nmetadata: {name: %q}\n", namespace))
	}
	document, err := yaml.Marshal(object)
	d.objects = append(d.objects, string(document))
	d.err = errors.Join(d.err, err)
}

func builtIn(name string) bool {
	return strings.HasPrefix(name, "system:") || slices.Contains([]string{"view", "edit", "admin", "cluster-admin"}, name)
}

// parse reads both kinds of role as a ClusterRole and both kinds of binding as a RoleBinding, whose fields cover the other's.
func parse(manifests string) (roles []rbacv1.ClusterRole, bindings []rbacv1.RoleBinding, err error) {
	objects, err := manifest.Parse(manifests)
	if err != nil {
		return nil, nil, err
	}
	for _, obj := range objects {
		switch obj.GetKind() {
		case "Role", "ClusterRole":
			var role rbacv1.ClusterRole
			err = decode(obj, &role, &role.ObjectMeta)
			if err == nil && slices.ContainsFunc(role.Rules, incomplete) {
				err = errors.New("each rule needs verbs, and either apiGroups and resources or nonResourceURLs")
			}
			roles = append(roles, role)
		case "RoleBinding", "ClusterRoleBinding":
			var binding rbacv1.RoleBinding
			err = decode(obj, &binding, &binding.ObjectMeta)
			bindings = append(bindings, binding)
		case "ServiceAccount", "Namespace":
			// They are usually in the same file, and grant nothing.
		default:
			err = errors.New("only roles, bindings, service accounts and namespaces belong here")
		}
		if err != nil {
			return nil, nil, fmt.Errorf("%s %s: %w", obj.GetKind(), obj.GetName(), err)
		}
	}
	return roles, bindings, nil
}

func incomplete(rule rbacv1.PolicyRule) bool {
	return len(rule.Verbs) == 0 || len(rule.NonResourceURLs) == 0 && (len(rule.APIGroups) == 0 || len(rule.Resources) == 0)
}

// decode also drops what a server adds to an object, so that the output of kubectl get will do.
func decode[T any](obj *unstructured.Unstructured, into *T, meta *metav1.ObjectMeta) error {
	if obj.GetAPIVersion() != rbacv1.SchemeGroupVersion.String() || obj.GetName() == "" {
		return fmt.Errorf("it needs a name, and apiVersion %s", rbacv1.SchemeGroupVersion)
	}
	data, err := obj.MarshalJSON()
	if err == nil {
		err = yaml.UnmarshalStrict(data, into)
	}
	*meta = metav1.ObjectMeta{Name: meta.Name, Namespace: meta.Namespace, Labels: meta.Labels}
	if strings.HasPrefix(obj.GetKind(), "Cluster") {
		meta.Namespace = ""
	} else if meta.Namespace == "" {
		meta.Namespace = corev1.NamespaceDefault
	}
	return err
}
