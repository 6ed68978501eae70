package custom

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/relapse-harness/relapse/internal/plumbing/manifest"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
)

// Fault is what a resource's status says is wrong.
type Fault struct {
	Words string
	// Since is zero if the status does not say.
	Since time.Time
	// Definite is true for a failure, and false for a state that may only be on the way to a good one.
	Definite bool
	// Ended is true for a run that has failed, which stays so for as long as it is kept.
	Ended bool
}

// The conventions are those of Kubernetes' API guide, kstatus, Knative, Crossplane, the Gateway API and OpenShift. The kstatus library
// is not used: for a custom resource it knows only Stalled, Reconciling and Ready, and takes every Ready=False for progress.
var (
	goodIfTrue = []string{"Ready", "Available", "Healthy", "Synced", "Reconciled", "Accepted", "Programmed", "ResolvedRefs", "Succeeded"}
	badIfTrue  = regexp.MustCompile(`^(Stalled|Failing|Failure)$|(Degraded|Failed|Error)$`)
	badPhase   = regexp.MustCompile(`(?i)^(failed|failure|error|errored|degraded)$`)
	failure    = regexp.MustCompile(`(?i)fail|error|invalid|denied|forbidden|not ?found|unable|cannot|expired|timed? ?out`)
	onPurpose  = regexp.MustCompile(`(?i)pause|suspend|stopped|disabled|hibernat|poweredoff|notrunning|scaled(down|tozero)|cancel|completed`)
)

type condition struct {
	Type, Status, Reason, Message, Severity string
	LastTransitionTime                      string
}

type statusFields struct {
	ObservedGeneration int64
	Conditions         []condition
	// Parents is a route of the Gateway API, and Health is Argo CD's.
	Parents               []struct{ Conditions []condition }
	Health                struct{ Status, Message string }
	Phase, State, Message string
}

// faultOf prefers a definite fault. ownStatus says that writing the status does not raise the generation.
func faultOf(object *unstructured.Unstructured, record access.Record, ownStatus bool) (_ Fault, faulty bool) {
	var fields struct {
		Spec   struct{ Suspend, Paused bool }
		Status statusFields
	}
	// A field of the same name may have any type, and the decoder passes over it and fills in the rest.
	_ = manifest.Convert(object, &fields)
	if fields.Spec.Suspend || fields.Spec.Paused || !record.Deleted.IsZero() {
		return Fault{}, false
	}
	status := fields.Status
	for _, parent := range status.Parents {
		status.Conditions = append(status.Conditions, parent.Conditions...)
	}
	var faults []Fault
	for _, c := range status.Conditions {
		if fault, bad := c.fault(); bad {
			faults = append(faults, fault)
		}
	}
	for _, phase := range []string{status.Health.Status, status.Phase, status.State} {
		if badPhase.MatchString(phase) {
			words := strings.TrimSuffix(fmt.Sprintf("it is %s: %s", phase, cmp.Or(status.Health.Message, status.Message)), ": ")
			faults = append(faults, Fault{Words: words, Definite: true, Ended: strings.EqualFold(phase, "failed"), Since: status.lastChange()})
		}
	}
	if ownStatus && status.ObservedGeneration > 0 && status.ObservedGeneration < record.Generation && len(record.Writes) > 0 {
		words := fmt.Sprintf("its status is of generation %d, and it is at generation %d", status.ObservedGeneration, record.Generation)
		faults = append(faults, Fault{Words: words, Since: record.LastWrite()})
	}
	if len(faults) == 0 {
		return Fault{}, false
	}
	return faults[max(slices.IndexFunc(faults, func(f Fault) bool { return f.Definite }), 0)], true
}

func (c condition) since() time.Time {
	since, _ := time.Parse(time.RFC3339, c.LastTransitionTime) // It is zero if it is missing.
	return since
}

func (s statusFields) lastChange() (last time.Time) {
	for _, c := range s.Conditions {
		if c.since().After(last) {
			last = c.since()
		}
	}
	return last
}

func (c condition) fault() (_ Fault, bad bool) {
	f := Fault{Since: c.since(), Ended: c.Type == "Succeeded" || c.Type == "Failed"}
	switch {
	case c.Severity == "Info" || onPurpose.MatchString(c.Reason):
		return f, false
	// Argo CD's conditions have no status, and are there only while they hold.
	case badIfTrue.MatchString(c.Type) && (c.Status == "True" || c.Status == ""):
		// An operator of OpenShift has a condition for each of its controllers, and those come and go.
		f.Definite = c.Type == "Degraded" || !strings.HasSuffix(c.Type, "Degraded")
	case slices.Contains(goodIfTrue, c.Type) && c.Status == "False":
		f.Definite = f.Ended || c.Severity == "Error" || failure.MatchString(c.Reason+" "+c.Message)
	default:
		return f, false
	}
	f.Words = "it has " + strings.TrimSuffix(c.Type+"="+c.Status, "=")
	if why := strings.Trim(c.Reason+": "+c.Message, ": "); why != "" {
		f.Words += " (" + why + ")"
	}
	return f, true
}
