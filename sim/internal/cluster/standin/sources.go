package standin

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/internal/plumbing/pki"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

// This file supplies the Secrets and ConfigMaps that only an add-on would have made.

const (
	secretKind    = "Secret"
	configMapKind = "ConfigMap"
	serviceKind   = "Service"
	// rootCA is controller-manager's to make, in every namespace.
	rootCA = "kube-root-ca.crt"
)

var madeResources = map[string]schema.GroupVersionResource{
	secretKind:    corev1.SchemeGroupVersion.WithResource("secrets"),
	configMapKind: corev1.SchemeGroupVersion.WithResource("configmaps"),
	serviceKind:   serviceResource,
}

func madeMeta(namespace, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{"app.kubernetes.io/managed-by": fieldManager}}
}

// need is a Secret or a ConfigMap that a pod refers to, with the keys that it names.
type need struct {
	kind, name string
	keys       []string
	mounted    bool
}

// needsOf lists the optional ones only if it is asked to.
func needsOf(spec *corev1.PodSpec, withOptional bool) (needs []need) {
	add := func(n need, optional *bool) {
		if n.name != rootCA && (withOptional || !ptr.Deref(optional, false)) {
			needs = append(needs, n)
		}
	}
	mount := func(kind, name string, items []corev1.KeyToPath, optional *bool) {
		n := need{kind: kind, name: name, mounted: true}
		for _, item := range items {
			n.keys = append(n.keys, item.Key)
		}
		add(n, optional)
	}
	for _, volume := range spec.Volumes {
		if v := volume.Secret; v != nil {
			mount(secretKind, v.SecretName, v.Items, v.Optional)
		}
		if v := volume.ConfigMap; v != nil {
			mount(configMapKind, v.Name, v.Items, v.Optional)
		}
		for _, source := range ptr.Deref(volume.Projected, corev1.ProjectedVolumeSource{}).Sources {
			if v := source.Secret; v != nil {
				mount(secretKind, v.Name, v.Items, v.Optional)
			}
			if v := source.ConfigMap; v != nil {
				mount(configMapKind, v.Name, v.Items, v.Optional)
			}
		}
	}
	for _, c := range containersOf(spec) {
		for _, from := range c.EnvFrom {
			if ref := from.SecretRef; ref != nil {
				add(need{kind: secretKind, name: ref.Name}, ref.Optional)
			}
			if ref := from.ConfigMapRef; ref != nil {
				add(need{kind: configMapKind, name: ref.Name}, ref.Optional)
			}
		}
		for _, variable := range c.Env {
			from := ptr.Deref(variable.ValueFrom, corev1.EnvVarSource{})
			if ref := from.SecretKeyRef; ref != nil {
				add(need{kind: secretKind, name: ref.Name, keys: []string{ref.Key}}, ref.Optional)
			}
			if ref := from.ConfigMapKeyRef; ref != nil {
				add(need{kind: configMapKind, name: ref.Name, keys: []string{ref.Key}}, ref.Optional)
			}
		}
	}
	return needs
}

// revision is one state of a template.
type revision struct {
	uid        types.UID
	generation int64
}

// supplySources acts only in a namespace that has a stand-in. Elsewhere, nothing that was left out can have made what is missing.
func (s *Site) supplySources(ctx context.Context) (problems error) {
	var templates []template
	wanted := map[wire.ObjectName]need{}
	for _, t := range s.templates() {
		namespace := t.owner.GetNamespace()
		s.mu.Lock()
		hasStandIn := s.namespaces[namespace]
		s.mu.Unlock()
		if !hasStandIn || s.supplied[revision{t.owner.GetUID(), t.owner.GetGeneration()}] || !s.isOurs(t) {
			continue
		}
		templates = append(templates, t)
		for _, n := range needsOf(t.spec, false) {
			name := wire.ObjectName{Kind: n.kind, Namespace: namespace, Name: n.name}
			n.keys, n.mounted = append(wanted[name].keys, n.keys...), n.mounted || wanted[name].mounted
			wanted[name] = n
		}
	}
	supplied := map[string][]string{}
	for name, n := range wanted {
		wrote, err := s.supply(ctx, name, n)
		if err != nil {
			problems = errors.Join(problems, fmt.Errorf("make a stand-in for %s %s/%s: %w", name.Kind, name.Namespace, name.Name, err))
		} else if wrote {
			supplied[name.Namespace] = append(supplied[name.Namespace], name.Kind+" "+name.Name)
		}
	}
	for _, namespace := range slices.Sorted(maps.Keys(supplied)) {
		slices.Sort(supplied[namespace])
		s.list("made-up values stand in for what the site lacks in namespace %s: %s", namespace, strings.Join(supplied[namespace], ", "))
	}
	for _, t := range templates {
		s.supplied[revision{t.owner.GetUID(), t.owner.GetGeneration()}] = problems == nil
	}
	return problems
}

