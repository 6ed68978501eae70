package manifest

import (
	"fmt"
	"strings"
	"testing"
)

const header = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n"

func TestAliasesAreBounded(t *testing.T) {
	nested := header + "l0: &l0 [a]\n"
	for i := 1; i < 30; i++ {
		nested += fmt.Sprintf("l%d: &l%[1]d [*l%d, *l%[2]d]\n", i, i-1)
	}
	repeated := func(times int) string {
		return header + "text: &t " + strings.Repeat("x", 30_000) + "\ncopies: [" + strings.Repeat("*t,", times) + "]\n"
	}
	for name, documents := range map[string]string{
		"nested":                nested,
		"one long text":         repeated(2000),
		"over many documents":   strings.Repeat(repeated(200)+"---\n", 10),
		"a value within itself": header + "data: &d {more: *d}\n",
	} {
		if _, err := Parse(documents); err == nil || !strings.Contains(err.Error(), "aliases expand to more than") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestOrdinaryAliasesAreExpanded(t *testing.T) {
	objects, err := Parse("apiVersion: v1\nkind: Pod\nmetadata: {name: a, labels: &l {app: web}, annotations: *l}\n")
	if err != nil || objects[0].GetAnnotations()["app"] != "web" {
		t.Errorf("got %v, %v", objects, err)
	}
}
