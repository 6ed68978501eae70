// Package step has the steps of a scenario file.
//
// Each type of step is one call of declare, in a file named after its key. The decoder, the schema and the manual all
// read that list, so a new step needs no other change than running make schemas.
package step

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/harness/kit"
	"github.com/relapse-harness/relapse/internal/plumbing/strictyaml"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

// Step does one thing, as the harness, so no remediation is blamed for it. shows, failsWith and wait can be added to any step.
type Step struct {
	strictyaml.Place `json:"-"`

	// On is the simulated host on which run is done, as root.
	On string `json:"on,omitempty"`
	// In is a workload, as NAMESPACE/NAME, in each of whose pods run is done. The command has that pod's network and identity.
	In Key `json:"in,omitempty"`
	// Get reads the objects for cel.
	Get []Query `json:"get,omitempty"`
	// Otherwise says what it means when cel is false, when the output lacks the words under shows, or when a step with failsWith works.
	Otherwise Prose `json:"otherwise,omitempty"`

	// Shows are words that must all be in the output.
	Shows []string `json:"shows,omitempty"`
	// FailsWith are words that must all be in the error with which the step must fail.
	FailsWith []string `json:"failsWith,omitempty"`
	// Wait tries the step until it passes.
	Wait bool `json:"wait,omitempty"`

	// arguments has a pointer to the value of each key that names a type of step.
	arguments map[string]reflect.Value
}

// MoreKeys implements strictyaml.Extensible.
func (*Step) MoreKeys() []string { return keys }

// Field implements strictyaml.Extensible.
func (s *Step) Field(key string) reflect.Value {
	if s.arguments == nil {
		s.arguments = map[string]reflect.Value{}
	}
	if _, has := s.arguments[key]; !has {
		s.arguments[key] = reflect.New(reflect.PointerTo(declared[key].Arguments)).Elem()
	}
	return s.arguments[key]
}

// has reports whether the key was given. Empty text and an empty list count as left out, and an empty mapping does not.
func (s Step) has(key string) bool {
	pointer, found := s.arguments[key]
	if !found || pointer.IsNil() {
		return false
	}
	value := pointer.Elem()
	switch value.Kind() {
	case reflect.Struct:
		return true
	case reflect.Slice:
		return value.Len() > 0
	default:
		return !value.IsZero()
	}
}

func argumentsOf[T any](s Step, key string) (arguments T) {
	if s.has(key) {
		arguments = s.arguments[key].Elem().Interface().(T)
	}
	return arguments
}

func (s Step) nested() []Step { return argumentsOf[[]Step](s, sequenceKey) }

// HasOutput reports whether it can have an output.
func (s Step) HasOutput() bool {
	own := slices.ContainsFunc(keys, func(key string) bool { return s.has(key) && declared[key].output })
	return own || len(s.FailsWith) > 0 || slices.ContainsFunc(s.nested(), Step.HasOutput)
}

// Words are those that it looks for, with shows or failsWith.
func (s Step) Words() []string {
	words := slices.Concat(s.Shows, s.FailsWith)
	for _, inner := range s.nested() {
		words = append(words, inner.Words()...)
	}
	return words
}

func (s Step) looksForWords() bool { return len(s.Words()) > 0 }

// Judges reports whether it can fail with kit.Damage.
func (s Step) Judges() bool {
	own := slices.ContainsFunc(keys, func(key string) bool { return s.has(key) && declared[key].judges(s) })
	return own || s.looksForWords() || slices.ContainsFunc(s.nested(), Step.Judges)
}

// Action is a step that is ready to run. An error that is a kit.Damage says that it looked, and saw something wrong.
type Action func(context.Context, *harness.Platform) (output string, err error)

// Quiet drops the action's output.
func (a Action) Quiet() harness.Step {
	return func(ctx context.Context, p *harness.Platform) error {
		_, err := a(ctx, p)
		return err
	}
}

func withoutOutput(step harness.Step) Action {
	return func(ctx context.Context, p *harness.Platform) (string, error) { return "", step(ctx, p) }
}

// expect applies shows and failsWith. The output is then the lines that hold the words.
func (s Step) expect(act Action) Action {
	switch {
	case len(s.Shows) > 0:
		return func(ctx context.Context, p *harness.Platform) (string, error) {
			output, err := act(ctx, p)
			if err != nil {
				return "", err
			}
			lines, err := linesWith(output, s.Shows)
			if err != nil {
				return "", s.damage(err.Error())
			}
			return lines, nil
		}
	case len(s.FailsWith) > 0:
		return func(ctx context.Context, p *harness.Platform) (string, error) {
			output, failure := act(ctx, p)
			if failure == nil {
				return "", s.damage(fmt.Sprintf("it worked, where it should fail with %q", s.FailsWith[0]))
			}
			lines, err := linesWith(output, s.FailsWith)
			if err == nil {
				return lines, nil
			}
			lines, err = linesWith(failure.Error(), s.FailsWith)
			if _, looked := errors.AsType[kit.Damage](failure); err == nil || looked {
				return lines, err
			}
			return "", otherFailure{err, failure}
		}
	}
	return act
}

// otherFailure lacks the words under failsWith. It is no damage, and its cause tells whether it was a failure to look.
type otherFailure struct {
	error
	cause error
}

func (f otherFailure) Unwrap() error { return f.cause }

// damage leads with the step's own words for its failure, if it has any.
func (s Step) damage(seen string) error {
	if s.Otherwise == "" {
		return kit.Damage(seen)
	}
	return kit.Damage(text.WithDetail(string(s.Otherwise), seen))
}

// linesWith joins the last line of output that has each of the fragments.
func linesWith(output string, fragments []string) (string, error) {
	var lines []string
	for _, fragment := range fragments {
		at := strings.LastIndex(output, fragment)
		if at < 0 {
			return "", fmt.Errorf("the answer was %q, which does not have %q", text.Clip(text.LastLine(output), 400), fragment)
		}
		start := strings.LastIndexByte(output[:at], '\n') + 1
		rest, _, _ := strings.Cut(output[at+len(fragment):], "\n")
		line := strings.TrimSpace(output[start:at] + fragment + rest)
		if !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	return text.Clip(strings.Join(lines, " "), 1000), nil
}
