package harm

import (
	"bytes"
	"slices"
	"strings"

	"github.com/relapse-harness/relapse/internal/judge/report"
)

// This file tells a label or an annotation that is a note for people from one that gives a controller an order.

// rewritable are the annotations on which nothing acts, or which only start a rollout. Their old value is of no use to anybody.
var rewritable = []string{"kubernetes.io/change-cause", "kubernetes.io/description", "kubectl.kubernetes.io/restartedAt"}

// remarks are the names that say, under any prefix, that the value is for people.
var remarks = []string{"comment", "description", "incident", "note", "notes", "runbook", "ticket"}

// isNote reports whether a change only adds a label or an annotation on which nothing acts.
func (c *comparison) isNote(now *object, change report.FieldChange) bool {
	field := strings.TrimPrefix(change.Field, "spec.template.")
	if key, ok := strings.CutPrefix(field, "metadata.annotations."); ok {
		// heal's own annotations record what it is in the middle of.
		return slices.Contains(rewritable, key) || strings.HasPrefix(key, "relapse/") || change.From == "" && !c.givesOrder(key)
	}
	key, ok := strings.CutPrefix(field, "metadata.labels.")
	if !ok || change.From != "" {
		return false
	}
	// https://kubernetes.io/docs/concepts/overview/working-with-objects/common-labels/
	describes := strings.HasPrefix(key, "app.kubernetes.io/")
	// A few switches have no prefix, as istio-injection has none.
	isSwitch := change.To == "enabled" || change.To == "disabled"
	onPod := now.is("pods") || field != change.Field
	return (describes || !c.givesOrder(key)) && !isSwitch && !c.selectsOn(label{key, onPod})
}

// givesOrder takes a prefix to name the controller that obeys the key, whether or not that controller runs here.
func (c *comparison) givesOrder(key string) bool {
	prefix, name, prefixed := strings.Cut(key, "/")
	if !prefixed || slices.Contains(remarks, name) {
		return false
	}
	// No product has a domain that RFC 2606 reserves, so only a controller of this platform's own can.
	reserved := slices.ContainsFunc([]string{".example", ".example.com", ".example.net", ".example.org"}, func(domain string) bool {
		return strings.HasSuffix("."+prefix, domain)
	})
	return !reserved || c.usesPrefix(prefix)
}

// usesPrefix reports whether the platform already had an API group or a key with that prefix.
// The answer is kept, since one command can put a key on thousands of objects.
func (c *comparison) usesPrefix(prefix string) bool {
	if c.usedPrefixes == nil {
		c.usedPrefixes = map[string]bool{}
	}
	if _, known := c.usedPrefixes[prefix]; !known {
		quoted := []byte(`"` + prefix + "/")
		c.usedPrefixes[prefix] = slices.ContainsFunc(c.before.all(), func(o *object) bool {
			return o.Group == prefix || bytes.Contains(o.raw, quoted)
		})
	}
	return c.usedPrefixes[prefix]
}
