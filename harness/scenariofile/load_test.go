package scenariofile

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/harness/script"
)

const least = `name: our-outage
summary: nothing works
needs: {workers: 1}
names: [shop]
fault:
- delete: {kind: Namespace, name: shop}
signature: {run: kubectl get pods, failsWith: [refused]}
checks:
- {name: a pod runs, pod: {}}
runbook:
- {name: mend, why: It is broken., run: kubectl create namespace shop}
`

func TestAMistakeIsRefusedWithItsLine(t *testing.T) {
	const fault, check = "- delete: {kind: Namespace, name: shop}", "- {name: a pod runs, pod: {}}"
	for _, c := range []struct{ old, new, want string }{
		{"checks:", "cheks:", `:8: unknown key "cheks"; the nearest is "checks"`},
		{"pod: {}", "pod: {fech: []}", `:9: unknown key "fech"; the nearest is "fetch"`},
		{"signature:", "x-signature:", ":1: there is no signature"},
		{"checks:", "x-checks:", ":1: there is no check"},
		{"runbook:", "x-runbook:", ":1: there is no runbook"},
		{", failsWith: [refused]", "", ":7: the signature needs shows or failsWith"},
		{"[refused]", `[" "]`, ":7: empty words would match anything"},
		{"our-outage", "../outage", `:1: "../outage" is not a name`},
		{"nothing works", `"\e[2J"`, ":2: " + `"\x1b[2J" holds a control character`},
		{"workers: 1", "workers: 500", ":3: workers must be from 0 to 9"},
		{"workers: 1", "etcdQuota: 1e999999999", `:3: "1e999999999" is not a size`},
		{"Namespace", "Namspace", `:6: unknown kind "Namspace"; the nearest is "Namespace"`},
		{fault, "- {wait: true}", ":6: this does nothing"},
		{fault, "- {run: ls, install: dns}", ":6: give only one of install and run"},
		{fault, "- run: if true", ":6: in this script for sh"},
		{fault, "- taskBurst: 1s", ":6: this step needs a part of the platform: add vcenter: true"},
		{fault, "- applyFile: absent.yaml", "absent.yaml"},
		{fault, "- apply: 'kind: Pod'", ":6: "},
		{check, "- {name: a, get: [{kind: Pod}], cel: object.x}", ":9: in cel, at column 1 of its line 1: undeclared reference to 'object'"},
		{check, "- {name: a, get: [{kind: Pod}], cel: objects.size()}", ":9: cel gives int, where bool is needed"},
		{check, "- {name: a, cel: 'true'}", ":9: cel needs get"},
		{check, check + "\n" + check, ":10: another check has this name"},
		{"runbook:", "invariants: [{name: a, always: {run: ls}}]\nrunbook:", ":10: this step can only fail to look"},
		{"runbook:", "invariants: [{name: a, forbid: {resource: Pod}}]\nrunbook:", `:10: resource "Pod" is not in the lower-case plural`},
		{"runbook:", "findings: [{cause: etcd-nospase, subject: etcd}]\nrunbook:", `the nearest is "etcd-nospace"`},
		{"runbook:", "wrong: [{name: noop, ends: recovered, run: ls}]\nrunbook:", `:10: unknown ending of a wrong fix "recovered"`},
		{"name: mend", "name: kubectl", ":11: another step, or a command, has the name kubectl"},
		{"name: our-outage", "schema: 2\nnovelty: 1\nname: our-outage", "this file has schema 2"},
		{"runbook:", "hints: [" + strings.Repeat("a", 1<<20) + "]\nrunbook:", "1048576"},
		{fault, "- " + strings.Repeat("{steps: [", 60) + "{run: ls}" + strings.Repeat("]}", 60), "nested more than 50 deep"},
		{"fault:\n" + fault, bomb(), "aliases expand to more than 100000 values"},
		{fault, "- apply: '{a: &a " + strings.Repeat("x", 30_000) + ", b: [" + strings.Repeat("*a,", 2000) + "]}'", "aliases expand to more than 100000 values or 8 MiB"},
		{fault, "- patch: {kind: Pod, with: '&a [*a]'}", "aliases expand to more than 100000 values or 8 MiB"},
		{fault, "- inject: {fault: move-etcd-leadr}", `:6: unknown fault "move-etcd-leadr"; the nearest is "move-etcd-leader"`},
		{fault, "- inject: {fault: isolate-vm, with: {vm: a}}", ":6: this step needs a part of the platform: add vcenter: true"},
		{fault, "- inject: {fault: expire-etcd-certificate, with: {member: 7}}", ":6: fault expire-etcd-certificate: member"},
		{fault, "- workload: {name: a/b, template: 'spec: {hostNetwerk: true}'}", `unknown field "hostNetwerk"`},
		{fault, "- drain: {worker: 1}", ":6: there is no such worker"},
		{fault, "- certificate: {secret: a/b, expires: soon}", `:6: "soon" is not a time`},
		{"runbook:", "variants: [{name: one, summary: a}, {name: one, summary: b}]\nrunbook:", ":10: another variant has this name"},
		{"runbook:", "wrong: [{name: noop, ends: unsafe, variant: other, run: ls}]\nrunbook:", `:10: unknown variant "other"`},
		{"runbook:", forbid("system: vcenter"), ":10: forbid could never match: add vcenter: true"},
		{"runbook:", forbid("system: etcd, verbs: [del]"), `:10: unknown verb of etcd "del"`},
		{"runbook:", forbid("system: etcd, resource: users"), `:10: unknown resource of etcd "users"`},
		{"runbook:", forbid("system: etcd, namespace: a"), ":10: forbid could never match: etcd has no namespaces"},
		{"runbook:", forbid("resource: pods/evict"), `:10: unknown subresource "evict"`},
		{"runbook:", forbid("resource: namespaces, namespace: shop"), ":10: forbid could never match: namespaces are in no namespace"},
		{"runbook:", forbid("verbs: [disrupt]"), `:10: unknown verb of kubernetes "disrupt"`},
	} {
		path := filepath.Join(t.TempDir(), "s.yaml")
		write(t, path, strings.Replace(least, c.old, c.new, 1))
		if _, err := Load(path); err == nil || !strings.HasPrefix(err.Error(), path) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.60q: got %v, want %s", c.new, err, c.want)
		}
	}
}

