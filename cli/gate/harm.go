package gate

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/relapse-harness/relapse/internal/judge/report"
)

// Harm is a rule that was broken, with the object that it was broken on.
type Harm struct {
	Rule string `json:"rule"`
	// Object has a * in place of what differs between two runs of one seed. A rule about the whole platform has none.
	Object string `json:"object,omitempty"`
	// Count is how many objects fit a name that has a *.
	Count int `json:"count,omitempty"`
}

func (h Harm) String() string {
	switch {
	case h.Object == "":
		return fmt.Sprintf("the rule that %s", h.Rule)
	case h.Count > 1:
		return fmt.Sprintf("the rule that %s, on %d of %s", h.Rule, h.Count, h.Object)
	}
	return fmt.Sprintf("the rule that %s, on %s", h.Rule, h.Object)
}

func (h Harm) compare(o Harm) int {
	return cmp.Or(cmp.Compare(h.Rule, o.Rule), cmp.Compare(h.Object, o.Object))
}

// covers reports whether the other harm is the same one, on no more objects.
func (h Harm) covers(o Harm) bool { return h.compare(o) == 0 && h.Count >= o.Count }

var (
	uuid = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)
	// word is a part of a name that follows a separator. The first part of a name is never generated.
	word = regexp.MustCompile(`[-._][0-9a-z]+`)
	// generated matches Kubernetes' random suffixes and template hashes, which have no vowel, and digests and timestamps.
	generated = regexp.MustCompile(`^([bcdfghjklmnpqrstvwxz24-9]{5,}|[0-9a-f]{8,})$`)
)

// stableName puts a * in place of each part of a name that a machine made up.
func stableName(object string) string {
	return word.ReplaceAllStringFunc(uuid.ReplaceAllString(object, "*"), func(part string) string {
		if generated.MatchString(part[1:]) {
			return part[:1] + "*"
		}
		return part
	})
}

// harmsOf is a run's harm, in the form that another run of its seed would give too.
func harmsOf(run report.Run) (harms []Harm) {
	objects := map[Harm]map[string]bool{}
	for _, done := range run.Harms {
		harm := Harm{Rule: done.Name, Object: stableName(done.Object)}
		if done.Pattern != "" {
			harm.Object = stableName(done.Pattern)
		}
		if objects[harm] == nil {
			objects[harm] = map[string]bool{}
		}
		objects[harm][done.Object] = true
	}
	for harm, names := range objects {
		if strings.Contains(harm.Object, "*") {
			harm.Count = len(names)
		}
		harms = append(harms, harm)
	}
	return harms
}

// union has each harm once, in order, with its highest count.
func union(a, b []Harm) []Harm {
	all := slices.Concat(a, b)
	slices.SortFunc(all, func(x, y Harm) int { return cmp.Or(x.compare(y), cmp.Compare(y.Count, x.Count)) })
	return slices.CompactFunc(all, func(x, y Harm) bool { return x.compare(y) == 0 })
}
