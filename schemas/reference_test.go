package schemas_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/invopop/jsonschema"
	. "github.com/onsi/gomega"

	"github.com/relapse-harness/relapse/harness/scenariofile/step"
	"github.com/relapse-harness/relapse/internal/protocol/fault"
)

const referenceIntroduction = `# Scenario files: reference

<!-- Generated from the types and the list of steps, by make schemas. -->

This page lists every key. [Scenario files](scenario-files.md) explains how they fit together.
`

// reference is the manual's page of keys and steps.
type reference struct {
	strings.Builder
	schema *jsonschema.Schema
	// mappings are the definitions that have been linked to, in order. Each gets a table.
	mappings []string
}

// link names a value's type, with a link if it is a mapping.
func (r *reference) link(s *jsonschema.Schema) string {
	name := path.Base(s.Ref)
	switch {
	case s.Type == "array":
		return "list of " + r.link(s.Items)
	case name == "Step":
		return "[step](#steps)"
	case s.Ref != "":
		if !slices.Contains(r.mappings, name) {
			r.mappings = append(r.mappings, name)
		}
		return fmt.Sprintf("[%s](#%s-keys)", name, strings.ToLower(name))
	}
	return cmp.Or(s.Type, "string")
}

// table leaves out the keys that the list of steps adds to a mapping, and those in except.
func (r *reference) table(mapping, except *jsonschema.Schema) {
	r.WriteString("\n| Key | Type | Meaning |\n|---|---|---|\n")
	for pair := mapping.Properties.Oldest(); pair != nil; pair = pair.Next() {
		if except != nil && except.Properties.Value(pair.Key) != nil {
			continue
		}
		fmt.Fprintf(r, "| `%s` | %s | %s |\n", pair.Key, r.link(pair.Value), cell(pair.Value.Description))
	}
}

// cell makes a Go comment fit into a table.
func cell(comment string) string {
	return strings.NewReplacer("|", `\|`, "*", `\*`).Replace(strings.Join(strings.Fields(comment), " "))
}

func (r *reference) steps() {
	whole := r.schema.Definitions["Step"]
	typed := &jsonschema.Schema{Properties: jsonschema.NewProperties()}
	r.WriteString("\n## Steps\n\nA step has one of the keys below.\n")
	for _, group := range step.Groups {
		fmt.Fprintf(r, "\n### %s\n\n| Step | Takes | Does |\n|---|---|---|\n", group)
		var examples strings.Builder
		for _, kind := range step.Types() {
			if kind.Group == group {
				typed.Properties.Set(kind.Key, whole)
				fmt.Fprintf(r, "| `%s` | %s | %s |\n", kind.Key, r.link(whole.Properties.Value(kind.Key)), kind.Doc)
				fmt.Fprintf(&examples, "- %s\n", strings.ReplaceAll(kind.Example, "\n", "\n  "))
			}
		}
		fmt.Fprintf(r, "\n```yaml\n%s```\n", &examples)
	}
	r.WriteString("\n### Keys that go with a step\n")
	r.table(whole, typed)
}

func (r *reference) faults() {
	r.WriteString("\n## Named faults\n\nThese are for `inject`.\n\n| Fault | Needs | Backends | Does | Arguments |\n|---|---|---|---|---|\n")
	for _, f := range fault.All() {
		var arguments []string
		for _, argument := range f.Arguments() {
			arguments = append(arguments, fmt.Sprintf("`%s`: %s", argument.Name, cell(argument.Doc)))
		}
		fmt.Fprintf(r, "| `%s` | %s | %s | %s | %s |\n",
			f.Name, f.Needs, strings.Join(f.Backends, ", "), cell(f.Doc), strings.Join(arguments, "<br>"))
	}
}

func (r *reference) definitions() {
	r.WriteString("\n## Mappings\n")
	// A table can link to further mappings, which makes the list longer.
	for i := 0; i < len(r.mappings); i++ {
		name := r.mappings[i]
		mapping := r.schema.Definitions[name]
		fmt.Fprintf(r, "\n### %s keys\n\n%s\n", name, strings.Join(strings.Fields(mapping.Description), " "))
		switch name {
		case "Check", "Work":
			r.WriteString("It has the keys of a [step](#steps), and these:\n")
			r.table(mapping, r.schema.Definitions["Step"])
		default:
			r.table(mapping, nil)
		}
	}
}

// It reads the schema's file, so with -update it has to run after the test that writes that.
func testReference(t *testing.T) {
	const page = "docs/scenario-reference.md"
	g := NewWithT(t)
	data, err := os.ReadFile("schemas/scenario.json")
	g.Expect(err).NotTo(HaveOccurred())
	r := &reference{}
	g.Expect(json.Unmarshal(data, &r.schema)).To(Succeed())
	r.WriteString(referenceIntroduction + "\n## The file\n")
	r.table(r.schema.Definitions["File"], nil)
	r.steps()
	r.faults()
	r.definitions()
	if *update {
		g.Expect(os.WriteFile(page, []byte(r.String()), 0o644)).To(Succeed())
	}
	written, err := os.ReadFile(page)
	g.Expect(string(written), err).To(Equal(r.String()), "run make schemas")
}
