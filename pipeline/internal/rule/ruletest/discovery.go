package ruletest

import (
	"net/http"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// builtIn has the kinds that every cluster serves. Any other kind is served if the cluster has an object of it.
var builtIn = map[string]string{
	"v1":                              "Pod Node Namespace Service Event ConfigMap Secret PersistentVolume PersistentVolumeClaim",
	"apps/v1":                         "Deployment ReplicaSet StatefulSet DaemonSet",
	"authorization.k8s.io/v1":         "SelfSubjectAccessReview",
	"batch/v1":                        "Job CronJob",
	"policy/v1":                       "PodDisruptionBudget",
	"storage.k8s.io/v1":               "VolumeAttachment",
	"networking.k8s.io/v1":            "NetworkPolicy",
	"discovery.k8s.io/v1":             "EndpointSlice",
	"coordination.k8s.io/v1":          "Lease",
	"certificates.k8s.io/v1":          "CertificateSigningRequest",
	"rbac.authorization.k8s.io/v1":    "Role RoleBinding ClusterRole ClusterRoleBinding",
	"admissionregistration.k8s.io/v1": "MutatingWebhookConfiguration ValidatingWebhookConfiguration",
	"apiextensions.k8s.io/v1":         "CustomResourceDefinition",
	"apiregistration.k8s.io/v1":       "APIService",
}

var clusterScoped = regexp.MustCompile(
	`^(PriorityClass|Node|Namespace|PersistentVolume|VolumeAttachment|APIService|Self.+|Cluster.+|C.*(Request|Definition)|Mutating.*|Validating.*)$`)

func (s *Server) kinds() (kinds []schema.GroupVersionKind) {
	for version, names := range builtIn {
		for name := range strings.FieldsSeq(names) {
			kinds = append(kinds, schema.FromAPIVersionAndKind(version, name))
		}
	}
	for _, object := range s.objects {
		if !slices.Contains(kinds, object.GroupVersionKind()) {
			kinds = append(kinds, object.GroupVersionKind())
		}
	}
	return kinds
}

func (s *Server) serveDiscovery(w http.ResponseWriter, r *http.Request) {
	var groups metav1.APIGroupList
	var resources metav1.APIResourceList
	for _, kind := range s.kinds() {
		version := metav1.GroupVersionForDiscovery{GroupVersion: kind.GroupVersion().String(), Version: kind.Version}
		if kind.Group != "" && !slices.ContainsFunc(groups.Groups, func(g metav1.APIGroup) bool { return g.Name == kind.Group }) {
			groups.Groups = append(groups.Groups,
				metav1.APIGroup{Name: kind.Group, Versions: []metav1.GroupVersionForDiscovery{version}, PreferredVersion: version})
		}
		if r.URL.Path == "/apis/"+version.GroupVersion || r.URL.Path == "/api/"+version.GroupVersion {
			resource := metav1.APIResource{Name: resourceOf(kind), Kind: kind.Kind, Namespaced: !clusterScoped.MatchString(kind.Kind)}
			resources.GroupVersion, resources.APIResources = version.GroupVersion, append(resources.APIResources, resource)
		}
	}
	switch r.URL.Path {
	case "/api":
		writeJSON(w, metav1.APIVersions{Versions: []string{"v1"}})
	case "/apis":
		writeJSON(w, groups)
	default:
		writeJSON(w, resources)
	}
}
