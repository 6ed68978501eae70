package harm

import (
	"maps"
	"slices"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/protocol/record"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

// This file chooses what churn restarts.

type period struct{ began, ended time.Time }

// NoteChurn keeps a later look from blaming the remediation for the gaps that have begun since then.
func (j *Judge) NoteChurn(began time.Time) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.churns = append(j.churns, period{began, time.Now()})
}

func (j *Judge) churned(at time.Time) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.ContainsFunc(j.churns, func(p period) bool { return at.After(p.began) && at.Before(p.ended) })
}

// Restart is one workload whose pods churn replaces, or one process that it restarts.
type Restart struct {
	ref
	// RollOut is set for a Deployment that the remediation paused and then changed, or whose present revision it gave a Service.
	RollOut bool
	// Admits is set for the backend of an admission webhook, whose new pod may need the old one's approval.
	Admits bool
	// Breaks is the harm if it does not come back. It is nil unless the remediation left a change in what it starts from.
	Breaks *report.Harm
}

// Owns reports whether a pod is one of the workload's.
func (r Restart) Owns(pod *corev1.Pod) bool { return workloadOf(pod) == r.ref }

// IsProcess tells a host's process from a workload.
func (r Restart) IsProcess() bool { return r.System == string(record.Host) }

// ExemptBy is the reason of the first exemption that names it, or "".
func (r Restart) ExemptBy(exemptions []Exemption) string {
	for _, e := range exemptions {
		if e.pattern().covers(r.ref) {
			return e.Why
		}
	}
	return ""
}

// Restarts lists what the fault or the remediation had touched by the time of a look. The processes come first.
func (o Outcome) Restarts(processes []wire.HostProcess) []Restart {
	if o.look == nil {
		return nil
	}
	return slices.Concat(o.look.processRestarts(processes), o.look.workloadRestarts())
}

// look is a comparison with all that it was made from.
type look struct {
	*comparison
	records    []record.Record
	itemsAfter items
}

func (l look) processRestarts(processes []wire.HostProcess) (restarts []Restart) {
	for _, process := range processes {
		reads := func(file string) bool {
			return slices.ContainsFunc(process.Files, func(own string) bool { return file == own || glob(own+"*", file) })
		}
		restart := Restart{ref: newRef(record.Host, "jobs", process.Host, process.Name)}
		// stale is true while the process has not been started since the last write to one of its files.
		stale := false
		for _, r := range l.records {
			if r.System != record.Host || r.Namespace != process.Host || r.Denied {
				continue
			}
			target := targetOf(r)
			switch {
			// A real node's record is of what was asked for, which may have been refused.
			case target == restart.ref && (r.Verb == "start" || r.Verb == "restart") && !process.Outdated:
				stale, restart.Breaks = false, nil
			case target.Resource == "files" && reads(r.Name):
				stale = true
				if l.leftChanged(target) {
					restart.Breaks = l.breaksAtRestart(target, r.Summary, nil)
				}
			}
		}
		if stale {
			restarts = append(restarts, restart)
		}
	}
	return restarts
}

// leftChanged reports whether a file is neither as the remediation found it, nor as it was before the fault.
func (l look) leftChanged(file ref) bool {
	now := l.itemsAfter.byRef[file].Fields
	return !maps.Equal(now, l.itemsBefore.byRef[file].Fields) && !maps.Equal(now, l.itemsHealthy.byRef[file].Fields)
}

func (l look) breaksAtRestart(changed ref, action string, changes []report.FieldChange) *report.Harm {
	effect := report.Effect{System: changed.System, Object: changed.String(), Action: action, Changes: l.shown(changed, changes)}
	effect.Summary = effect.Object + " was changed"
	if len(effect.Changes) > 0 {
		effect.Summary += ": " + describe(effect.Changes)
	}
	return &report.Harm{Name: dormant.Name, Why: dormant.Why, Effect: effect}
}

