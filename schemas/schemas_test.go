// Package schemas_test keeps the JSON Schemas in this folder true to the types. Run it with -update to write them.
package schemas_test

import (
	"encoding/json"
	"flag"
	"os"
	"reflect"
	"testing"
	"time"

	"github.com/invopop/jsonschema"
	. "github.com/onsi/gomega"

	"github.com/relapse-harness/relapse/cli/config"
	"github.com/relapse-harness/relapse/cli/gate"
	"github.com/relapse-harness/relapse/harness/scenariofile"
	"github.com/relapse-harness/relapse/harness/scenariofile/step"
	"github.com/relapse-harness/relapse/internal/judge/remediation"
	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/judge/sitefile"
	"github.com/relapse-harness/relapse/internal/plumbing/strictyaml"
	"github.com/relapse-harness/relapse/internal/protocol/site"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
	"github.com/relapse-harness/relapse/pipeline/format"
)

var update = flag.Bool("update", false, "write the schemas")

func enum[T ~string](values ...T) *jsonschema.Schema {
	s := &jsonschema.Schema{Type: "string"}
	for _, value := range values {
		s.Enum = append(s.Enum, value)
	}
	return s
}

func special(t reflect.Type) *jsonschema.Schema {
	switch t {
	case reflect.TypeFor[report.Verdict]():
		return enum(report.Pass, report.Fail, report.Inconclusive)
	case reflect.TypeFor[report.Reason]():
		return enum(report.Reasons...)
	case reflect.TypeFor[site.Distribution]():
		return enum(site.Distributions...)
	case reflect.TypeFor[format.Role]():
		return enum(format.RoleVCenter, format.RoleSupervisor, format.RoleDirector, format.RoleMaster, format.RoleWorker, format.RoleESXi)
	case reflect.TypeFor[strictyaml.Placed](), reflect.TypeFor[sitefile.Name]():
		return &jsonschema.Schema{Type: "string"}
	case reflect.TypeFor[config.Entry]():
		withExec := &jsonschema.Schema{Type: "object", Properties: jsonschema.NewProperties(), Required: []string{"name"}}
		withExec.AdditionalProperties = jsonschema.FalseSchema
		withExec.Properties.Set("name", &jsonschema.Schema{Type: "string"})
		withExec.Properties.Set("exec", &jsonschema.Schema{Type: "string"})
		return &jsonschema.Schema{OneOf: []*jsonschema.Schema{{Type: "string"}, withExec}}
	case reflect.TypeFor[config.Seeds]():
		return &jsonschema.Schema{OneOf: []*jsonschema.Schema{{Type: "integer"}, {Type: "string", Pattern: `^[-0-9, ]+$`}}}
	case reflect.TypeFor[remediation.Mode]():
		return &jsonschema.Schema{OneOf: []*jsonschema.Schema{{Type: "boolean"}, enum(remediation.IsolatedFiles, remediation.Unconfined)}}
	case reflect.TypeFor[strictyaml.Size]():
		return &jsonschema.Schema{OneOf: []*jsonschema.Schema{{Type: "integer"}, {Type: "string", Pattern: `^[0-9]+(Ki|Mi|Gi|k|M|G)?$`}}}
	case reflect.TypeFor[wire.Minor]():
		return &jsonschema.Schema{OneOf: []*jsonschema.Schema{{Type: "number"}, {Type: "string", Pattern: `^1\.[0-9]+$`}}}
	case reflect.TypeFor[step.Offset]():
		return &jsonschema.Schema{Type: "string", Pattern: `^-?([0-9.]+(ms|s|m|h))+$`}
	case reflect.TypeFor[strictyaml.Duration](), reflect.TypeFor[time.Duration]():
		return &jsonschema.Schema{Type: "string", Pattern: `^([0-9.]+(ms|s|m|h))+$`}
	}
	return nil
}

// addSteps adds the keys that come from the list of steps to each definition that is a step.
func addSteps(r jsonschema.Reflector, schema *jsonschema.Schema) {
	r.ExpandedStruct = false
	for _, kind := range step.Types() {
		property := r.ReflectFromType(kind.Arguments)
		for name, definition := range property.Definitions {
			if schema.Definitions[name] == nil {
				schema.Definitions[name] = definition
			}
		}
		property.Version, property.Definitions = "", nil
		property.Description = kind.Doc
		for _, name := range []string{"Step", "Check", "Work"} {
			schema.Definitions[name].Properties.Set(kind.Key, property)
		}
	}
}

// addChoices turns the checks off for a file that lists several distributions. Any of its values can be a choice between them,
// which a schema could say only by repeating itself for each. lint checks such a file.
func addChoices(schema *jsonschema.Schema) {
	several := &jsonschema.Schema{Properties: jsonschema.NewProperties(), Required: []string{"distributions"}}
	several.Properties.Set("distributions", &jsonschema.Schema{MinItems: new(uint64(2))})
	schema.If, schema.Else = several, &jsonschema.Schema{Ref: "#/$defs/File"}
	schema.Definitions["File"] = &jsonschema.Schema{
		Properties: schema.Properties, Required: schema.Required, AdditionalProperties: schema.AdditionalProperties,
		PatternProperties: anchors,
	}
	schema.Properties, schema.Required, schema.AdditionalProperties = nil, nil, nil
}

var anchors = map[string]*jsonschema.Schema{"^x-": {Description: "A place for anchors, which is otherwise ignored."}}

func TestSchemasMatchTheTypes(t *testing.T) {
	t.Chdir("..")
	g, r := NewWithT(t), jsonschema.Reflector{Anonymous: true, ExpandedStruct: true, Mapper: special}
	for _, dir := range []string{"harness", "batch", "internal/judge", "cli", "harness/scenariofile", "internal/protocol", "pipeline/format"} {
		g.Expect(r.AddGoComments("github.com/relapse-harness/relapse", dir)).To(Succeed())
	}
	for _, file := range []struct {
		name string
		root reflect.Type
		// open files are written by relapse, whose later versions add fields.
		open bool
	}{
		{"report", reflect.TypeFor[report.Report](), true}, {"baseline", reflect.TypeFor[gate.Baseline](), true},
		{"config", reflect.TypeFor[config.File](), false}, {"target", reflect.TypeFor[format.Target](), false},
		{"scenario", reflect.TypeFor[scenariofile.File](), false}, {"site", reflect.TypeFor[sitefile.File](), false},
	} {
		t.Run(file.name, func(t *testing.T) {
			g := NewWithT(t)
			r.AllowAdditionalProperties = file.open
			schema := r.ReflectFromType(file.root)
			if file.name == "scenario" {
				addSteps(r, schema)
				addChoices(schema)
			}
			if file.name == "report" {
				rules := &jsonschema.Schema{Type: "array", Items: &jsonschema.Schema{Type: "string"}, Description: "Harm names each rule that was broken."}
				schema.Definitions["Run"].Properties.Set("harm", rules)
			}
			if !file.open {
				schema.PatternProperties = anchors
			}
			want, err := json.MarshalIndent(schema, "", "  ")
			g.Expect(err).NotTo(HaveOccurred())
			path := "schemas/" + file.name + ".json"
			if *update {
				g.Expect(os.WriteFile(path, append(want, '\n'), 0o644)).To(Succeed())
			}
			g.Expect(os.ReadFile(path)).To(MatchJSON(want), "run make schemas")
		})
	}
	t.Run("scenario-reference", testReference)
}
