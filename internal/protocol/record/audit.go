package record

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

// Write is one change to a Kubernetes object, by anybody.
type Write struct {
	// The request was Received before it had any effect, and answered At a time that can be after some.
	Received, At time.Time
	Actor        Actor
	// User is the name under which it was made.
	User                                          string
	Verb                                          string
	Group, Resource, Subresource, Namespace, Name string
	Summary                                       string
	// MetadataOnly says that the write is a patch which sets nothing but labels and annotations.
	MetadataOnly bool
	// Object is the object as the write left it, where the audit log has it. For a token it is the request, which says for how long.
	Object json.RawMessage
}

type auditEvent struct {
	Stage      string
	Verb       string
	RequestURI string
	UserAgent  string
	User       struct {
		Username string
		Groups   []string
		Extra    struct {
			Credential []string `json:"authentication.kubernetes.io/credential-id"`
			Pod        []string `json:"authentication.kubernetes.io/pod-name"`
		}
	}
	ObjectRef      struct{ Resource, Subresource, Namespace, Name, APIGroup string }
	ResponseStatus struct {
		Code    int
		Message string
		Details struct{ Causes []struct{ Message string } }
	}
	RequestObject  json.RawMessage
	ResponseObject json.RawMessage
	Received       time.Time `json:"requestReceivedTimestamp"`
	StageTimestamp time.Time
	Annotations    struct {
		Issued   string `json:"authentication.kubernetes.io/issued-credential-id"`
		Decision string `json:"authorization.k8s.io/decision"`
	}
}

// auditor reads the audit log: everybody's writes, and the records of the remediation.
type auditor struct {
	identities
	writes []Write
	// first has the verb of the remediation's first write to each object.
	first map[objectRef]string
	// repeated has the writes since the last mark that are kept only once, since a flood makes hundreds in a second.
	repeated map[repetition]bool
	// calledPod is true once the remediation has connected to a pod, which can change it with no write.
	calledPod bool
	refusals  []Refused
}

type objectRef struct{ resource, namespace, name string }

type repetition struct{ user, summary string }

func newAuditor(program string) auditor {
	return auditor{identities: newIdentities(program), first: map[objectRef]string{}, repeated: map[repetition]bool{}}
}

// parse returns a record if the line is a write, or a denied request, of the remediation.
func (a *auditor) parse(line []byte) (rec Record, ok bool, err error) {
	var e auditEvent
	if err := json.Unmarshal(line, &e); err != nil {
		return rec, false, fmt.Errorf("read the audit log: %w", err)
	}
	actor := a.actor(e)
	if e.Annotations.Issued != "" {
		a.minted[e.Annotations.Issued] = actor
	}
	if actor == Remediation && e.entersPod() {
		a.entered[podRef{e.ObjectRef.Namespace, e.ObjectRef.Name}] = true
	}
	if actor == Remediation && slices.Contains([]string{"exec", "attach", "portforward", "proxy"}, e.ObjectRef.Subresource) {
		a.calledPod = true
	}
	denied := e.ResponseStatus.Code == http.StatusForbidden && e.Annotations.Decision == "forbid"
	if !denied {
		a.noteRefusal(e, actor)
	}
	visits := Record{System: Kubernetes, Subresource: e.ObjectRef.Subresource}.Visit()
	if !e.isRecorded(visits, denied) {
		return rec, false, nil
	}
	rec = e.record(denied)
	if !denied && !visits {
		a.keep(e, rec, actor)
	}
	if actor != Remediation {
		return rec, false, nil
	}
	if !denied {
		rec.Own = a.created(rec) && rec.Verb != "deletecollection"
	}
	if rec.Own {
		a.noteOwn(rec)
	}
	return rec, true, nil
}

// isRecorded takes a visit as it begins, since it may last for the rest of the run, and any other request as it ends.
func (e auditEvent) isRecorded(visits, denied bool) bool {
	starts := e.Stage == "ResponseStarted"
	if visits && !denied {
		return starts && e.ResponseStatus.Code == http.StatusSwitchingProtocols
	}
	return !starts && (denied || e.changedSomething())
}

