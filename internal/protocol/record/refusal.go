package record

import (
	"net/http"
	"slices"
	"time"
)

// Refused is a kind of write to Kubernetes that admission or a disruption budget has refused, with its latest message.
type Refused struct {
	Actor              Actor
	Namespace, Summary string
	Message            string
	First              time.Time
}

// maxRefusals bounds what is kept of a flood. The oldest go.
const maxRefusals = 200

func (a *auditor) noteRefusal(e auditEvent, actor Actor) {
	status := e.ResponseStatus
	isRoutine := status.Code == http.StatusNotFound || status.Code == http.StatusConflict
	if status.Message == "" || status.Code < http.StatusBadRequest || isRoutine {
		return
	}
	rec := e.record(true)
	refused := Refused{Actor: actor, Namespace: rec.Namespace, Summary: rec.Summary, Message: status.Message, First: rec.At}
	if rec.Subresource == "eviction" {
		// Only the cause names the budget.
		for _, cause := range status.Details.Causes {
			refused.Message += " " + cause.Message
		}
	}
	same := func(other Refused) bool { return other.Actor == actor && other.Summary == refused.Summary }
	if i := slices.IndexFunc(a.refusals, same); i >= 0 {
		refused.First = a.refusals[i].First
		a.refusals = slices.Delete(a.refusals, i, i+1)
	}
	a.refusals = append(a.refusals[max(0, len(a.refusals)+1-maxRefusals):], refused)
}

// Refusals are those that had been read by the last call of All, with the latest last.
func (r *Reader) Refusals() []Refused {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.auditor.refusals)
}
