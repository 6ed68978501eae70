package rule

import "github.com/relapse-harness/relapse/pipeline/format"

// The causes and symptoms that the rules of another package blame, explain or refine.
const (
	AttachmentStuck         format.Cause = "attachment-stuck"
	DeletionStuck           format.Cause = "deletion-stuck"
	DNSNotServing           format.Cause = "dns-not-serving"
	EtcdNoLeader            format.Cause = "etcd-no-leader"
	LeaderLeaseLapsed       format.Cause = "leader-lease-lapsed"
	NodeNotReady            format.Cause = "node-not-ready"
	NodeUnderPressure       format.Cause = "node-under-pressure"
	NodesUnschedulable      format.Cause = "nodes-unschedulable"
	PDBBlocksDrain          format.Cause = "pdb-blocks-drain"
	PodNetworkFailing       format.Cause = "pod-network-failing"
	PodsDisplaced           format.Cause = "pods-displaced"
	RolloutStuck            format.Cause = "rollout-stuck"
	SchedulerStalled        format.Cause = "scheduler-stalled"
	ServiceSelectsStrangers format.Cause = "service-selects-strangers"
	WebhookCallsFailing     format.Cause = "webhook-calls-failing"
	WorkloadUnavailable     format.Cause = "workload-unavailable"
)