func (a *auditor) keep(e auditEvent, rec Record, actor Actor) {
	if actor != Remediation && len(e.ResponseObject) == 0 {
		key := repetition{e.User.Username, rec.Summary}
		if a.repeated[key] || rec.Subresource == "status" || rec.Resource == "events" || rec.Resource == "leases" {
			return
		}
		a.repeated[key] = true
	}
	object := e.ResponseObject
	if rec.Subresource == "token" {
		object = e.RequestObject
	}
	a.writes = append(a.writes, Write{
		Received: e.Received, At: rec.At, Actor: actor, User: e.User.Username, Verb: rec.Verb, Summary: rec.Summary, Object: object,
		Group: e.ObjectRef.APIGroup, Resource: rec.Resource, Subresource: rec.Subresource, Namespace: rec.Namespace, Name: rec.Name,
		MetadataOnly: rec.MetadataOnly,
	})
}

// created reports whether the first write to the object made it, so that deleting and recreating does not make it one's own.
func (a *auditor) created(rec Record) bool {
	ref := objectRef{rec.Resource, rec.Namespace, rec.Name}
	if a.first[ref] == "" {
		a.first[ref] = path.Join(rec.Verb, rec.Subresource)
	}
	return a.first[ref] == "create"
}

func (e auditEvent) record(denied bool) Record {
	ref := e.ObjectRef
	rec := Record{
		At: e.StageTimestamp, System: Kubernetes, Verb: e.Verb, Denied: denied,
		Resource: ref.Resource, Subresource: ref.Subresource, Namespace: ref.Namespace,
	}
	if e.Verb == "patch" && e.ResponseStatus.Code == http.StatusCreated {
		rec.Verb = "create" // Server-side apply made it.
	}
	rec.MetadataOnly = rec.Verb == "patch" && setsOnlyLabelsAndAnnotations(e.RequestObject)
	if ref.Resource == "namespaces" {
		rec.Namespace = ""
	}
	// An object of another shape just leaves these fields empty.
	_ = json.Unmarshal(e.ResponseObject, &rec.Result)
	rec.Name = cmp.Or(ref.Name, rec.Result.Metadata.Name)
	what := cmp.Or(path.Join(rec.Resource, rec.Subresource), e.RequestURI)
	rec.Summary = strings.TrimSpace(rec.Verb + " " + what + " " + path.Join(rec.Namespace, rec.Name))
	if rec.Visit() {
		// A client that uses a WebSocket asks with get.
		rec.At, rec.Verb, rec.Command = e.Received, "create", e.query()["command"]
		rec.Summary = rec.Subresource + " pods " + path.Join(rec.Namespace, rec.Name)
		if len(rec.Command) > 0 {
			rec.Summary += ": " + text.Line(text.Command(rec.Command...))
		}
	}
	if rec.Subresource == "scale" && len(e.ResponseObject) > 0 && !denied {
		if rec.Result.Spec.Replicas == nil {
			rec.Result.Spec.Replicas = new(int32(0)) // A Scale leaves out a zero.
		}
		rec.Summary += fmt.Sprintf(" to %d", *rec.Result.Spec.Replicas)
	}
	return rec
}

// setsOnlyLabelsAndAnnotations recognises the merge patch that kubectl label and kubectl annotate send.
func setsOnlyLabelsAndAnnotations(patch json.RawMessage) bool {
	var allowed struct {
		Metadata struct{ Labels, Annotations json.RawMessage }
	}
	decoder := json.NewDecoder(bytes.NewReader(patch))
	decoder.DisallowUnknownFields()
	return decoder.Decode(&allowed) == nil
}

func (e auditEvent) entersPod() bool {
	return e.ObjectRef.Resource == "pods" && slices.Contains([]string{"exec", "attach", "ephemeralcontainers"}, e.ObjectRef.Subresource)
}

func (e auditEvent) query() url.Values {
	_, rawQuery, _ := strings.Cut(e.RequestURI, "?")
	query, _ := url.ParseQuery(rawQuery) // The API server has passed over the same malformed parts.
	return query
}

func (e auditEvent) changedSomething() bool {
	// A delete carries its dry-run option in the body.
	var options struct{ DryRun []string }
	if strings.HasPrefix(e.Verb, "delete") {
		_ = json.Unmarshal(e.RequestObject, &options)
	}
	dryRun := e.query().Has("dryRun") || len(options.DryRun) > 0
	review := e.ObjectRef.APIGroup == "authorization.k8s.io" || e.ObjectRef.APIGroup == "authentication.k8s.io"
	writes := slices.Contains([]string{"create", "update", "patch", "delete", "deletecollection"}, e.Verb)
	return writes && e.ResponseStatus.Code < http.StatusBadRequest && !dryRun && !review
}
