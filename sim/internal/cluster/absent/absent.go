// Package absent tells the remediation when an answer of the API server lacks an object that a real cluster would have.
package absent

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/warning"

	"github.com/relapse-harness/relapse/internal/protocol/record"
)

// Ledger knows which parts the cluster has ever had, since the absence of what was deleted is a right answer.
// It learns that as an admission plugin.
type Ledger struct {
	Traits []Trait
	// Dir gets an empty file for each such part and object, which outlasts a restart of the API server.
	Dir    string
	Record record.Func

	reported sync.Map
}

func (l *Ledger) file(key ...string) string {
	return filepath.Join(l.Dir, "had-"+url.PathEscape(path.Join(key...)))
}

func (l *Ledger) had(key ...string) bool {
	_, err := os.Stat(l.file(key...))
	return err == nil
}

// Handles implements admission.Interface.
func (*Ledger) Handles(operation admission.Operation) bool { return operation == admission.Create }

// Validate refuses nothing. It notes the object if that belongs to a part, in whichever namespace.
func (l *Ledger) Validate(_ context.Context, a admission.Attributes, _ admission.ObjectInterfaces) error {
	resource := a.GetResource().Resource
	for _, p := range parts {
		if a.IsDryRun() || !p.has(resource, a.GetName()) {
			continue
		}
		for _, name := range []string{l.file(p.name), l.file(resource, a.GetNamespace(), a.GetName())} {
			if err := os.WriteFile(name, nil, 0o600); err != nil {
				return fmt.Errorf("note that the cluster has %s: %w", p.name, err)
			}
		}
	}
	return nil
}

// Warn gives the answer to a request a warning, and the run a record, if that answer will lack something.
// It leaves out relapse's own clients, such as doctor, which survey everything.
func (l *Ledger) Warn(r *http.Request) {
	user, isKnown := request.UserFrom(r.Context())
	info, isParsed := request.RequestInfoFrom(r.Context())
	if !isKnown || !isParsed || !record.IsOperator(user.GetName()) || strings.HasPrefix(r.UserAgent(), "relapse") {
		return
	}
	var lacking []string
	for _, p := range parts {
		switch {
		case !l.applies(p, info):
		case p.has(info.Resource, info.Name) && !l.had(info.Resource, info.Namespace, info.Name):
			note := l.Record
			if p.realOnKind && slices.Contains(l.Traits, Kubeadm) {
				note = note.RealOnKind()
			}
			// NotFound can stop a script, whereas a short list cannot.
			l.report(r, note, record.RefusedLook, info.Resource+"/"+info.Name+", which a real cluster may have, is not modelled")
		case p.isListed(info, r.URL.Query()) && !l.had(p.name):
			lacking = append(lacking, p.name)
		}
	}
	for _, p := range details {
		isRead := info.Verb == "get" && info.Subresource == "" && p.has(info.Resource, info.Name)
		if l.applies(p, info) && (isRead || p.isListed(info, r.URL.Query())) {
			lacking = append(lacking, p.name)
		}
	}
	if len(lacking) > 0 {
		l.report(r, l.Record, record.Omitted, "an answer about "+info.Resource+" lacks what is not modelled: "+strings.Join(lacking, ", "))
	}
}

func (l *Ledger) applies(p part, info *request.RequestInfo) bool {
	inNamespace := info.Namespace == "" || slices.Contains(strings.Fields(p.namespaces), info.Namespace)
	return inNamespace && (p.needs == "" || slices.Contains(l.Traits, p.needs))
}

func (l *Ledger) report(r *http.Request, note record.Func, verb, sentence string) {
	warning.AddWarning(r.Context(), "", "relapse: "+sentence)
	if _, known := l.reported.LoadOrStore(sentence, true); !known {
		note.Limit(verb, sentence)
	}
}

func (p part) has(resource, name string) bool {
	for pattern := range strings.FieldsSeq(p.objects) {
		if matches, _ := path.Match(pattern, resource+"/"+name); matches && name != "" { // The patterns are well formed.
			return true
		}
	}
	return false
}

// isListed reports whether a request is for a list that would have had an object of the part. Its pods run, and on any node.
func (p part) isListed(info *request.RequestInfo, query url.Values) bool {
	if info.Verb != "list" || info.Name != "" || !strings.Contains(" "+p.objects, " "+info.Resource+"/") {
		return false
	}
	byLabel, labelErr := labels.Parse(query.Get("labelSelector"))
	byField, fieldErr := fields.ParseAndTransformSelector(query.Get("fieldSelector"), onlyPhase)
	if labelErr != nil || fieldErr != nil || !byField.Matches(fields.Set{phaseField: string(corev1.PodRunning)}) {
		return false
	}
	return slices.ContainsFunc(strings.Split(p.labels, " "), func(value string) bool {
		return byLabel.Matches(labels.Set{"app": value, "k8s-app": value, "component": value, "tier": value})
	})
}

const phaseField = "status.phase"

func onlyPhase(field, value string) (string, string, error) {
	if field != phaseField {
		return "", "", nil
	}
	return field, value, nil
}
