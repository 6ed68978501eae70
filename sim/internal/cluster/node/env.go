package node

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	podresource "k8s.io/kubernetes/pkg/api/v1/resource"
	"k8s.io/kubernetes/pkg/fieldpath"
	kubecontainer "k8s.io/kubernetes/pkg/kubelet/container"
	"k8s.io/kubernetes/pkg/kubelet/envvars"
	"k8s.io/kubernetes/third_party/forked/golang/expansion"
	"k8s.io/utils/ptr"

	"github.com/relapse-harness/relapse/sim/internal/cluster/network"
)

var (
	errMissingKey = errors.New("couldn't find key")
	errCutOff     = errors.New("the API server cannot be reached")
)

// source is a ConfigMap or a Secret that a pod refers to.
type source struct {
	kind, name string
	optional   *bool
}

// fetch gives nil and no error for an optional source that is missing.
func (p *pod) fetch(ctx context.Context, s source) (map[string][]byte, error) {
	if !p.node.Connected() {
		return nil, errCutOff
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	core, namespace := p.node.Client.CoreV1(), p.latest.Load().Namespace
	data := map[string][]byte{}
	failed := func(err error) (map[string][]byte, error) {
		if !apierrors.IsNotFound(err) {
			return nil, err
		}
		if ptr.Deref(s.optional, false) {
			return nil, nil
		}
		// A kubelet's cache names the kind in the singular.
		return nil, apierrors.NewNotFound(corev1.Resource(strings.ToLower(s.kind)), s.name)
	}
	if s.kind == "Secret" {
		secret, err := core.Secrets(namespace).Get(ctx, s.name, metav1.GetOptions{})
		if err != nil {
			return failed(err)
		}
		maps.Copy(data, secret.Data)
		return data, nil
	}
	config, err := core.ConfigMaps(namespace).Get(ctx, s.name, metav1.GetOptions{})
	if err != nil {
		return failed(err)
	}
	maps.Copy(data, config.BinaryData)
	for key, value := range config.Data {
		data[key] = []byte(value)
	}
	return data, nil
}

// environment gives a container's variables, sorted.
func (p *pod) environment(ctx context.Context, spec *corev1.Container) ([]string, error) {
	if p.isBeingLaid() {
		spec = &corev1.Container{}
	}
	values := p.serviceVariables()
	values["HOSTNAME"], values["HOME"] = p.hostname(), "/root"
	values["PATH"] = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
	for _, from := range spec.EnvFrom {
		var s source
		if from.SecretRef != nil {
			s = source{"Secret", from.SecretRef.Name, from.SecretRef.Optional}
		} else {
			s = source{"ConfigMap", from.ConfigMapRef.Name, from.ConfigMapRef.Optional}
		}
		data, err := p.fetch(ctx, s)
		if err != nil {
			return nil, err
		}
		for key, value := range data {
			values[from.Prefix+key] = string(value)
		}
	}
	for _, variable := range spec.Env {
		if variable.ValueFrom == nil {
			values[variable.Name] = expansion.Expand(variable.Value, expansion.MappingFuncFor(values))
			continue
		}
		value, isSet, err := p.valueFrom(ctx, variable.ValueFrom, spec)
		if err != nil {
			return nil, err
		}
		if isSet {
			values[variable.Name] = value
		}
	}
	var env []string
	for _, name := range slices.Sorted(maps.Keys(values)) {
		env = append(env, name+"="+values[name])
	}
	return env, nil
}

func (p *pod) serviceVariables() map[string]string {
	values := map[string]string{"KUBERNETES_SERVICE_HOST": network.APIServerIP, "KUBERNETES_SERVICE_PORT": "443"}
	pod := p.latest.Load()
	if ptr.Deref(pod.Spec.EnableServiceLinks, true) && !p.isCaptured() {
		services, _ := p.node.services.Services(pod.Namespace).List(labels.Everything()) // Listing a cache cannot fail.
		for _, variable := range envvars.FromServices(services) {
			values[variable.Name] = variable.Value
		}
	}
	return values
}

func (p *pod) valueFrom(ctx context.Context, from *corev1.EnvVarSource, spec *corev1.Container) (value string, isSet bool, err error) {
	var s source
	var key string
	switch {
	case from.FieldRef != nil:
		value, err = p.field(from.FieldRef.FieldPath)
		return value, true, err
	case from.ResourceFieldRef != nil:
		value, err = p.resourceField(from.ResourceFieldRef, spec)
		return value, true, err
	case from.SecretKeyRef != nil:
		s, key = source{"Secret", from.SecretKeyRef.Name, from.SecretKeyRef.Optional}, from.SecretKeyRef.Key
	case from.ConfigMapKeyRef != nil:
		s, key = source{"ConfigMap", from.ConfigMapKeyRef.Name, from.ConfigMapKeyRef.Optional}, from.ConfigMapKeyRef.Key
	default:
		return "", false, nil
	}
	data, err := p.fetch(ctx, s)
	if err != nil {
		return "", false, err
	}
	content, isSet := data[key]
	if !isSet && !ptr.Deref(s.optional, false) {
		return "", false, fmt.Errorf("%w %s in %s %s/%s", errMissingKey, key, s.kind, p.latest.Load().Namespace, s.name)
	}
	return string(content), isSet, nil
}

func (p *pod) field(path string) (string, error) {
	pod := p.latest.Load()
	switch path {
	case "spec.nodeName":
		return p.node.name, nil
	case "spec.serviceAccountName":
		return pod.Spec.ServiceAccountName, nil
	case "status.hostIP", "status.hostIPs":
		return IP(p.node.index).String(), nil
	case "status.podIP", "status.podIPs":
		return p.where().IP.String(), nil
	}
	return fieldpath.ExtractFieldPathAsString(pod, path)
}

// resourceField gives the node's capacity for a limit that is not set.
func (p *pod) resourceField(selector *corev1.ResourceFieldSelector, own *corev1.Container) (string, error) {
	if selector.ContainerName != "" {
		own = kubecontainer.GetContainerSpec(p.latest.Load(), selector.ContainerName)
	}
	if own == nil {
		return "", fmt.Errorf("container %s not found", selector.ContainerName)
	}
	own = own.DeepCopy()
	podresource.MergeContainerResourceLimits(own, p.node.capacity())
	return podresource.ExtractContainerResourceValue(selector, own)
}

// expandAll replaces each $(NAME) with the variable's value.
func expandAll(words, env []string) []string {
	values := map[string]string{}
	for _, pair := range env {
		name, value, _ := strings.Cut(pair, "=")
		values[name] = value
	}
	var expanded []string
	for _, word := range words {
		expanded = append(expanded, expansion.Expand(word, expansion.MappingFuncFor(values)))
	}
	return expanded
}
