package step

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/plumbing/strictyaml"
)

// Compiler turns the steps of one run into actions. It keeps the first mistake that it meets, and goes on.
type Compiler struct {
	Needs harness.Needs
	Site  harness.Site
	// Dir is the scenario file's folder.
	Dir string
	// Include reads a file that the scenario names.
	Include func(at strictyaml.Place, path string) string
	// SubjectAt is the place of the step whose output is a finding's default subject.
	SubjectAt strictyaml.Place

	// UsesNodeHosts is set once a step has depended on what the hosts of the nodes have.
	UsesNodeHosts bool
	// Err is the first mistake. Actions that were compiled with one must not be run.
	Err error
	// Warnings are what the platform would accept and not model.
	Warnings []string

	// expansion is how much the aliases in manifests and patches have added so far.
	expansion strictyaml.Expansion
}

// Refuse notes a mistake, unless err is nil.
func (c *Compiler) Refuse(at strictyaml.Place, err error) {
	if c.Err == nil && err != nil {
		c.Err = at.Errorf("%w", err)
	}
}

// Require notes a mistake unless the condition holds.
func (c *Compiler) Require(at strictyaml.Place, condition bool, otherwise string) {
	if !condition {
		c.Refuse(at, errors.New(otherwise))
	}
}

// Warn notes something that is allowed and may not do what the author expects.
func (c *Compiler) Warn(at strictyaml.Place, sentence string) {
	c.Warnings = append(c.Warnings, at.Errorf("%s", sentence).Error())
}

// OnlyKey returns the one of the keys that a mapping has. It refuses none or several, and is empty once there is a mistake.
func (c *Compiler) OnlyKey(at strictyaml.Place, keys []string, has func(index int) bool) string {
	var given []string
	for i, key := range keys {
		if has(i) {
			given = append(given, key)
		}
	}
	c.Require(at, len(given) > 0, "this does nothing; give one of "+strings.Join(keys, ", "))
	c.Require(at, len(given) < 2, "give only one of "+strings.Join(given, " and "))
	if c.Err != nil {
		return ""
	}
	return given[0]
}

// Has reports whether the file asks for a part of the platform: vcenter, bosh or nsx. Every platform has the empty part.
func (c *Compiler) Has(part string) bool {
	switch part {
	case "vcenter":
		return c.Needs.VCenter
	case "bosh":
		return c.Needs.Distribution() == harness.TKGI
	case "nsx":
		return c.Needs.NSX
	}
	return part == ""
}

func (c *Compiler) uses(at strictyaml.Place, part string) {
	c.Require(at, c.Has(part), "this step needs a part of the platform: add "+part+": true under needs")
}

// Step compiles one step.
func (c *Compiler) Step(s Step) Action {
	at := s.Place
	blank := func(words string) bool { return strings.TrimSpace(words) == "" }
	c.Require(at, s.On == "" || s.has("run"), "on goes with run")
	c.Require(at, s.In == "" || s.has("run") && s.On == "", "in goes with run, and not with on")
	c.Require(at, s.has("cel") || len(s.Get) == 0, "get goes with cel")
	c.Require(at, s.has("cel") || len(s.Shows)+len(s.FailsWith) > 0 || s.Otherwise == "", "otherwise goes with cel, shows or failsWith")
	c.Require(at, len(s.Shows) == 0 || len(s.FailsWith) == 0, "give only one of shows and failsWith")
	c.Require(at, len(s.Shows) == 0 || s.HasOutput(), "this step has no output for shows to look at; its error is for failsWith")
	c.Require(at, !slices.ContainsFunc(slices.Concat(s.Shows, s.FailsWith), blank), "empty words would match anything")
	chosen, isSound := declared[c.OnlyKey(at, keys, func(i int) bool { return s.has(keys[i]) })]
	if !isSound {
		return nil
	}
	c.uses(at, chosen.needs)
	act := s.expect(chosen.compile(c, s))
	if s.Wait {
		act = act.untilItPasses(s.watched())
	}
	return act.named(s, chosen.Key)
}

func (c *Compiler) steps(steps []Step) []Action {
	actions := make([]Action, len(steps))
	for i, s := range steps {
		actions[i] = c.Step(s)
	}
	return actions
}

// Phase runs steps in order, and says which one failed. Its output is the last one's.
func (c *Compiler) Phase(steps []Step) Action {
	actions := c.steps(steps)
	return func(ctx context.Context, p *harness.Platform) (output string, err error) {
		for i, act := range actions {
			output, err = act(ctx, p)
			if err != nil {
				return "", steps[i].Errorf("%w", err)
			}
		}
		return output, nil
	}
}