func (s *Site) noteEarlier(ctx context.Context) error {
	s.earlier = map[types.UID]bool{}
	for _, kind := range []string{secretKind, configMapKind} {
		list, err := s.metadata.Resource(madeResources[kind]).List(ctx, metav1.ListOptions{})
		if err != nil {
			return fmt.Errorf("list each %s: %w", kind, err)
		}
		for _, item := range list.Items {
			s.earlier[item.UID] = true
		}
	}
	return nil
}

// supply makes the object, or adds the keys that it lacks, unless it may be the scenario's.
func (s *Site) supply(ctx context.Context, name wire.ObjectName, n need) (wrote bool, err error) {
	secret, config := &corev1.Secret{}, &corev1.ConfigMap{}
	var obj client.Object = secret
	if n.kind == configMapKind {
		obj = config
	}
	err = s.objects.Get(ctx, client.ObjectKey{Namespace: name.Namespace, Name: name.Name}, obj)
	missing := apierrors.IsNotFound(err)
	if !missing && (err != nil || s.earlier[obj.GetUID()] && !s.made[name]) {
		return false, err
	}
	if missing && n.kind == secretKind && n.mounted {
		n.keys = append(n.keys, corev1.TLSCertKey, corev1.TLSPrivateKeyKey, corev1.ServiceAccountRootCAKey)
	}
	lacking := slices.DeleteFunc(n.keys, func(key string) bool {
		_, inText := config.Data[key]
		_, inBytes := config.BinaryData[key]
		_, inSecret := secret.Data[key]
		return inText || inBytes || inSecret
	})
	if !missing && len(lacking) == 0 {
		return false, nil
	}
	values := s.madeUp(name, lacking)
	maps.Copy(values, config.Data)
	secret.StringData, config.Data = values, values
	if !missing {
		return true, s.objects.Update(ctx, obj, client.FieldOwner(fieldManager))
	}
	secret.ObjectMeta, config.ObjectMeta = madeMeta(name.Namespace, name.Name), madeMeta(name.Namespace, name.Name)
	err = s.objects.Create(ctx, obj, client.FieldOwner(fieldManager))
	s.made[name] = err == nil
	return true, err
}

// madeUp goes by each key's name, so that a program that really runs finds a certificate where it expects one.
func (s *Site) madeUp(name wire.ObjectName, keys []string) map[string]string {
	pair := s.ca.Issue(pki.Subject{Name: fieldManager, Hosts: []string{"*." + name.Namespace + ".svc"}})
	values := map[string]string{}
	for _, key := range keys {
		stem, _, _ := strings.Cut(key, ".")
		isCertificate := slices.Contains([]string{".crt", ".pem"}, path.Ext(key)) || key == "cert" || key == "ca"
		switch {
		case name.Kind == configMapKind && !isCertificate:
			values[key] = ""
		case name.Kind == configMapKind || isCertificate && slices.Contains(strings.Split(stem, "-"), "ca"):
			values[key] = string(s.ca.Cert)
		case stem == "key" || path.Ext(key) == ".key":
			values[key] = string(pair.Key)
		case isCertificate:
			values[key], s.certified[name.Namespace] = string(pair.Cert), true
		default:
			values[key] = rand.Text()
		}
	}
	return values
}