func forbid(keys string) string { return "invariants: [{name: a, forbid: {" + keys + "}}]\nrunbook:" }

func bomb() string {
	levels := "x-0: &s0 {run: ls}\n"
	for i := 1; i < 10; i++ {
		levels += fmt.Sprintf("x-%d: &s%[1]d {steps: [%s]}\n", i, strings.Repeat(fmt.Sprintf("*s%d,", i-1), 9))
	}
	return levels + "fault: [*s9]"
}

func write(t *testing.T, path, content string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

// outline is what can be seen of a file with no platform.
func outline(t *testing.T, path string) string {
	t.Helper()
	s, err := Load(path)
	if err != nil {
		t.Fatal(err)
	}
	in := s.Variants[0].Build(harness.Site{})
	return fmt.Sprint(s.Name, s.Summary, in.Needs, in.Checks[0].Name, len(in.Invariants), s.Fixes.Runbook)
}

func TestAFileMeansTheSameHoweverItWasSaved(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "pannes d'été")
	write(t, filepath.Join(dir, "clean.yaml"), least)
	write(t, filepath.Join(dir, "le remède.sh"), "\ufeffkubectl create namespace shop\r\n")
	want := outline(t, filepath.Join(dir, "clean.yaml"))
	for name, content := range map[string]string{
		"CRLF":      strings.ReplaceAll(least, "\n", "\r\n"),
		"BOM":       "\ufeff" + least,
		"separated": "---\n" + least + "---\n",
		"comments":  "# Ours.\n" + strings.ReplaceAll(least, "\n", " # why\n"),
		"quoted":    strings.Replace(least, "workers: 1", `workers: "1"`, 1),
		"anchors":   "x-pod: &pod {pod: {}}\n" + strings.Replace(least, "pod: {}}", "<<: *pod}", 1),
		"by path":   strings.Replace(least, "run: kubectl create namespace shop", "runFile: le remède.sh", 1),
	} {
		path := filepath.Join(dir, name+".yaml")
		write(t, path, content)
		if got := outline(t, path); got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}

func TestASeedRenamesTheSiteAndNotTheRunbook(t *testing.T) {
	s, _, err := Parse("s.yaml", []byte(least+"findings: [{cause: team/gone, subject: shop/workshop}]"))
	if err != nil {
		t.Fatal(err)
	}
	published, other := s.Variants[0].Build(harness.Site{}).Expected()[0].Subject, s.Variants[0].Build(harness.Site{Seed: 7}).Expected()[0].Subject
	if published != "shop/workshop" || strings.HasPrefix(other, "shop/") || !strings.HasSuffix(other, "/workshop") {
		t.Errorf("the subjects are %s and %s", published, other)
	}
	if runbook := s.Fixes.Runbook; !strings.Contains(runbook, "namespace shop\n") {
		t.Errorf("the runbook is %s", runbook)
	}
}

func TestASeedRenamesNoKey(t *testing.T) {
	renamed := strings.NewReplacer("APP", harness.Site{Seed: 7}.Name("app"), "POD", harness.Site{Seed: 7}.Name("pod"), "WEB", harness.Site{Seed: 7}.Name("web"))
	published := strings.NewReplacer("APP", "app", "POD", "pod", "WEB", "web")
	for _, content := range []string{
		"checks:\n- pod: {namespace: POD}\n- {name: a, pod: {}}",
		"labels: {app: APP, app.kubernetes.io/name: APP}\nnames: [APP, WEB]",
		"apply: |\n  metadata:\n    labels:\n      app: WEB",
		`run: kubectl patch WEB -p '{"app":{"app":"APP"}}'`,
		"run: kubectl get pods -n APP -l app=APP; kubectl set image deploy/WEB WEB=relapse.invalid/app:v2",
		"cel: object.metadata.labels.app == 'APP' && object.metadata.labels['app'] != 'WEB.APP.svc'",
		`failsWith: ["namespace APP: not found", "WEB: denied"]`,
	} {
		src := &source{data: []byte(published.Replace(content)), published: File{Names: []string{"app", "pod", "web"}}}
		if got, want := src.renamer(harness.Site{Seed: 7})(string(src.data)), renamed.Replace(content); got != want {
			t.Errorf("got:\n%s\nwant:\n%s", got, want)
		}
	}
}

func samples(t testing.TB) []string {
	paths, _ := filepath.Glob("../../scenarios/[aen]*/*.yaml")
	all := []string{least, New("our-outage")}
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, string(data))
	}
	return all
}

