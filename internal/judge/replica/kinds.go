package replica

import (
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/relapse-harness/relapse/internal/capture"
)

const admission = "admissionregistration.k8s.io"

var (
	accounts        = schema.GroupKind{Kind: "ServiceAccount"}
	claims          = schema.GroupKind{Kind: "PersistentVolumeClaim"}
	configMaps      = schema.GroupKind{Kind: "ConfigMap"}
	controllers     = schema.GroupKind{Kind: "ReplicationController"}
	services        = schema.GroupKind{Kind: "Service"}
	volumes         = schema.GroupKind{Kind: "PersistentVolume"}
	daemonSets      = schema.GroupKind{Group: "apps", Kind: "DaemonSet"}
	deployments     = schema.GroupKind{Group: "apps", Kind: "Deployment"}
	replicaSets     = schema.GroupKind{Group: "apps", Kind: "ReplicaSet"}
	statefulSets    = schema.GroupKind{Group: "apps", Kind: "StatefulSet"}
	cronJobs        = schema.GroupKind{Group: "batch", Kind: "CronJob"}
	jobs            = schema.GroupKind{Group: "batch", Kind: "Job"}
	networkPolicies = schema.GroupKind{Group: "networking.k8s.io", Kind: "NetworkPolicy"}
	priorityClasses = schema.GroupKind{Group: "scheduling.k8s.io", Kind: "PriorityClass"}
	runtimeClasses  = schema.GroupKind{Group: "node.k8s.io", Kind: "RuntimeClass"}
	storageClasses  = schema.GroupKind{Group: "storage.k8s.io", Kind: "StorageClass"}
	mutating        = schema.GroupKind{Group: admission, Kind: "MutatingWebhookConfiguration"}
	validating      = schema.GroupKind{Group: admission, Kind: "ValidatingWebhookConfiguration"}
)

// stage orders the creation. Each controller comes after the objects that it is to adopt, so that it makes no others.
// Whatever can refuse an object comes after all that the cluster had already let in.
type stage int

const (
	foundations stage = iota
	settings
	pods
	podSets
	workloads
	customResources
	// A Service that came before its pods were ready would have its endpoints written again for each of them.
	exposure
	limits
	aggregation
	webhooks
	policies
)

var stages = map[schema.GroupKind]stage{
	capture.Namespaces: foundations, capture.Definitions: foundations, priorityClasses: foundations, runtimeClasses: foundations,
	storageClasses: foundations, capture.Pods: pods, replicaSets: podSets, controllers: podSets,
	deployments: workloads, statefulSets: workloads, daemonSets: workloads, jobs: workloads, cronJobs: workloads, services: exposure,
	{Kind: "ResourceQuota"}: limits, {Kind: "LimitRange"}: limits, networkPolicies: limits,
	{Group: "autoscaling", Kind: "HorizontalPodAutoscaler"}: limits,
	// A budget would warn of each pod that its controller has not adopted yet.
	{Group: "policy", Kind: "PodDisruptionBudget"}: limits,
	capture.APIServices:                            aggregation, mutating: webhooks, validating: webhooks,
	{Group: admission, Kind: "ValidatingAdmissionPolicyBinding"}: policies,
	{Group: admission, Kind: "MutatingAdmissionPolicyBinding"}:   policies,
}

func stageOf(kind schema.GroupKind) stage {
	if s, listed := stages[kind]; listed {
		return s
	}
	if isBuiltIn(kind) {
		return settings
	}
	return customResources
}

func isBuiltIn(kind schema.GroupKind) bool {
	return kind == capture.Definitions || kind == capture.APIServices || scheme.Scheme.IsGroupRegistered(kind.Group)
}

// podSpecAt is where each kind has its pod.
var podSpecAt = map[schema.GroupKind][]string{
	capture.Pods: {"spec"}, cronJobs: {"spec", "jobTemplate", "spec", "template", "spec"},
	replicaSets: inTemplate, controllers: inTemplate, deployments: inTemplate, statefulSets: inTemplate, daemonSets: inTemplate,
	jobs: inTemplate,
}

var inTemplate = []string{"spec", "template", "spec"}
