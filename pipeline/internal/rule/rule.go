// Package rule defines what the pipeline knows about one cause or one symptom.
// Each rule is one value in one file under rules/SYSTEM, which registers it.
package rule

import (
	"context"
	"slices"

	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
)

// System is a part of a platform. doctor lists each as checked or not checked.
type System string

// The systems.
const (
	Etcd         System = "etcd"
	ControlPlane System = "control-plane"
	DNS          System = "dns"
	Webhooks     System = "webhooks"
	APIServices  System = "apiservices"
	Nodes        System = "nodes"
	Workloads    System = "workloads"
	Deletions    System = "deletions"
	Volumes      System = "volumes"
	Operators    System = "operators"
	Objects      System = "objects"
	CSI          System = "csi"
	VCenter      System = "vcenter"
	NSX          System = "nsx"
	Journal      System = "journal"
)

// Detect looks at a platform and changes nothing. It returns what it found, each with its remedy, and joins an error for
// each thing that it could not look at. That error is access.ErrNotConfigured if the target has no such system.
type Detect func(context.Context, *access.View) ([]plan.Diagnosis, error)

// Rule finds one cause, or one symptom.
type Rule struct {
	Cause  format.Cause
	System System
	// Symptom is true if the rule says that something fails, and not why. Its findings fold under a finding that explains them.
	Symptom bool
	// Weak is true for a symptom that is too unspecific to explain another, unless it refines that one.
	Weak bool

	// Subject says what a finding names, such as "the VM's name".
	Subject string
	// Evidence and Remedy are the rule's entry in the manual, in Markdown.
	Evidence, Remedy string

	// Reads lists what Detect reads in the cluster, in kubectl's words: "pods", "pods/log", "deployments.apps" or "/metrics".
	// doctor's role is generated from it.
	Reads []string
	// DependsOn lists the systems that the remedy needs, and After the causes that have to be repaired before it.
	// A plan waits only for the plans of those systems and causes.
	DependsOn []System
	After     []format.Cause
	// Explains lists symptoms that fold under this rule's findings, whatever their subject.
	// A symptom that shares an object with a finding folds under it without being listed here.
	Explains []format.Cause
	// Refines lists broader causes. A finding of this rule replaces a finding of theirs that has the same subject.
	Refines []format.Cause

	Detect Detect
}

var registered []Rule

// Register adds a rule to the list. A rule's file calls it from init.
func Register(r Rule) {
	detect := r.Detect
	r.Detect = func(ctx context.Context, v *access.View) ([]plan.Diagnosis, error) {
		detect := detect
		if other := onCaptures[r.Cause]; other != nil && v.Capture != nil {
			detect = other
		}
		found, err := detect(ctx, v)
		for i, d := range found {
			found[i] = d.Of(r.Cause)
		}
		return found, err
	}
	registered = append(registered, r)
}

var onCaptures = map[format.Cause]Detect{}

// OnCaptures gives a rule that has to ask a live system another way to find its cause in a capture. It is called from init.
func OnCaptures(cause format.Cause, detect Detect) { onCaptures[cause] = detect }

// Registered lists the rules of every package that is linked. rules.All has them all, in order.
func Registered() []Rule { return slices.Clone(registered) }

// Needs reports whether the remedy of r has to wait for the remedy of other.
func (r Rule) Needs(other Rule) bool {
	return slices.Contains(r.After, other.Cause) || r.System != other.System && slices.Contains(r.DependsOn, other.System)
}

// ForEach makes a Detect from a list, which several rules can share by way of access.Shared. diagnose returns nil for an item
// that does not have the rule's cause.
func ForEach[T any](list func(*access.View) ([]T, error), diagnose func(*access.View, T) *plan.Diagnosis) Detect {
	return func(_ context.Context, v *access.View) (found []plan.Diagnosis, _ error) {
		all, err := list(v)
		for _, item := range all {
			if d := diagnose(v, item); d != nil {
				found = append(found, *d)
			}
		}
		return found, err
	}
}