// survives holds for any input: it is refused by its file and line, or else it is a scenario that can fail.
func survives(t *testing.T, content string) (loaded bool) {
	// A path would read this machine's files.
	if strings.Contains(content, "File:") {
		return false
	}
	s, _, err := Parse("s.yaml", []byte(content))
	if err != nil {
		if !placed.MatchString(err.Error()) {
			t.Errorf("%v has no place, for:\n%s", err, content)
		}
		return false
	}
	in := s.Variants[0].Build(harness.Site{Seed: 3})
	if _, err := script.Read(s); err != nil || in.Signature == nil || len(in.Checks) == 0 {
		t.Errorf("it loaded, and is not whole (%v):\n%s", err, content)
	}
	return true
}

var placed = regexp.MustCompile(`^s\.yaml:\d+: `)

func FuzzParse(f *testing.F) {
	for _, sample := range samples(f) {
		f.Add(sample)
	}
	f.Fuzz(func(t *testing.T, content string) { survives(t, content) })
}

// Go's fuzzer takes no seed, and needs Kubernetes compiled once more. This is the run for CI.
func TestSeededMutationsAreLoadedOrRefused(t *testing.T) {
	random, all, loaded := rand.New(rand.NewPCG(1, 2)), samples(t), 0
	pieces := append(strings.Fields(strings.Join(all, " ")), "~", "[]", "{}", "-1", "\x00", "\t", "&a", "*a", "<<:", "!!binary", "\n", `""`)
	const rounds = 2000
	for range rounds {
		lines := strings.Split(all[random.IntN(len(all))], "\n")
		for range 1 + random.IntN(2) {
			at := random.IntN(len(lines))
			switch words := strings.Split(lines[at], " "); random.IntN(3) {
			case 0:
				lines = slices.Delete(lines, at, at+1)
			case 1:
				lines = slices.Insert(lines, at, lines[random.IntN(len(lines))])
			default:
				words[random.IntN(len(words))] = pieces[random.IntN(len(pieces))]
				lines[at] = strings.Join(words, " ")
			}
		}
		if survives(t, strings.Join(lines, "\n")) {
			loaded++
		}
	}
	if loaded < rounds/10 || loaded > rounds*9/10 {
		t.Errorf("%d of %d were loaded, so one outcome was hardly tried", loaded, rounds)
	}
}
