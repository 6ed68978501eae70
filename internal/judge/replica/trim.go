package replica

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/relapse-harness/relapse/internal/capture"
)

// This file drops bulk that no stand-in reads. The API server and etcd hold each byte of an object about fifty times over.

const (
	largestValue  = 4 << 10
	largestStatus = 2 << 10
	// omitted is also valid as base64.
	omitted = "omitted="
	// schemaBudget is for all definitions together.
	schemaBudget = 128 << 10
)

func size(value any) int {
	data, _ := json.Marshal(value) // It has been JSON.
	return len(data)
}

func (p *planner) trimValues(d *draft) {
	if omitLarge(d.Object) {
		p.StandsIn.add("each value above 4 KiB is omitted", d)
	}
}

func omitLarge(value any) (changed bool) {
	switch part := value.(type) {
	case []any:
		for _, element := range part {
			changed = omitLarge(element) || changed
		}
	case fields:
		for name, element := range part {
			if text, isText := element.(string); isText && len(text) > largestValue {
				part[name], changed = omitted, true
			}
			changed = omitLarge(element) || changed
		}
	}
	return changed
}

// trimStatus leaves a large status only its conditions.
func (p *planner) trimStatus(d *draft, status fields) {
	if size(status)-size(status["conditions"]) > largestStatus {
		maps.DeleteFunc(status, func(name string, _ any) bool { return name != "conditions" })
		p.StandsIn.add("of a status above 2 KiB, only the conditions are kept", d)
	}
}

func anyObject() fields {
	return fields{"type": "object", "x-kubernetes-preserve-unknown-fields": true}
}

// trimSchemas keeps the smallest schemas, as far as the budget goes. The others accept any object.
func (p *planner) trimSchemas() {
	definitions := slices.DeleteFunc(p.sorted(), func(d *draft) bool { return d.kind != capture.Definitions })
	sizes := map[*draft]int{}
	for _, d := range definitions {
		for _, version := range each(d.Object, "spec", "versions") {
			if at(version, "schema", "openAPIV3Schema") == nil {
				version["schema"] = fields{"openAPIV3Schema": anyObject()}
			}
			schema := at(version, "schema", "openAPIV3Schema")
			dropDescriptions(schema)
			// Only an operator would write a status. A rule on the whole object may need its type.
			if at(schema, "properties", "status")["type"] == "object" && schema["x-kubernetes-validations"] == nil &&
				version["selectableFields"] == nil {
				at(schema, "properties")["status"] = anyObject()
			}
			sizes[d] += size(schema)
		}
	}
	slices.SortStableFunc(definitions, func(a, b *draft) int { return sizes[a] - sizes[b] })
	spent := 0
	for _, d := range definitions {
		if spent += sizes[d]; spent <= schemaBudget {
			continue
		}
		for _, version := range each(d.Object, "spec", "versions") {
			version["schema"] = fields{"openAPIV3Schema": anyObject()}
			delete(version, "selectableFields")
		}
		p.StandsIn.add("its schema is too large, so it accepts any object", d)
	}
}

func dropDescriptions(schema any) {
	switch part := schema.(type) {
	case []any:
		for _, element := range part {
			dropDescriptions(element)
		}
	case fields:
		for name, value := range part {
			_, isText := value.(string)
			if name == "description" && isText {
				delete(part, name)
			} else if name != "default" && name != "enum" {
				dropDescriptions(value)
			}
		}
	}
}