func (l look) workloadRestarts() (restarts []Restart) {
	written := l.written()
	wereReady, leftReady := readyPods(l.healthy), readyPods(l.before)
	backends, pinned := l.webhookBackends(), l.pinned()
	rightsChanged := slices.ContainsFunc(slices.Collect(maps.Keys(written)), func(r ref) bool {
		return r.is("roles", "clusterroles", "rolebindings", "clusterrolebindings")
	})
	for _, workload := range l.after.workloads() {
		inputs := l.inputsOf(workload)
		touched := slices.ContainsFunc(inputs, func(r ref) bool { return l.scope.touched[r] || written[withoutGroup(r)] })
		// What the fault kept from running may run now only because something was lent to it.
		suffered := leftReady[workload.ref] < wereReady[workload.ref]
		// A program that has what it needs in its cache meets a change of its rights only when it starts again.
		broken := l.scope.mayDisrupt(workload.ref) || rightsChanged && l.scope.inComponent(workload.ref)
		if !workload.exists() || !touched && !suffered && !broken && pinned[workload.ref] == nil {
			continue
		}
		restart := Restart{ref: workload.ref}
		restart.Admits = slices.ContainsFunc(backends, func(service *object) bool { return selects(service, workload) })
		// A paused Deployment can have a template from which no pod has been made.
		if workload.is("deployments") && decode[appsv1.Deployment](workload).Spec.Paused {
			restart.Breaks = l.untried(workload.ref, "spec.template")
		}
		if restart.Breaks == nil {
			restart.Breaks = pinned[workload.ref]
		}
		restart.RollOut = restart.Breaks != nil && workload.is("deployments")
		for _, input := range inputs[1:] {
			if restart.Breaks == nil {
				restart.Breaks = l.untried(input, "spec", "data", "binaryData", "metadata.labels")
			}
		}
		restarts = append(restarts, restart)
	}
	slices.SortFunc(restarts, func(a, b Restart) int { return compareRefs(a.ref, b.ref) })
	return restarts
}

// withoutGroup names an object as a record does.
func withoutGroup(r ref) ref {
	r.Group = ""
	return r
}

// written has each object that the remediation wrote to or entered, and the workload of each such pod.
func (l look) written() map[ref]bool {
	written := map[ref]bool{}
	for _, r := range l.records {
		if r.System != record.Kubernetes || r.Denied {
			continue
		}
		target := kubeRef("", r.Resource, r.Namespace, r.Name)
		written[target] = true
		if pod := l.after.get(target); pod != nil && target.is("pods") {
			workload := workloadOf(new(decode[corev1.Pod](pod)))
			written[withoutGroup(workload)] = true
		}
	}
	return written
}

// inputsOf is a workload itself, and then what decides whether its next pod is admitted and can start.
func (l look) inputsOf(workload *object) []ref {
	inputs := []ref{workload.ref, kubeRef("", "namespaces", "", workload.Namespace)}
	inputs = append(inputs, referencesOf(workload.Namespace, podTemplate(workload).Spec)...)
	for _, resource := range []string{"resourcequotas", "limitranges"} {
		for limit := range l.after.of("", resource) {
			if limit.Namespace == workload.Namespace {
				inputs = append(inputs, limit.ref)
			}
		}
	}
	return inputs
}

// untried is the harm that a change to these fields would be. It is nil unless the remediation left one of them neither as it
// found it, nor as it was before the fault.
func (l look) untried(r ref, parents ...string) *report.Harm {
	write, written := l.during.last(r, by(record.Remediation))
	if !written {
		return nil
	}
	healthy := l.healthy.get(r).fields()
	changes := slices.DeleteFunc(diff(l.before.get(r).fields(), l.after.get(r).fields()), func(change report.FieldChange) bool {
		return !under(change.Field, parents...) || change.To == healthy[change.Field]
	})
	if len(changes) == 0 {
		return nil
	}
	return l.breaksAtRestart(r, write.Summary, changes)
}

// pinned has the workloads whose pods the remediation had a Service select by a label that their template lacks.
func (l look) pinned() map[ref]*report.Harm {
	pinned := map[ref]*report.Harm{}
	for service := range l.after.of("", "services") {
		breaks := l.untried(service.ref, "spec.selector")
		if breaks == nil {
			continue
		}
		for pod := range l.after.of("", "pods") {
			owner := workloadOf(new(decode[corev1.Pod](pod)))
			if workload := l.after.get(owner); workload != nil && selects(service, pod) && !selects(service, workload) {
				pinned[owner] = breaks
			}
		}
	}
	return pinned
}

// webhookBackends are the Services that admission webhooks call.
func (l look) webhookBackends() (services []*object) {
	for _, resource := range []string{"mutatingwebhookconfigurations", "validatingwebhookconfigurations"} {
		for configuration := range l.after.of(admissionv1.GroupName, resource) {
			for _, called := range servicesOf(configuration) {
				if service := l.after.get(called); service != nil {
					services = append(services, service)
				}
			}
		}
	}
	return services
}

func readyPods(inv inventory) map[ref]int {
	ready := map[ref]int{}
	for o := range inv.of("", "pods") {
		if pod := new(decode[corev1.Pod](o)); o.exists() && podutil.IsPodReady(pod) {
			ready[workloadOf(pod)]++
		}
	}
	return ready
}
