package platform

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"os"
	"path/filepath"
	"testing"

	"github.com/invopop/jsonschema"
	. "github.com/onsi/gomega"

	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

var update = flag.Bool("update", false, "write the catalogue of faults")

func TestCatalogueMatchesTheFaults(t *testing.T) {
	const dir, advice = "../../../internal/protocol/fault/catalogue", "run this test with -update"
	g := NewWithT(t)
	if *update {
		g.Expect(os.RemoveAll(dir)).To(Succeed())
		g.Expect(os.Mkdir(dir, 0o755)).To(Succeed())
	}
	reflector := jsonschema.Reflector{Anonymous: true, DoNotReference: true}
	for name, f := range faults {
		g.Expect(f.Doc).To(HaveSuffix("."), "%s needs a sentence that says what it does", name)
		if f.Needs != "" {
			g.Expect(systems).To(HaveKey(f.Needs))
		}
		schema := reflector.ReflectFromType(f.arguments)
		schema.Version = ""
		var err error
		f.Schema, err = json.Marshal(schema)
		g.Expect(err).NotTo(HaveOccurred())
		want, err := json.MarshalIndent(f.Fault, "", "  ")
		g.Expect(err).NotTo(HaveOccurred())
		file := filepath.Join(dir, name+".json")
		if *update {
			g.Expect(os.WriteFile(file, append(want, '\n'), 0o644)).To(Succeed())
		}
		g.Expect(file).To(BeAnExistingFile(), advice)
		g.Expect(os.ReadFile(file)).To(MatchJSON(want), advice)
	}
	g.Expect(os.ReadDir(dir)).To(HaveLen(len(faults)), advice)
}

func TestInjectRefusesWhatTheRunLacks(t *testing.T) {
	_, err := (&platform{}).inject(t.Context(), wire.FaultCall{Name: "isolate-vm", Arguments: []byte(`{"vm": "a"}`)})
	NewWithT(t).Expect(err).To(MatchError("the fault isolate-vm needs vcenter, which the scenario did not ask for"))
}

func TestStartOrder(t *testing.T) {
	g := NewWithT(t)
	_, err := startOrder(systems, wire.Spec{Needs: wire.Needs{VCenter: true, BOSH: true, NSX: true}, Metrics: true})
	g.Expect(err).NotTo(HaveOccurred())

	never := func(wire.Spec) bool { return false }
	all := map[string]system{"a": {name: "a", after: []string{"b", "c"}}, "b": {name: "b", wanted: never}, "c": {name: "c"}}
	order, err := startOrder(all, wire.Spec{})
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(order).To(HaveLen(2))
	g.Expect([]string{order[0].name, order[1].name}).To(Equal([]string{"c", "a"}))

	all["c"] = system{name: "c", after: []string{"a"}}
	g.Expect(startOrder(all, wire.Spec{})).Error().To(MatchError("systems start after each other in a circle: a, c, a"))
	delete(all, "c")
	g.Expect(startOrder(all, wire.Spec{})).Error().To(MatchError("the system a starts after c, which does not exist"))
}

func TestASystemDoesNotStartAfterOneThatFailed(t *testing.T) {
	err := (&platform{}).startSystems(t.Context(), []system{
		{name: "first", start: func(context.Context, *platform) error { return errors.New("no port") }},
		{name: "second", after: []string{"first"}, start: func(context.Context, *platform) error { panic("started") }},
	})
	NewWithT(t).Expect(err).To(MatchError("start first: no port"))
}
