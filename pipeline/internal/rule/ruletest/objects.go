package ruletest

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// The states of an App's pods, as the status of their one container and whether they are ready.
const (
	Running  = "ready: true, state: {running: {startedAt: @1h}}"
	Starting = "ready: false, state: {running: {startedAt: @3s}}"
	Crashing = "ready: false, restartCount: 2, state: {waiting: {reason: CrashLoopBackOff}}, lastState: {terminated: {exitCode: 1, " +
		"reason: Error}}"
	Creating = "ready: false, state: {waiting: {reason: ContainerCreating}}"
	NoImage  = "ready: false, state: {waiting: {reason: ImagePullBackOff, message: Back-off pulling image}}"
)

// App is a workload, its pods, and a Service of the same name with its endpoints.
type App struct {
	// Kind is Deployment by default.
	Kind, Namespace, Name string
	// Pods has the state of each pod. They are called NAME-0, NAME-1 and so on, run on node "a", and are five seconds old.
	Pods []string
	// Missing is how many more pods the workload wants.
	Missing int
	// Labels, Spec and Status are more entries, in YAML's flow style, for all labels, for the pods' spec and for the workload's status.
	Labels, Spec, Status string
	// Port is the Service's and the container's. There is no Service if it is 0.
	Port int
}

// YAML is the App's objects.
func (a App) YAML() string {
	kind := cmp.Or(a.Kind, "Deployment")
	labels := "app: " + a.Name + ", " + a.Labels
	spec := fmt.Sprintf("containers: [{name: main, image: %s, ports: [{containerPort: %d}]}], %s", a.Name, a.Port, a.Spec)
	wanted := len(a.Pods) + a.Missing
	objects := []string{fmt.Sprintf(`{apiVersion: apps/v1, kind: %s, metadata: {name: %s, namespace: %s, uid: u},
 status: {desiredNumberScheduled: %d, %s},
 spec: {replicas: %[4]d, selector: {matchLabels: {app: %[2]s}}, template: {metadata: {labels: {%[6]s}}, spec: {%s}}}}`,
		kind, a.Name, a.Namespace, wanted, a.Status, labels, spec)}
	owner := fmt.Sprintf("kind: %s, name: %s", kind, a.Name)
	if kind == "Deployment" {
		owner = "kind: ReplicaSet, name: " + a.Name + "-hash"
	}
	var endpoints []string
	for i, state := range a.Pods {
		ready, phase := strings.HasPrefix(state, "ready: true"), "Running"
		if state == Creating || state == NoImage {
			phase = "Pending"
		}
		endpoints = append(endpoints, fmt.Sprintf("{addresses: [10.0.0.%d], conditions: {ready: %t}}", i+1, ready))
		objects = append(objects, fmt.Sprintf(`{apiVersion: v1, kind: Pod, spec: {nodeName: a, %s},
 metadata: {name: %s-%d, namespace: %s, creationTimestamp: @5s, labels: {pod-template-hash: hash, %s},
  ownerReferences: [{%s, controller: true}]},
 status: {phase: %s, conditions: [{type: Ready, status: %q}], containerStatuses: [{name: main, %s}]}}`,
			spec, a.Name, i, a.Namespace, labels, owner, phase, map[bool]string{true: "True", false: "False"}[ready], state))
	}
	if a.Port != 0 {
		objects = append(objects, fmt.Sprintf(`{apiVersion: v1, kind: Service, metadata: {name: %s, namespace: %s, labels: {%s}},
 spec: {clusterIP: 10.96.0.10, selector: {app: %[1]s}, ports: [{port: %[4]d, targetPort: %[4]d}]}}
---
{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, endpoints: [%s],
 metadata: {name: %[1]s, namespace: %[2]s, labels: {kubernetes.io/service-name: %[1]s}}}`,
			a.Name, a.Namespace, labels, a.Port, strings.Join(endpoints, ", ")))
	}
	return strings.Join(objects, "\n---\n")
}

// Object is one object. name is NAME or NAMESPACE/NAME, and may be followed by more of its metadata after a comma.
func Object(kind, name, body string) string {
	version := ""
	for candidate, kinds := range builtIn {
		if slices.Contains(strings.Fields(kinds), kind) {
			version = candidate
		}
	}
	if custom, own, found := strings.Cut(kind, " "); found {
		version, kind = custom, own
	}
	name, more, _ := strings.Cut(name, ",")
	if namespace, own, found := strings.Cut(name, "/"); found {
		name = own + ", namespace: " + namespace
	}
	return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: %s, %s}, %s}", version, kind, name, more, body)
}

// Node is a node that is Ready. spec is its spec, in YAML's flow style.
func Node(name, spec string) string {
	return Object("Node", name, `spec: {`+spec+`}, status: {conditions: [{type: Ready, status: "True"}]}`)
}

// Warning is an event that has been repeated.
func Warning(kind, namespace, name, reason, message string) string {
	const form = "type: Warning, count: 3, lastTimestamp: @1s, involvedObject: {kind: %s, namespace: %s, name: %s}, reason: %s, message: %q"
	return Object("Event", namespace+"/"+name+"."+reason, fmt.Sprintf(form, kind, namespace, name, reason, message))
}

// Lease is a lease of the control plane that lasts 15 seconds, and was renewed some time ago, such as @2s.
func Lease(name, renewed string) string {
	return Object("Lease", "kube-system/"+name, "spec: {holderIdentity: one, leaseDurationSeconds: 15, renewTime: "+renewed+"}")
}
