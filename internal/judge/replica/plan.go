// Package replica lays a captured cluster beside a scenario, on simulated nodes of its own.
// Load decides all that can be known from the capture alone, and Lay creates the objects through the API server.
package replica

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/relapse-harness/relapse/internal/capture"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

// Plan is what will be laid. Nothing changes it, so runs can share it.
type Plan struct {
	Layout  capture.Layout
	Version string
	Nodes   []corev1.Node
	// Loaded has the capture's objects by their kind.
	Loaded Tally
	// StandsIn has what was made up or changed, and LeftOut what was not loaded, each by the reason.
	StandsIn, LeftOut Tally
	// Problems are the files and objects that could not be read.
	Problems []capture.Problem
	// Lacks is what the capture says that it could not save.
	Lacks []string
	// Pods is about how many will run.
	Pods int

	items []*item
}

// Tally has names of objects under a heading.
type Tally map[string][]string

func (t Tally) add(heading string, name fmt.Stringer) { t[heading] = append(t[heading], name.String()) }

// Lines has one line for each heading, with a few of its names.
func (t Tally) Lines() (lines []string) {
	for _, heading := range slices.Sorted(maps.Keys(t)) {
		lines = append(lines, heading+": "+text.Some(slices.Sorted(slices.Values(t[heading]))))
	}
	return lines
}

// key names an object.
type key struct {
	kind            schema.GroupKind
	namespace, name string
}

func (k key) String() string { return k.kind.Kind + " " + path.Join(k.namespace, k.name) }

// item is an object that is ready to be created.
type item struct {
	key
	version string
	stage   stage
	// body has no owners, since those get their UIDs only when they are created.
	body   []byte
	owners []owner
	// needs are the objects, beside its owners, without which it makes no sense.
	needs []key
	// status is a patch that gives a custom resource its status.
	status []byte
	// conversion is a patch that gives a definition its webhook, once the Service that converter names can answer.
	conversion []byte
	converter  key
	// madeUp marks an object that the capture lacks.
	madeUp bool
}

type owner struct {
	key
	reference metav1.OwnerReference
}

// draft is an object while the plan is being made.
type draft struct {
	item
	*unstructured.Unstructured
}

func (d *draft) String() string { return d.key.String() }

type planner struct {
	*Plan
	from   *capture.Capture
	drafts map[key]*draft
	nodes  *placement
}

// Load reads a capture and plans its replica.
func Load(ctx context.Context, source string) (*Plan, error) {
	// Events are the bulk of a capture's objects.
	from, err := capture.Read(ctx, source, capture.Options{Skip: func(r schema.GroupResource) bool { return r.Resource == "events" }})
	if err != nil {
		return nil, err
	}
	plan, err := newPlan(from)
	if err != nil {
		return nil, fmt.Errorf("capture %s: %w", source, err)
	}
	return plan, nil
}

// newPlan chooses the objects, fits them to the platform, and adds those that they need and the capture lacks.
func newPlan(from *capture.Capture) (*Plan, error) {
	p := &planner{from: from, drafts: map[key]*draft{}, Plan: &Plan{
		Layout: from.Layout, Version: from.Version, Problems: slices.Clone(from.Problems), Lacks: from.Lacks,
		Loaded: Tally{}, StandsIn: Tally{}, LeftOut: Tally{},
	}}
	p.choose()
	p.nodes = p.placeNodes()
	if err := p.countPods(); err != nil {
		return nil, err
	}
	p.trimSchemas()
	p.supply()
	for _, d := range p.sorted() {
		p.fit(d)
		var err error
		if d.body, err = json.Marshal(d.Object); err != nil {
			return nil, fmt.Errorf("encode %s: %w", d, err)
		}
		if !d.madeUp {
			p.Loaded.add(d.kind.String(), d)
		}
		p.items = append(p.items, new(d.item))
	}
	return p.Plan, nil
}

// mostPods is what the simulated nodes have room for.
const mostPods = 30_000

func (p *planner) countPods() error {
	for _, d := range p.drafts {
		switch {
		case slices.ContainsFunc(d.owners, func(o owner) bool { return p.drafts[o.key] != nil && adopts(o.kind, d.kind) }):
		case d.kind == daemonSets:
			p.Pods += len(p.Nodes)
		case podSpecAt[d.kind] != nil:
			p.Pods += int(min(max(replicas(d), 0), mostPods+1))
		}
	}
	if p.Pods > mostPods {
		return fmt.Errorf("its workloads have more than %d pods, which is all that a platform holds; capture fewer namespaces", mostPods)
	}
	return nil
}

// Objects is how many objects are created.
func (p *Plan) Objects() int { return len(p.items) }

// Bytes is their size as JSON.
func (p *Plan) Bytes() (size int) {
	for _, it := range p.items {
		size += len(it.body) + len(it.status)
	}
	return size
}

// Namespaces are those that the capture has.
func (p *Plan) Namespaces() (names []string) {
	for _, it := range p.items {
		if it.kind == capture.Namespaces {
			names = append(names, it.name)
		}
	}
	return names
}

func (p *planner) sorted() []*draft {
	return slices.SortedFunc(maps.Values(p.drafts), func(a, b *draft) int {
		return cmp.Or(cmp.Compare(a.kind.Group, b.kind.Group), cmp.Compare(a.kind.Kind, b.kind.Kind),
			cmp.Compare(a.namespace, b.namespace), cmp.Compare(a.name, b.name))
	})
}

// hiddenAddress is valid as an address, a host name and a label, and belongs to nobody.
const hiddenAddress = "192.0.2.1"

// decode puts hiddenAddress wherever a support bundle has hidden a value.
func decode(o *capture.Object, into any) error {
	readable := *o
	readable.JSON = bytes.ReplaceAll(o.JSON, []byte(capture.Hidden), []byte(hiddenAddress))
	return readable.Decode(into)
}

func (p *planner) newDraft(o *capture.Object) (*draft, error) {
	d := &draft{item{key: key{o.GroupKind(), o.Namespace, o.Name}, version: o.Version}, &unstructured.Unstructured{}}
	if err := decode(o, &d.Object); err != nil {
		return nil, err
	}
	for _, reference := range d.GetOwnerReferences() {
		k := key{kind: schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind).GroupKind(), name: reference.Name}
		if p.from.Resources[k.kind].Namespaced {
			k.namespace = d.namespace
		}
		d.owners = append(d.owners, owner{k, reference})
	}
	return d, nil
}

// dependants lists the items that go when some are left out: those that need one, and those whose every owner goes.
func dependants(items []*item, gone map[key]bool) (more []*item) {
	gone = maps.Clone(gone)
	for found := true; found; {
		found = false
		for _, it := range items {
			orphan := len(it.owners) > 0 && !slices.ContainsFunc(it.owners, func(o owner) bool { return !gone[o.key] })
			if !gone[it.key] && (orphan || slices.ContainsFunc(it.needs, func(k key) bool { return gone[k] })) {
				gone[it.key], found, more = true, true, append(more, it)
			}
		}
	}
	return more
}
