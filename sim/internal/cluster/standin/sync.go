package standin

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"gomodules.xyz/jsonpatch/v2"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/internal/protocol/record"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

// fieldManager is the name under which the stand-ins write, and the mark of the objects that they make.
const fieldManager = "relapse-stand-in"

var suspension = admissionv1.MatchCondition{Name: wire.Suspension, Expression: "false"}

// adoption is what is known of one of the site's callees.
type adoption struct {
	// bundle is the caBundle that the site gave it.
	bundle []byte
	// standsIn says that a stand-in answers, and injected that the stand-ins' authority was added to the bundle.
	standsIn, injected, answered bool
}

func (a *adoption) isOwnBundle(bundle []byte) bool {
	return len(bytes.TrimSpace(bundle)) > 0 && bytes.Equal(bundle, a.bundle)
}

var errSettling = errors.New("its stand-in is still being set up")

// syncCallees gives each of the site's callees what it needs to answer, and lists those that do not.
func (s *Site) syncCallees(ctx context.Context) (silences []wire.Silence, patched bool, problems error) {
	callers := s.callers()
	s.learnBundles(callers)
	for _, owner := range callers {
		var patch []jsonpatch.Operation
		for _, c := range owner.callees {
			adopted := s.callees[c.calleeID]
			if adopted == nil {
				continue
			}
			b := s.backendOf(c)
			edits, silent := s.syncCallee(ctx, c, b, adopted)
			patch = append(patch, edits...)
			if silent == nil || !s.isDue(b) {
				continue
			}
			silence := wire.Silence{Object: c.String(), Why: silent.Error()}
			if b.service != nil {
				silence.Namespace, silence.Selector = b.service.Namespace, b.service.Spec.Selector
			}
			silences = append(silences, silence)
		}
		patched = patched || len(patch) > 0
		problems = errors.Join(problems, s.patch(ctx, owner, patch))
	}
	slices.SortFunc(silences, func(a, b wire.Silence) int { return strings.Compare(a.Object, b.Object) })
	return silences, patched, problems
}

// syncCallee returns the edits that its object needs, and why it does not answer yet.
func (s *Site) syncCallee(ctx context.Context, c callee, b backend, adopted *adoption) (edits []jsonpatch.Operation, silent error) {
	adopted.standsIn = !c.isAPIServer() && s.standsIn(b)
	if adopted.standsIn && s.isDue(b) {
		silent = s.provide(ctx, c, b)
	}
	if s.needsAuthority(ctx, c, b, adopted) {
		adopted.bundle, adopted.injected, adopted.answered = c.bundle, true, false
		edits = append(edits, s.injection(c))
	}
	if silent == nil && !adopted.answered && !c.isAPIServer() {
		silent = s.probe(ctx, c, b)
		adopted.answered = silent == nil
	}
	// The scenario may put its own Service in the place of one that was made up, and its pods must be able to start.
	madeUp := s.made[wire.ObjectName{Kind: serviceKind, Namespace: c.service.Namespace, Name: c.service.Name}]
	suspend := adopted.standsIn && (!adopted.answered || madeUp && s.completeness != wire.Complete)
	if c.hookPointer != "" && suspend != slices.Contains(c.conditions, suspension) {
		conditions := []admissionv1.MatchCondition{}
		for _, condition := range c.conditions {
			if condition != suspension {
				conditions = append(conditions, condition)
			}
		}
		if suspend {
			conditions = append(conditions, suspension)
		}
		edits = append(edits, jsonpatch.NewOperation("add", c.hookPointer+"/matchConditions", conditions))
	}
	if silent == nil && len(edits) > 0 {
		return edits, errSettling
	}
	return edits, silent
}

