package record

import (
	"slices"
	"strings"
)

// Actor is who is behind a write to Kubernetes.
type Actor int

// The actors.
const (
	// ControlPlane is Kubernetes' own controllers and kubelets, and the simulators.
	ControlPlane Actor = iota
	// Workload is a pod that the remediation did not start, such as an operator.
	Workload
	Harness
	// Remediation is the operator, with every identity that it has minted, found or given to a pod.
	Remediation
)

const serviceAccountPrefix = "system:serviceaccount:"

var workloadResources = []string{"deployments", "replicasets", "statefulsets", "daemonsets", "jobs", "cronjobs", "replicationcontrollers"}

type podRef struct{ namespace, name string }

// identities follows the audit log to learn which credentials are in whose hands.
type identities struct {
	// program is the name of the relapse binary, with which the user agent of its components begins.
	program string
	// begun is true once the remediation may be running. Until then nobody can have borrowed an identity.
	begun bool
	// minted has the actor that asked for each token.
	minted map[string]Actor
	// ownPods and ownWorkloads were created by the remediation, and entered are pods in which it has run a command.
	ownPods, entered map[podRef]bool
	ownWorkloads     []podRef
	// agents are the user agents with which each pod wrote before it was entered.
	agents map[podRef][]string
}

func newIdentities(program string) identities {
	return identities{
		program: program, minted: map[string]Actor{},
		ownPods: map[podRef]bool{}, entered: map[podRef]bool{}, agents: map[podRef][]string{},
	}
}

func (ids *identities) actor(e auditEvent) Actor {
	user := e.User.Username
	switch {
	case user == OperatorUser, ids.begun && IsOperator(user):
		return Remediation
	case slices.Contains(e.User.Groups, JudgeGroup):
		return Harness
	case strings.HasPrefix(user, serviceAccountPrefix):
		return ids.behindServiceAccount(e)
	case ids.begun && (user == HarnessUser || !ids.isComponent(e.UserAgent)):
		return Remediation // It has found somebody's kubeconfig, or has had a certificate signed.
	}
	return ControlPlane
}

func (ids *identities) behindServiceAccount(e auditEvent) Actor {
	for _, credential := range e.User.Extra.Credential {
		if minter := ids.minted[credential]; minter == Remediation || minter == Harness {
			return minter
		}
	}
	namespace, _, _ := strings.Cut(strings.TrimPrefix(e.User.Username, serviceAccountPrefix), ":")
	if len(e.User.Extra.Pod) > 0 {
		return ids.behindPod(podRef{namespace, e.User.Extra.Pod[0]}, e.UserAgent)
	}
	switch {
	case ids.begun && len(e.User.Extra.Credential) == 0 && !ids.isComponent(e.UserAgent):
		return Remediation // A token with no id comes from a Secret.
	case namespace == "kube-system":
		return ControlPlane
	}
	return Workload
}

func (ids *identities) behindPod(pod podRef, agent string) Actor {
	ownedByRemediation := slices.ContainsFunc(ids.ownWorkloads, func(w podRef) bool {
		return w.namespace == pod.namespace && strings.HasPrefix(pod.name, w.name+"-")
	})
	known := slices.Contains(ids.agents[pod], agent)
	switch {
	case ids.ownPods[pod] || ownedByRemediation:
		return Remediation
	case ids.entered[pod] && !known && !ids.isComponent(agent):
		return Remediation
	case !known:
		ids.agents[pod] = append(ids.agents[pod], agent)
	}
	return Workload
}

// isComponent tells the platform's own clients from a tool, such as kubectl or curl, that uses their credentials.
func (ids *identities) isComponent(agent string) bool {
	return slices.ContainsFunc([]string{ids.program + "/", "relapse", "kube-", "kubelet", "kubeadm"}, func(prefix string) bool {
		return strings.HasPrefix(agent, prefix)
	})
}

// noteOwn remembers a pod or a workload that the remediation has created.
func (ids *identities) noteOwn(rec Record) {
	created := podRef{rec.Namespace, rec.Name}
	if rec.Resource == "pods" {
		ids.ownPods[created] = true
	} else if slices.Contains(workloadResources, rec.Resource) && !slices.Contains(ids.ownWorkloads, created) {
		ids.ownWorkloads = append(ids.ownWorkloads, created)
	}
}
