// Package fault is the catalogue of the platform's named faults. It lets a scenario be checked without starting a platform.
//
// The files in catalogue/ are generated from the faults in sim/internal/platform, by that package's test with -update.
package fault

import (
	"bytes"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

// Fault is something that a scenario can do to the platform.
type Fault struct {
	Name string `json:"name"`
	Doc  string `json:"doc"`
	// Needs is the part of the platform that a scenario has to ask for: vcenter, bosh or nsx. It is empty if there is none.
	Needs string `json:"needs,omitempty"`
	// Backends are those that have the fault: embedded, kind or both.
	Backends []string `json:"backends"`
	// Schema is the JSON Schema of the object that holds its arguments.
	Schema json.RawMessage `json:"schema"`
}

// Argument is one property of a fault's schema.
type Argument struct {
	Name, Type, Doc string
	Required        bool
}

//go:embed all:catalogue
var files embed.FS

var catalogue = sync.OnceValue(func() []Fault {
	var all []Fault
	for _, name := range must(fs.Glob(files, "catalogue/*.json")) {
		all = append(all, decode[Fault](must(files.ReadFile(name))))
	}
	return all
})

// All lists the faults by name.
func All() []Fault { return slices.Clone(catalogue()) }

// Find looks a fault up.
func Find(name string) (Fault, error) {
	var names []string
	for _, f := range catalogue() {
		if f.Name == name {
			return f, nil
		}
		names = append(names, f.Name)
	}
	return Fault{}, text.Unknown("fault", name, names)
}

// Arguments lists the fault's arguments by name.
func (f Fault) Arguments() []Argument {
	schema := decode[struct {
		Properties map[string]struct{ Type, Description string }
		Required   []string
	}](f.Schema)
	var all []Argument
	for _, name := range slices.Sorted(maps.Keys(schema.Properties)) {
		property := schema.Properties[name]
		all = append(all, Argument{name, property.Type, property.Description, slices.Contains(schema.Required, name)})
	}
	return all
}

// Check says what is wrong with a JSON object of arguments. Nothing at all, or null, stands for an empty object.
func (f Fault) Check(arguments json.RawMessage) error {
	var given map[string]any
	if len(arguments) > 0 && json.Unmarshal(arguments, &given) != nil {
		return fmt.Errorf("the arguments of the fault %s must be a mapping of names to values", f.Name)
	}
	var names []string
	for _, argument := range f.Arguments() {
		names = append(names, argument.Name)
	}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if len(names) == 0 {
			return fmt.Errorf("the fault %s takes no arguments", f.Name)
		}
		if !slices.Contains(names, name) {
			return fmt.Errorf("fault %s: %w", f.Name, text.Unknown("argument", name, names))
		}
	}
	err := f.compile().Validate(given)
	invalid, ok := errors.AsType[*jsonschema.ValidationError](err)
	if !ok {
		return err
	}
	for len(invalid.Causes) > 0 {
		invalid = invalid.Causes[0]
	}
	where := append([]string{f.Name}, invalid.InstanceLocation...)
	return fmt.Errorf("fault %s: %s", strings.Join(where, ": "), invalid.BasicOutput().Error)
}

func (f Fault) compile() *jsonschema.Schema {
	const location = "urn:relapse:fault"
	compiler := jsonschema.NewCompiler()
	err := compiler.AddResource(location, must(jsonschema.UnmarshalJSON(bytes.NewReader(f.Schema))))
	return must(compiler, err).MustCompile(location)
}

func decode[T any](data []byte) T {
	var value T
	err := json.Unmarshal(data, &value)
	return must(value, err)
}

// must is for the generated files, which fail to load only on a bug.
func must[T any](value T, err error) T {
	if err != nil {
		panic(fmt.Errorf("read the catalogue of faults: %w", err))
	}
	return value
}
