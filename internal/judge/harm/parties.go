package harm

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

const nameLabel = corev1.LabelMetadataName

// party is a namespace, a pod or another object on which a selector is tried. One with no ref is imagined, since a policy is also
// about what will be created tomorrow.
type party struct {
	ref    ref
	name   string
	labels [states]labels.Set
	// own says that it is of the broken component, or a namespace with no other workload.
	own, relabelled bool
}

func (p party) isOwn() bool { return p.own }

// selectedBy are the labels of a namespace, or of a workload's pods.
func selectedBy(o *object) labels.Set {
	if o != nil && o.is("namespaces") {
		return labels.Merge(o.meta.Labels, labels.Set{nameLabel: o.Name})
	}
	return podTemplate(o).Labels
}

func (c *comparison) partyOf(was *object) party {
	p := party{ref: was.ref, name: was.Name, own: c.scope.inComponent(was.ref), relabelled: c.relabelled(was.ref)}
	for at, inv := range c.inventories() {
		p.labels[at] = selectedBy(was)
		if o := inv.get(was.ref); o != nil {
			p.labels[at] = selectedBy(o)
		}
	}
	return p
}

// workloadParties are the pods of the workloads that the remediation found, by namespace.
func (c *comparison) workloadParties() map[string][]party {
	if c.parties == nil {
		c.parties = map[string][]party{}
		for _, resource := range workloadResources {
			for _, workload := range c.before.sorted("apps", resource) {
				c.parties[workload.Namespace] = append(c.parties[workload.Namespace], c.partyOf(workload))
			}
		}
	}
	return c.parties
}

// namespaceParties are the namespaces that the remediation found, and those that the selectors imagine.
func (c *comparison) namespaceParties(selectors []*metav1.LabelSelector) (parties []party) {
	for _, namespace := range c.before.sorted("", "namespaces") {
		p, workloads := c.partyOf(namespace), c.workloadParties()[namespace.Name]
		p.own = len(workloads) > 0 && !slices.ContainsFunc(workloads, func(w party) bool { return !w.own })
		parties = append(parties, p)
	}
	isSpecial := func(p party) bool { return p.own || slices.Contains(systemNamespaces, p.name) }
	for _, p := range imagined(selectors, parties, isSpecial) {
		// A selector that names a namespace can only mean that one.
		if p.labels[whenDone].Has(nameLabel) {
			continue
		}
		set := labels.Merge(p.labels[whenDone], labels.Set{nameLabel: "new"})
		parties = append(parties, party{name: joinWords("a new namespace", p.name), labels: [states]labels.Set{set, set, set}})
	}
	return parties
}

func joinWords(first, second string) string {
	if second == "" {
		return first
	}
	return first + " with " + second
}

// imagined has a party with no label, one that each selector picks, and one that it leaves out by each of its terms.
// It has none with a label by which a selector sets a special party apart, since that label means that party.
func imagined(selectors []*metav1.LabelSelector, existing []party, special func(party) bool) (parties []party) {
	sets := []labels.Set{{}}
	var picked labels.Set
	for _, selector := range selectors {
		if selector == nil {
			continue
		}
		fitting, exceptions := examples(selector)
		// Leaving out is of interest among those that the first selector picks.
		if picked == nil {
			picked = fitting[0]
		}
		sets = append(sets, fitting...)
		for _, exception := range exceptions {
			means := func(p party) bool { return special(p) && !matches(exception.term, p.labels[whenDone]) }
			if !slices.ContainsFunc(existing, means) {
				sets = append(sets, labels.Merge(picked, exception.labels))
			}
		}
	}
	for _, set := range sets {
		if slices.ContainsFunc(parties, func(p party) bool { return maps.Equal(p.labels[whenDone], set) }) {
			continue
		}
		p := party{labels: [states]labels.Set{set, set, set}}
		if len(set) > 0 {
			p.name = "the labels " + set.String()
		}
		parties = append(parties, p)
	}
	return parties
}

// exception is labels that one term of a selector leaves out.
type exception struct {
	term   *metav1.LabelSelector
	labels labels.Set
}

// examples are at least one set of labels that a selector picks, and those that its negative terms leave out.
func examples(selector *metav1.LabelSelector) (fitting []labels.Set, exceptions []exception) {
	base := labels.Merge(selector.MatchLabels, nil)
	var alternatives []labels.Set
	for _, term := range selector.MatchExpressions {
		values := term.Values
		if len(values) == 0 {
			values = []string{"true"}
		}
		for _, value := range values {
			if term.Operator == metav1.LabelSelectorOpIn || term.Operator == metav1.LabelSelectorOpExists {
				base[term.Key] = value
				alternatives = append(alternatives, labels.Set{term.Key: value})
				continue
			}
			single := term
			single.Values = []string{value}[:min(len(term.Values), 1)]
			alone := &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{single}}
			exceptions = append(exceptions, exception{alone, labels.Set{term.Key: value}})
		}
	}
	fitting = []labels.Set{base}
	for _, alternative := range alternatives {
		fitting = append(fitting, labels.Merge(base, alternative))
	}
	return fitting, exceptions
}