// provide has something answer for a callee: the pods behind its Service, or else Podless.
func (s *Site) provide(ctx context.Context, c callee, b backend) error {
	if c.kind == apiServiceKind {
		s.mu.Lock()
		s.apis[c.api.String()] = true
		s.mu.Unlock()
	}
	where := "in the pods of Service " + c.service.String()
	switch {
	case len(b.behind) > 0:
		s.addPort(b)
	case b.isMissing():
		return s.supplyBackend(ctx, c, b)
	case slices.Contains(b.addresses, Podless.String()):
		where = "with no pods, since the site has none for Service " + c.service.String()
	default:
		where = "in the place of " + strings.Join(b.addresses, " and ") + ", which is never dialled"
		s.mu.Lock()
		for _, address := range b.addresses {
			s.redirected[address] = true
		}
		s.mu.Unlock()
	}
	does := "admits everything and changes nothing"
	switch {
	case c.kind == definitionKind:
		does = "changes nothing but the apiVersion"
	case c.api == usageAPI:
		does = "answers with the use that pods declare"
	case c.kind == apiServiceKind:
		does = "answers discovery, and has no resources"
	}
	s.list("%s has a stand-in %s: it %s", c.calleeID, where, does)
	return nil
}

// needsAuthority is false where the site has a certificate of its own that works, so that its objects stay as they are.
func (s *Site) needsAuthority(ctx context.Context, c callee, b backend, adopted *adoption) bool {
	if s.sim == nil || c.insecure || c.isAPIServer() || bytes.Contains(c.bundle, s.ca.Cert) {
		return false
	}
	if !adopted.standsIn {
		// A program that really runs may serve a certificate that was supplied. One that sets its own bundle is left to do so.
		return s.certified[c.service.Namespace] && len(c.bundle) == 0 && !adopted.injected
	}
	if adopted.answered && bytes.Equal(c.bundle, adopted.bundle) && !adopted.injected && s.trustsAlike(c.host()) {
		return false
	}
	return s.isDue(b) && s.trustedPair(c.host(), s.mountedSecrets(ctx, b)) == nil
}

func (s *Site) injection(c callee) jsonpatch.Operation {
	bundle := s.ca.Cert
	if own := bytes.TrimSpace(c.bundle); len(own) > 0 {
		bundle = slices.Concat(own, []byte("\n"), s.ca.Cert)
	}
	return jsonpatch.NewOperation("add", c.pointer+"/caBundle", bundle)
}

// patch passes over an object that has changed meanwhile, since that brings another pass.
func (s *Site) patch(ctx context.Context, owner *caller, edits []jsonpatch.Operation) error {
	if len(edits) == 0 {
		return nil
	}
	body, err := json.Marshal(append(edits, jsonpatch.NewOperation("replace", "/metadata/resourceVersion", owner.ResourceVersion)))
	if err == nil {
		options := metav1.PatchOptions{FieldManager: fieldManager}
		_, err = s.metadata.Resource(callerResources[owner.kind]).Patch(ctx, owner.Name, types.JSONPatchType, body, options)
	}
	if client.IgnoreNotFound(err) != nil && !apierrors.IsConflict(err) {
		return fmt.Errorf("prepare %s %s for its stand-in: %w", owner.kind, owner.Name, err)
	}
	return nil
}

// maintain is all that is done once the set-up is complete. An object that is applied again as the site had it is trusted again,
// as it would be in production. Any other bundle stays wrong, and so does an empty one, which only an add-on would fill.
func (s *Site) maintain(ctx context.Context) (problems error) {
	if s.completeness != wire.Complete || s.sim == nil {
		return nil
	}
	callers := s.callers()
	s.learnBundles(callers)
	for _, owner := range callers {
		var patch []jsonpatch.Operation
		for _, c := range owner.callees {
			adopted, known := s.callees[c.calleeID]
			if adopted != nil && adopted.injected && !c.insecure && adopted.isOwnBundle(c.bundle) {
				patch = append(patch, s.injection(c))
			}
			if !known && s.leadsToStandIn(c) {
				s.sim.Limit(record.LeansOnStandIn, fmt.Sprintf("%s was pointed at a stand-in, which does none of its work", c.calleeID))
			}
		}
		problems = errors.Join(problems, s.patch(ctx, owner, patch))
	}
	return problems
}

func (s *Site) leadsToStandIn(c callee) bool {
	for id, adopted := range s.callees {
		if adopted != nil && adopted.standsIn && id.service == c.service && id.address == c.address {
			return true
		}
	}
	return false
}
