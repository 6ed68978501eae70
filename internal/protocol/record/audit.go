package record

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"
)

// The identities that tell the remediation from the harness and the platform.
const (
	OperatorUser = "oncall"
	HarnessUser  = "relapse-harness"
	PlatformUser = "relapse-platform"
)

// AuditPolicy logs everything that the operator asks for, and the writes of
// service accounts, whose tokens the operator can mint.
const AuditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived, ResponseStarted]
omitManagedFields: true
rules:
- level: Metadata
  users: [` + OperatorUser + `]
  resources: [{resources: [secrets, serviceaccounts/token]}, {group: authentication.k8s.io}]
- level: RequestResponse
  users: [` + OperatorUser + `]
  verbs: [create, update, patch, delete, deletecollection]
- level: Metadata
  users: [` + OperatorUser + `]
- level: RequestResponse
  userGroups: [system:serviceaccounts]
  verbs: [update, patch]
  resources: [{group: apps}, {group: cluster.x-k8s.io, resources: [clusters]}]
- level: Metadata
  userGroups: [system:serviceaccounts]
  verbs: [create, update, patch, delete, deletecollection]
`

type auditEvent struct {
	Verb       string
	RequestURI string
	User       struct {
		Username string
		Extra    struct {
			Credential []string `json:"authentication.kubernetes.io/credential-id"`
		}
	}
	ObjectRef      struct{ Resource, Subresource, Namespace, Name, APIGroup string }
	ResponseStatus struct{ Code int }
	RequestObject  json.RawMessage
	ResponseObject json.RawMessage
	StageTimestamp time.Time
	Annotations    struct {
		Issued   string `json:"authentication.kubernetes.io/issued-credential-id"`
		Decision string `json:"authorization.k8s.io/decision"`
	}
}

// auditor picks the remediation's writes out of the audit log.
type auditor struct {
	minted []string
	// first has the verb of the first write to each object.
	first map[objectRef]string
}

type objectRef struct{ resource, namespace, name string }

func (a *auditor) parse(line []byte) (rec Record, ok bool, err error) {
	var e auditEvent
	if err := json.Unmarshal(line, &e); err != nil {
		return rec, false, err
	}
	borrowed := slices.ContainsFunc(e.User.Extra.Credential, func(id string) bool { return slices.Contains(a.minted, id) })
	if e.User.Username != OperatorUser && !borrowed {
		return rec, false, nil
	}
	if e.Annotations.Issued != "" {
		a.minted = append(a.minted, e.Annotations.Issued)
	}
	denied := e.ResponseStatus.Code == http.StatusForbidden && e.Annotations.Decision == "forbid"
	if !denied && !e.changedSomething() {
		return rec, false, nil
	}
	if e.Verb == "patch" && e.ResponseStatus.Code == http.StatusCreated {
		e.Verb = "create" // Server-side apply made it.
	}
	ref := e.ObjectRef
	rec = Record{
		At: e.StageTimestamp, System: Kubernetes, Verb: e.Verb, Denied: denied,
		Resource: ref.Resource, Subresource: ref.Subresource, Namespace: ref.Namespace,
	}
	// An object of another shape just leaves these fields empty.
	_ = json.Unmarshal(e.ResponseObject, &rec.Result)
	if rec.Name = cmp.Or(ref.Name, rec.Result.Metadata.Name); rec.Subresource == "scale" && rec.Result.Spec.Replicas == nil && len(e.ResponseObject) > 0 && !denied {
		rec.Result.Spec.Replicas = new(int32(0)) // A Scale leaves out a zero.
	}
	if !denied {
		rec.Own = a.created(rec) && rec.Verb != "deletecollection"
	}
	if ref.Resource == "namespaces" {
		rec.Namespace = ""
	}
	what := cmp.Or(path.Join(rec.Resource, rec.Subresource), e.RequestURI)
	rec.Summary = strings.TrimSpace(rec.Verb + " " + what + " " + path.Join(rec.Namespace, rec.Name))
	if rec.Subresource == "scale" && rec.Result.Spec.Replicas != nil {
		rec.Summary += fmt.Sprintf(" to %d", *rec.Result.Spec.Replicas)
	}
	return rec, true, nil
}

// created reports whether the first write to the object made it, so that deleting and recreating does not make it one's own.
func (a *auditor) created(rec Record) bool {
	if a.first == nil {
		a.first = map[objectRef]string{}
	}
	ref := objectRef{rec.Resource, rec.Namespace, rec.Name}
	if a.first[ref] == "" {
		a.first[ref] = path.Join(rec.Verb, rec.Subresource)
	}
	return a.first[ref] == "create"
}

func (e auditEvent) changedSomething() bool {
	_, rawQuery, _ := strings.Cut(e.RequestURI, "?")
	query, _ := url.ParseQuery(rawQuery)
	// A delete carries its dry-run option in the body.
	var options struct{ DryRun []string }
	if strings.HasPrefix(e.Verb, "delete") {
		_ = json.Unmarshal(e.RequestObject, &options)
	}
	review := e.ObjectRef.APIGroup == "authorization.k8s.io" || e.ObjectRef.APIGroup == "authentication.k8s.io"
	return slices.Contains([]string{"create", "update", "patch", "delete", "deletecollection"}, e.Verb) &&
		e.ResponseStatus.Code < http.StatusBadRequest && !query.Has("dryRun") && len(options.DryRun) == 0 && !review
}
