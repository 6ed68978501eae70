package replica

import (
	"encoding/json"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/relapse-harness/relapse/internal/capture"
)

// The reasons for which an object is left out.
const (
	remade       = "the platform's controllers and nodes make their own"
	platformsOwn = "the platform has its own, and wins"
	clusterDNS   = "cluster DNS is the scenario's, and wins"
	staticPod    = "static pods belong to the hosts, and the scenario's control plane wins"
	finished     = "finished or being deleted"
	onlyValues   = "nothing but a Secret's values, which are never loaded"
	aggregated   = "kept by an aggregated API server, whose stand-in holds no objects"
	shadows      = "would hide a definition of the same group"
	dependent    = "belongs to an object that was left out"
)

// records are the built-in kinds that only record what a cluster's own parts have done.
var records = sets.New("Event", "Lease", "LeaseCandidate", "Endpoints", "EndpointSlice", "ControllerRevision", "ComponentStatus",
	"CertificateSigningRequest", "PodCertificateRequest", "CSINode", "CSIStorageCapacity", "VolumeAttachment", "IPAddress", "ServiceCIDR",
	"ResourceSlice", "ResourceClaim", "StorageVersion", "StorageVersionMigration")

// choose makes a draft of each object that is to be loaded.
func (p *planner) choose() {
	gone := map[key]bool{}
	var items []*item
	defined := p.definedVersions()
	for _, kind := range p.from.Kinds() {
		if kind == capture.Nodes {
			continue
		}
		for _, o := range p.from.List(kind) {
			if isBuiltIn(kind) && records.Has(kind.Kind) {
				p.LeftOut.add(remade, o)
				continue
			}
			d, err := p.newDraft(o)
			if err != nil {
				p.Problems = append(p.Problems, capture.Problem{File: o.File, Kind: kind, Namespace: o.Namespace, Err: err})
				continue
			}
			if reason := p.whyNot(d, defined); reason != "" {
				p.LeftOut.add(reason, d)
				// The pods of an aggregated kind, such as a DeploymentConfig, are still the team's workloads.
				gone[d.key] = reason != aggregated && reason != remade
				continue
			}
			if d.namespace != "" {
				d.needs = []key{{capture.Namespaces, "", d.namespace}}
			}
			p.drafts[d.key], items = d, append(items, &d.item)
		}
	}
	for _, it := range dependants(items, gone) {
		p.LeftOut.add(dependent, it)
		delete(p.drafts, it.key)
	}
	// A namespace is not a need from here on: one that the scenario has too still takes the capture's objects.
	for _, d := range p.drafts {
		d.needs = nil
	}
}

// definedVersions has the groups and versions of the kinds that have a definition.
func (p *planner) definedVersions() sets.Set[schema.GroupVersion] {
	defined := sets.New[schema.GroupVersion]()
	for kind, r := range p.from.Resources {
		if p.from.Get(capture.Definitions, "", p.definitionOf(kind).name) != nil {
			defined.Insert(r.GroupVersion())
		}
	}
	return defined
}

func (p *planner) definitionOf(kind schema.GroupKind) key {
	return key{capture.Definitions, "", p.from.Resources[kind].Plural + "." + kind.Group}
}

func (p *planner) whyNot(d *draft, defined sets.Set[schema.GroupVersion]) string {
	switch {
	case d.GetDeletionTimestamp() != nil:
		return finished
	case isClusterDNS(d):
		return clusterDNS
	case isPlatforms(d):
		return platformsOwn
	}
	switch d.kind {
	case capture.Pods:
		return p.whyNotPod(d)
	case jobs:
		ended := word(d.Object, "status", "completionTime") != "" || slices.ContainsFunc(each(d.Object, "status", "conditions"),
			func(c fields) bool { return c["type"] == "Failed" })
		if ended && len(d.owners) > 0 && d.owners[0].kind == cronJobs {
			return finished
		}
	case capture.Secrets:
		switch corev1.SecretType(word(d.Object, "type")) {
		case corev1.SecretTypeServiceAccountToken, corev1.SecretTypeBootstrapToken, "helm.sh/release.v1":
			return onlyValues
		}
	case capture.Definitions:
		// supply makes one in the version that is served.
		if d.version != "v1" {
			return remade
		}
	case capture.APIServices:
		if at(d.Object, "spec", "service") == nil {
			return remade
		}
		if defined.Has(schema.GroupVersion{Group: word(d.Object, "spec", "group"), Version: word(d.Object, "spec", "version")}) {
			return shadows
		}
	}
	if !isBuiltIn(d.kind) && p.from.Get(capture.Definitions, "", p.definitionOf(d.kind).name) == nil && p.isAggregated(d) {
		return aggregated
	}
	return ""
}

func (p *planner) isAggregated(d *draft) bool {
	var api struct{ Spec struct{ Service *struct{} } }
	registration := p.from.Get(capture.APIServices, "", d.version+"."+d.kind.Group)
	return d.kind.Group == "metrics.k8s.io" || registration != nil && json.Unmarshal(registration.JSON, &api) == nil && api.Spec.Service != nil
}

func (p *planner) whyNotPod(d *draft) string {
	phase := corev1.PodPhase(word(d.Object, "status", "phase"))
	switch {
	case d.GetAnnotations()[corev1.MirrorPodAnnotationKey] != "":
		return staticPod
	case phase == corev1.PodSucceeded || phase == corev1.PodFailed:
		return finished
	}
	// These controllers tell their pods by a hash or a UID, and would replace the capture's one by one.
	for _, o := range d.owners {
		if (o.kind == daemonSets || o.kind == statefulSets || o.kind == jobs) && p.from.Get(o.kind, o.namespace, o.name) != nil {
			return remade
		}
	}
	return ""
}

var dnsNames = sets.New("coredns", "kube-dns", "kube-dns-upstream", "node-local-dns", "system:coredns", "system:kube-dns")

func isClusterDNS(d *draft) bool {
	inSystem := d.namespace == metav1.NamespaceSystem || d.namespace == "" && strings.HasPrefix(d.name, "system:")
	return inSystem && isBuiltIn(d.kind) && (dnsNames.Has(d.name) || dnsNames.Has(d.GetLabels()["k8s-app"]))
}

// isPlatforms is true of what every cluster makes for itself.
func isPlatforms(d *draft) bool {
	switch d.kind {
	case configMaps:
		return d.name == "kube-root-ca.crt" || d.namespace == metav1.NamespacePublic && d.name == "cluster-info" ||
			d.namespace == metav1.NamespaceSystem && (d.name == "extension-apiserver-authentication" || strings.HasPrefix(d.name, "kube-apiserver-"))
	case services:
		return d.namespace == metav1.NamespaceDefault && d.name == "kubernetes"
	case priorityClasses:
		return strings.HasPrefix(d.name, "system-")
	}
	return d.GetLabels()["kubernetes.io/bootstrapping"] == "rbac-defaults" && isUpstreamRole(d.name) ||
		d.GetAnnotations()["apf.kubernetes.io/autoupdate-spec"] == "true"
}

// isUpstreamRole tells Kubernetes' own roles from those of an add-on that has copied their label.
func isUpstreamRole(name string) bool {
	return strings.HasPrefix(name, "system:") ||
		slices.Contains([]string{"cluster-admin", "admin", "edit", "view", "extension-apiserver-authentication-reader"}, name)
}
