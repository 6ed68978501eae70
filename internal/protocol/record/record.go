// Package record is the platform's own account of what was done to it. The
// account is kept in files, so that it survives a crash of the platform.
package record

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// System is where something happened.
type System string

// The systems that keep records.
const (
	Kubernetes System = "kubernetes"
	VCenter    System = "vcenter"
	Etcd       System = "etcd"
	NSX        System = "nsx"
	Host       System = "host"
)

// Record is one write by the remediation, or one consequence in the platform.
type Record struct {
	At     time.Time
	System System
	Verb   string
	// Resource is the kind of thing: a Kubernetes resource, "vm", "service", "file", "key", "member".
	Resource    string
	Subresource string
	// Namespace is a Kubernetes namespace, or the host that a command ran on.
	Namespace string
	Name      string
	// RangeEnd is set when a range of etcd's keys was deleted. The range begins at Name, and stops before this key.
	RangeEnd string `json:",omitempty"`
	// Also names the other things that the write changes, such as a volume that is detached from the VM.
	Also []string `json:",omitempty"`
	// Member is set if the write destroys a file in the data directory of that etcd member, while the member runs.
	Member string `json:",omitempty"`
	// Command is what was run in a pod, or on a real node.
	Command []string `json:",omitempty"`
	Summary string
	// Result is the Kubernetes object as the write left it.
	Result Object `json:",omitzero"`
	// Own says that the remediation created this Kubernetes object itself.
	Own bool
	// MetadataOnly says that the write is a patch which sets nothing but labels and annotations.
	MetadataOnly bool
	// Denied is a request that was refused for lack of permission, and so changed nothing.
	Denied bool
	// Consequence is something that the platform did, such as an etcd member stopping.
	Consequence bool
	// OnKind marks a limit that the kind backend does not have.
	OnKind bool `json:",omitempty"`
}

// Bookkeeping reports whether it is a write to the remediation's own lock, events or journal.
func (r Record) Bookkeeping() bool {
	return r.System == Kubernetes && r.Own && slices.Contains([]string{"leases", "events", "configmaps"}, r.Resource)
}

// Command is the resource of a program that ran on a real node. What it changed there has records of its own.
const Command = "command"

// Visit reports whether it is such a program, or a connection to a pod, as by kubectl exec, attach, cp or port-forward.
// Neither is a write by itself.
func (r Record) Visit() bool {
	entersPod := r.System == Kubernetes && slices.Contains([]string{"exec", "attach", "portforward"}, r.Subresource)
	return entersPod || r.System == Host && r.Resource == Command
}

// Object has the fields that invariants ask about.
type Object struct {
	Metadata struct{ Name string }
	Spec     struct {
		Replicas *int32
		Paused   bool
	}
}

// Func receives records.
type Func func(Record)

// Limit is the system of the records that say what is not modelled. Their summary is a sentence for the report, as in
// "vmon-cli --dump is not modelled on vcenter".
const Limit System = "not-modelled"

// The verbs of limits, which say how each may explain a failure.
const (
	// Swallowed is something that was accepted and ignored.
	Swallowed = "swallowed"
	// RefusedChange is a refused command that may have changed something, and so may have been the repair.
	RefusedChange = "refused-change"
	// RefusedLook is a command that changes nothing, and that was refused or answered in part. At most it can stop a script.
	RefusedLook = "refused-look"
	// Omitted is an answer that lacks something of a real one, such as a list. It excuses nothing, since any script may ask for one.
	Omitted = "omitted"
	// ScenarioStep is any limit that one of the scenario's own commands has met.
	ScenarioStep = "scenario-step"
	// StandIn says what stands in for a part of the site. It excuses nothing.
	StandIn = "stand-in"
	// LeansOnStandIn is something that seems to work only because a stand-in answers for it.
	LeansOnStandIn = "leans-on-stand-in"
)

// Limit records that the run has met something that the platform does not model.
func (f Func) Limit(verb, sentence string) {
	if f != nil {
		f(Record{System: Limit, Verb: verb, Summary: sentence, Consequence: true})
	}
}

// RealOnKind is the Func for a simulator of something that is real on kind.
func (f Func) RealOnKind() Func {
	if f == nil {
		return nil
	}
	return func(r Record) {
		r.OnKind = r.System == Limit
		f(r)
	}
}

// NotModelled records something that the platform accepts and ignores.
func (f Func) NotModelled(sentence string) { f.Limit(Swallowed, sentence) }

// Refusal is the verb for a command that is refused.
func Refusal(onlyLooks bool) string {
	if onlyLooks {
		return RefusedLook
	}
	return RefusedChange
}

// FullDisk is the verb of the records that DiedOfFullDisk makes.
const FullDisk = "full-disk"

// DiedOfFullDisk is NotModelled for a component that a full disk has ended. That frees space, so this may be the only sign.
func (f Func) DiedOfFullDisk(sentence string) { f.Limit(FullDisk, sentence) }

// CannedAnswer is the verb of the records that Canned makes.
const CannedAnswer = "canned"

// Canned records a fixed answer that the user supplied. It is reported as not modelled, and excuses no failure.
func (f Func) Canned(sentence string) { f.Limit(CannedAnswer, sentence) }

// The files, relative to the platform's folder.
const (
	simulatorFile = "records.jsonl"
	// AuditFile is where the API server writes its audit log.
	AuditFile = "audit/audit.log"
)

// Open returns the Func that simulators report to. A record that cannot be
// stored goes to fail, since a verdict without it could not be trusted.
func Open(dir string, fail func(error)) (Func, error) {
	file, err := os.OpenFile(filepath.Join(dir, simulatorFile), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	return func(r Record) {
		r.At = time.Now()
		if err := json.NewEncoder(file).Encode(r); err != nil {
			fail(fmt.Errorf("keep a record: %w", err))
		}
	}, nil
}
