package replica

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	"github.com/relapse-harness/relapse/internal/capture"
)

// supply makes up what the objects need and the capture lacks. The platform's stand-ins supply Secrets and ConfigMaps.
func (p *planner) supply() {
	for _, d := range p.sorted() {
		if d.kind == capture.Pods {
			p.supplyController(d)
		}
	}
	drafts := p.sorted()
	// A pod knows the value of its class, and a template does not.
	for _, d := range drafts {
		if priority, has := d.podSpec()["priority"]; has {
			p.supplyPriority(d.podSpec(), priority)
		}
	}
	for _, d := range drafts {
		if d.namespace != "" {
			p.makeUp(key{capture.Namespaces, "", d.namespace}, fields{})
		}
		if !isBuiltIn(d.kind) {
			p.supplyDefinition(d)
		}
		if d.kind == statefulSets {
			p.supplyClaims(d)
		}
		if d.podSpec() != nil {
			p.supplyPod(d.namespace, d.podSpec())
		}
	}
	for _, d := range p.sorted() {
		if d.kind == claims {
			p.supplyVolume(d)
		}
	}
}

// makeUp adds an object of version v1, unless it is there.
func (p *planner) makeUp(k key, content fields) {
	if p.drafts[k] != nil {
		return
	}
	d := &draft{item{key: k, version: "v1", madeUp: true}, &unstructured.Unstructured{Object: content}}
	d.SetGroupVersionKind(k.kind.WithVersion(d.version))
	d.SetNamespace(k.namespace)
	d.SetName(k.name)
	p.drafts[k] = d
	if k.kind != accounts || k.name != "default" {
		p.StandsIn.add("made up, since the capture lacks it", k)
	}
}

// standsInLabel ties a pod to the ReplicaSet that takes its controller's place.
const standsInLabel = "relapse-replica"

// supplyController has a ReplicaSet replace a pod whose own controller is an operator, or is not in the capture.
// A drain would otherwise refuse the pod as unmanaged, or lose it for good.
func (p *planner) supplyController(pod *draft) {
	at := slices.IndexFunc(pod.owners, func(o owner) bool { return ptr.Deref(o.reference.Controller, false) })
	policy := corev1.RestartPolicy(word(pod.podSpec(), "restartPolicy"))
	if at < 0 || pod.podSpec() == nil || cmp.Or(policy, corev1.RestartPolicyAlways) != corev1.RestartPolicyAlways {
		return
	}
	controller, set := pod.owners[at], key{replicaSets, pod.namespace, pod.name}
	runs := p.drafts[controller.key] != nil && isBuiltIn(controller.kind)
	if runs || controller.kind == daemonSets || p.drafts[set] != nil {
		return
	}
	id := fmt.Sprintf("%.8x", sha256.Sum256([]byte(pod.name)))
	labels := ensure(ensure(pod.Object, "metadata"), "labels")
	labels[standsInLabel] = id
	spec := runtime.DeepCopyJSON(pod.podSpec())
	delete(spec, "nodeName")
	p.makeUp(set, fields{"spec": fields{
		"selector": fields{"matchLabels": fields{standsInLabel: id}},
		"template": fields{"metadata": fields{"labels": runtime.DeepCopyJSON(labels)}, "spec": spec},
	}})
	p.drafts[set].owners = []owner{controller}
	reference := metav1.OwnerReference{APIVersion: "apps/v1", Kind: set.kind.Kind, Name: set.name, Controller: new(true)}
	pod.owners[at] = owner{set, reference}
}

func (p *planner) supplyPriority(spec fields, value any) {
	if class := word(spec, "priorityClassName"); class != "" && !strings.HasPrefix(class, "system-") {
		p.makeUp(key{priorityClasses, "", class}, fields{"value": value})
	}
}

func (p *planner) supplyPod(namespace string, spec fields) {
	p.makeUp(key{accounts, namespace, cmp.Or(word(spec, "serviceAccountName"), word(spec, "serviceAccount"), "default")}, fields{})
	p.supplyPriority(spec, int64(0))
	if class := word(spec, "runtimeClassName"); class != "" {
		p.makeUp(key{runtimeClasses, "", class}, fields{"handler": "simulated"})
	}
	for _, volume := range each(spec, "volumes") {
		if name := word(volume, "persistentVolumeClaim", "claimName"); name != "" {
			p.makeUp(key{claims, namespace, name}, fields{"spec": fields{
				"accessModes": []any{"ReadWriteMany"}, "resources": fields{"requests": fields{"storage": "1Gi"}},
			}})
		}
	}
}

func (p *planner) supplyClaims(set *draft) {
	first, _, _ := unstructured.NestedInt64(set.Object, "spec", "ordinals", "start")
	for _, template := range each(set.Object, "spec", "volumeClaimTemplates") {
		for i := range replicas(set) {
			name := fmt.Sprintf("%s-%s-%d", word(template, "metadata", "name"), set.name, first+i)
			p.makeUp(key{claims, set.namespace, name}, fields{"spec": runtime.DeepCopyJSON(ensure(template, "spec"))})
		}
	}
}

func replicas(d *draft) int64 {
	if n, has, _ := unstructured.NestedInt64(d.Object, "spec", "replicas"); has {
		return n
	}
	return 1
}

// supplyVolume gives every claim a volume, since nothing here provisions one.
func (p *planner) supplyVolume(claim *draft) {
	spec := ensure(claim.Object, "spec")
	volume := key{volumes, "", cmp.Or(word(spec, "volumeName"), "pvc-"+claim.namespace+"."+claim.name)}
	// A claim with no class would get the default one, which its volume lacks.
	spec["volumeName"], spec["storageClassName"] = volume.name, word(spec, "storageClassName")
	p.makeUp(volume, fields{"spec": fields{
		"accessModes": spec["accessModes"], "capacity": at(spec, "resources", "requests"), "volumeMode": spec["volumeMode"],
		"storageClassName": spec["storageClassName"],
	}})
	ensure(p.drafts[volume].Object, "spec")["claimRef"] = fields{"namespace": claim.namespace, "name": claim.name}
	claim.needs = append(claim.needs, volume)
}

// supplyDefinition makes one that accepts anything.
func (p *planner) supplyDefinition(d *draft) {
	definition, scope := p.definitionOf(d.kind), "Cluster"
	if d.namespace != "" {
		scope = "Namespaced"
	}
	d.needs = append(d.needs, definition)
	p.makeUp(definition, fields{
		// The API server wants this of the groups under k8s.io.
		"metadata": fields{"annotations": fields{"api-approved.kubernetes.io": "unapproved, made up for a capture"}},
		"spec": fields{
			"group": d.kind.Group, "scope": scope, "names": fields{"kind": d.kind.Kind, "plural": p.from.Resources[d.kind].Plural},
			"versions": []any{fields{
				"name": d.version, "served": true, "storage": true,
				"schema": fields{"openAPIV3Schema": anyObject()},
			}},
		},
	})
}
