package strictyaml

import (
	"fmt"
	"net/netip"
	"os"
	"reflect"
	"strings"
	"testing"
)

type server struct {
	Name     string     `json:"name"`
	Port     int        `json:"port,omitempty"`
	Enabled  bool       `json:"enabled"`
	Address  netip.Addr `json:"address"`
	Backup   *server    `json:"backup"`
	Replicas []server   `json:"replicas"`
}

func load(t *testing.T, source string) (s server, err error) {
	t.Chdir(t.TempDir())
	if err := os.WriteFile("f.yaml", []byte(source), 0o600); err != nil {
		t.Fatal(err)
	}
	err = Load("f.yaml", &s)
	return s, err
}

func TestLoad(t *testing.T) {
	for source, want := range map[string]server{
		"name: 007\nport: '010'\nenabled: Yes\naddress: 127.0.0.1": {Name: "007", Port: 10, Enabled: true, Address: netip.MustParseAddr("127.0.0.1")},
		"\ufeffname: no\r\nenabled: off\r\n":                       {Name: "no"},
		`{"name": "null", "backup": null}`:                         {Name: "null"},
		"---\nname: a\n---\n":                                      {Name: "a"},
		"backup: &b {name: a, port: 1}\nreplicas: [*b, {port: 2, <<: [{name: c}, *b]}]": {
			Backup: &server{Name: "a", Port: 1}, Replicas: []server{{Name: "a", Port: 1}, {Name: "c", Port: 2}},
		},
	} {
		if got, err := load(t, source); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q: got %+v, %v; want %+v", source, got, err, want)
		}
	}
}

func TestLoadErrors(t *testing.T) {
	for source, want := range map[string]string{
		"# nothing\n":                 "f.yaml:1: the file is empty",
		"name: a\nbackup:\n  prot: 1": `f.yaml:3: unknown key "prot"; the nearest is "port"`,
		"name: a\nname: b":            `f.yaml:2: key "name" is given twice`,
		"name: a\n---\nname: b":       "f.yaml:3: expected one document",
		"port: 1.5":                   `f.yaml:1: "1.5" is not a whole number`,
		"enabled: maybe":              `f.yaml:1: "maybe" is not true or false`,
		"address: here":               `f.yaml:1: ParseAddr("here")`,
		"name: [a]":                   "f.yaml:1: expected a single value",
		"replicas: a":                 "f.yaml:1: expected a list",
		"- a":                         "f.yaml:1: expected keys and values",
		"name: a\n\tport: 1":          "f.yaml:2: ",
		"backup: &b {backup: *b}":     "f.yaml:1: values or aliases are nested more than 50 deep",
		"backup: &b {<<: *b}":         "f.yaml:1: values or aliases are nested more than 50 deep",
		"replicas:\n- name: a\n-\n":   "f.yaml:3: this item of the list is empty",
		"x-a: &a {replicas: [" + strings.Repeat("{},", 400) + "]}\nreplicas: [" + strings.Repeat("*a,", 400) + "]": "f.yaml:1: aliases expand to more than 100000 values",
		"x-a: &a {name: " + strings.Repeat("a", 1<<16) + "}\nreplicas: [" + strings.Repeat("*a,", 400) + "]":       "f.yaml:1: aliases expand to more than 100000 values or 8 MiB",
		strings.Repeat("#", MaxBytes+1): "f.yaml: larger than 1048576 bytes",
	} {
		if _, err := load(t, source); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %s", source, err, want)
		}
	}
}

func TestMapsAreReadAsStrictlyAsStructs(t *testing.T) {
	var into struct {
		Names map[string]string `json:"names"`
		With  map[string]any    `json:"with"`
	}
	err := Decode("f.yaml", []byte("names: {vault: secrets}\nwith: {n: 2, on: true, list: [a]}"), &into)
	if got := fmt.Sprint(into); err != nil || got != "{map[vault:secrets] map[list:[a] n:2 on:true]}" {
		t.Errorf("got %s, %v", got, err)
	}
	for content, want := range map[string]string{
		"names:\n  a: b\n  a: c": `f.yaml:3: key "a" is given twice`,
		"names:\n  a:":           `f.yaml:2: key "a" has no value`,
		"names: [a]":             "f.yaml:1: expected keys and values",
	} {
		if err := Decode("f.yaml", []byte(content), &into); err == nil || err.Error() != want {
			t.Errorf("%q: got %v, want %s", content, err, want)
		}
	}
}
