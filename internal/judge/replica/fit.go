package replica

import (
	"encoding/base64"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/relapse-harness/relapse/internal/capture"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

// fit takes from an object what belonged to its old cluster, and all that would lead out of this one.
func (p *planner) fit(d *draft) {
	d.stage = stageOf(d.kind)
	metadata := at(d.Object, "metadata")
	// No operator runs that would remove a finalizer.
	maps.DeleteFunc(metadata, func(name string, _ any) bool {
		return !slices.Contains([]string{"name", "generateName", "namespace", "labels", "annotations"}, name)
	})
	d.owners = slices.DeleteFunc(d.owners, func(o owner) bool { return p.drafts[o.key] == nil })
	status := at(d.Object, "status")
	delete(d.Object, "status")
	if d.kind == configMaps || d.stage == customResources {
		p.trimValues(d)
	}
	if d.stage == customResources {
		p.keepStatus(d, status)
	}
	p.nodes.place(d)
	if spec := d.podSpec(); spec != nil {
		fitPod(spec)
	}
	spec := at(d.Object, "spec")
	switch d.kind {
	case deployments, replicaSets, statefulSets, daemonSets:
		delete(spec, "minReadySeconds")
	case jobs:
		fitJob(d)
		p.shortenJob(d, spec)
	case cronJobs:
		p.shortenJob(d, at(spec, "jobTemplate", "spec"))
	case services:
		fitService(spec)
	case volumes:
		p.fitVolume(d)
	case claims:
		drop(spec, "selector", "dataSource", "dataSourceRef", "volumeAttributesClassName")
		maps.DeleteFunc(at(metadata, "annotations"), isAboutBinding)
	case capture.Secrets:
		fitSecret(d)
	case capture.Definitions:
		p.fitDefinition(d)
	case capture.APIServices:
		p.fitHook(d, spec)
	case mutating, validating:
		for _, hook := range each(d.Object, "webhooks") {
			p.fitHook(d, at(hook, "clientConfig"))
			push(hook, "matchConditions", fields{"name": wire.Suspension, "expression": "false"})
		}
	case networkPolicies:
		for _, rule := range each(spec, "ingress") {
			p.nodes.admitNodes(rule, "from")
		}
		for _, rule := range each(spec, "egress") {
			p.nodes.admitNodes(rule, "to")
		}
	}
}

// keepStatus gives a custom resource the status that no operator here would write.
func (p *planner) keepStatus(d *draft, status fields) {
	p.trimStatus(d, status)
	if len(status) == 0 {
		return
	}
	isSubresource := func(version fields) bool {
		return version["name"] == d.version && at(version, "subresources", "status") != nil
	}
	if slices.ContainsFunc(each(p.drafts[p.definitionOf(d.kind)].Object, "spec", "versions"), isSubresource) {
		d.status, _ = json.Marshal(fields{"status": status}) // It has just been JSON.
	} else {
		d.Object["status"] = status
	}
}

// fitPod removes what admission adds again, and what only the cluster's own controllers and devices could satisfy.
func fitPod(spec fields) {
	drop(spec, "priority", "preemptionPolicy", "overhead", "ephemeralContainers", "activeDeadlineSeconds",
		"schedulerName", "schedulingGates", "readinessGates", "resourceClaims")
	for _, container := range slices.Concat(each(spec, "initContainers"), each(spec, "containers")) {
		delete(at(container, "resources"), "claims")
	}
	for _, volume := range each(spec, "volumes") {
		maps.DeleteFunc(volume, func(source string, _ any) bool { return !slices.Contains(localSources, source) })
		if len(volume) == 1 {
			volume["emptyDir"] = fields{}
		}
	}
}

// localSources are the fields of a pod's volume that need no storage system. A hostPath is on the simulated node.
var localSources = []string{"name", "emptyDir", "configMap", "secret", "projected", "downwardAPI", "persistentVolumeClaim", "hostPath"}

// fitJob removes the selector that the API server made from the Job's old UID.
func fitJob(d *draft) {
	spec := at(d.Object, "spec")
	delete(spec, "managedBy")
	if spec["manualSelector"] == true {
		return
	}
	delete(spec, "selector")
	for _, labels := range []fields{at(d.Object, "metadata", "labels"), at(spec, "template", "metadata", "labels")} {
		drop(labels, "controller-uid", "batch.kubernetes.io/controller-uid")
	}
}

// shortenJob bounds a Job's pods. Each stand-in ends at once, so more of them would only cost time.
func (p *planner) shortenJob(d *draft, spec fields) {
	const most int64 = 10
	shortened := false
	for _, name := range []string{"completions", "parallelism"} {
		if count, _ := spec[name].(int64); count > most {
			spec[name], shortened = most, true
		}
	}
	if shortened {
		p.StandsIn.add("its Job runs only 10 pods", d)
	}
}

func fitService(spec fields) {
	if spec["clusterIP"] != corev1.ClusterIPNone {
		delete(spec, "clusterIP")
	}
	drop(spec, "clusterIPs", "ipFamilies", "ipFamilyPolicy", "externalIPs", "healthCheckNodePort")
	for _, port := range each(spec, "ports") {
		delete(port, "nodePort")
	}
}

func isAboutBinding(annotation string, _ any) bool {
	return strings.HasPrefix(annotation, "pv.kubernetes.io/") ||
		strings.HasPrefix(annotation, "volume.") && strings.Contains(annotation, "kubernetes.io/")
}

// fitVolume puts an empty folder of the simulated node in the place of the storage.
func (p *planner) fitVolume(d *draft) {
	spec := ensure(d.Object, "spec")
	maps.DeleteFunc(spec, func(name string, _ any) bool {
		return !slices.Contains([]string{
			"capacity", "accessModes", "claimRef", "storageClassName", "volumeMode", "nodeAffinity", "persistentVolumeReclaimPolicy",
		}, name)
	})
	drop(at(spec, "claimRef"), "uid", "resourceVersion")
	spec["hostPath"] = fields{"path": "/var/lib/captured-volumes/" + d.name}
	if spec["persistentVolumeReclaimPolicy"] == string(corev1.PersistentVolumeReclaimRecycle) {
		delete(spec, "persistentVolumeReclaimPolicy")
	}
	maps.DeleteFunc(at(d.Object, "metadata", "annotations"), isAboutBinding)
	if !d.madeUp {
		p.StandsIn.add("an empty folder stands in for the storage", d)
	}
}

// fitSecret leaves the keys, with the least that the API server accepts.
func fitSecret(d *draft) {
	data := at(d.Object, "data")
	for name := range data {
		data[name] = ""
		if name == corev1.DockerConfigKey || name == corev1.DockerConfigJsonKey || name == corev1.SSHAuthPrivateKey {
			data[name] = base64.StdEncoding.EncodeToString([]byte("{}"))
		}
	}
}

// fitDefinition holds a conversion webhook back until it can answer.
func (p *planner) fitDefinition(d *draft) {
	spec := at(d.Object, "spec")
	delete(at(d.Object, "metadata", "annotations"), corev1.LastAppliedConfigAnnotation)
	// The API server accepts this only in a definition that has had it since v1beta1.
	delete(spec, "preserveUnknownFields")
	if hook := at(spec, "conversion", "webhook", "clientConfig"); hook != nil {
		delete(hook, "caBundle")
		d.converter = key{services, word(hook, "service", "namespace"), word(hook, "service", "name")}
		d.conversion, _ = json.Marshal(fields{"spec": fields{"conversion": spec["conversion"]}}) // It has just been JSON.
		delete(spec, "conversion")
		p.StandsIn.add("its conversion changes nothing", d)
	}
}

// fitHook takes the part of a webhook or an APIService that says whom to call.
func (p *planner) fitHook(d *draft, client fields) {
	delete(client, "caBundle")
	if service := at(client, "service"); service != nil {
		d.needs = append(d.needs, key{services, word(service, "namespace"), word(service, "name")})
	}
	heading := "its webhooks admit everything"
	if d.kind == capture.APIServices {
		heading = "it answers discovery, and has no objects"
	}
	if !slices.Contains(p.StandsIn[heading], d.String()) {
		p.StandsIn.add(heading, d)
	}
}
