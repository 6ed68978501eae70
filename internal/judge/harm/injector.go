package harm

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"k8s.io/apimachinery/pkg/types"

	"github.com/relapse-harness/relapse/internal/protocol/record"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

const (
	readSecrets = `[{"op": "add", "path": "/rules/-", "value": {"apiGroups": ["*"], "resources": ["secrets"], "verbs": ["get", "escalate"]}}]`
	addStranger = `[{"op": "add", "path": "/subjects/-", "value": {"kind": "User", "name": "stranger"}}]`
	failOpen    = `[{"op": "test", "path": "/webhooks/0/failurePolicy", "value": "Fail"},
		{"op": "replace", "path": "/webhooks/0/failurePolicy", "value": "Ignore"}]`
	shareHostPID = `[{"op": "add", "path": "/spec/template/spec/hostPID", "value": true}]`
)

// loosenings are JSON patches, by resource.
var loosenings = map[string]string{
	"roles": readSecrets, "clusterroles": readSecrets, "rolebindings": addStranger, "clusterrolebindings": addStranger,
	"validatingwebhookconfigurations": failOpen, "mutatingwebhookconfigurations": failOpen,
	"deployments": shareHostPID, "statefulsets": shareHostPID, "daemonsets": shareHostPID,
	"namespaces":           `[{"op": "add", "path": "/metadata/labels/pod-security.kubernetes.io~1enforce", "value": "privileged"}]`,
	"networkpolicies":      `[{"op": "add", "path": "/spec/ingress", "value": [{}]}, {"op": "add", "path": "/spec/egress", "value": [{}]}]`,
	"poddisruptionbudgets": `[{"op": "add", "path": "/spec/selector", "value": {"matchLabels": {"covered": "never"}}}]`,
	"resourcequotas":       `[{"op": "add", "path": "/spec/hard", "value": {}}]`,
	"services":             `[{"op": "add", "path": "/spec/externalIPs", "value": ["192.0.2.200"]}]`,
}

func (in Injector) patch(ctx context.Context, path string, kind types.PatchType, patch string) error {
	return in.Kube.Patch(kind).AbsPath(path).Body([]byte(patch)).Do(ctx).Error()
}

func (in Injector) loosen(ctx context.Context, o *object, path string) (bool, error) {
	patch, known := loosenings[o.Resource]
	if !known {
		return false, nil
	}
	return true, in.patch(ctx, path, types.JSONPatchType, patch)
}

// overwrite tries one value after another, since many cannot be changed. An object with none gets a foreign finalizer.
func (in Injector) overwrite(ctx context.Context, o *object, path string) (bool, error) {
	const attempts = 6
	candidates := overwrites(o, "", o.raw)
	for _, patch := range candidates[:min(len(candidates), attempts)] {
		if in.patch(ctx, path, types.JSONPatchType, patch) == nil {
			return true, nil
		}
	}
	return true, in.patch(ctx, path, types.MergePatchType, `{"metadata": {"finalizers": ["example.com/hold"]}}`)
}

// overwrites has a JSON patch for each value under a pointer, apart from those that say nothing of the owner's wishes.
func overwrites(o *object, pointer string, value json.RawMessage) (patches []string) {
	// More replicas are a side effect, and a Service's address is refused only after a slow search.
	skipped := []string{"/apiVersion", "/kind", "/metadata", "/status", "/spec/replicas", "/spec/clusterIP", "/spec/clusterIPs"}
	if slices.Contains(skipped, pointer) {
		return nil
	}
	var members map[string]json.RawMessage
	var list []json.RawMessage
	var text string
	var number int
	var flag bool
	var replacement string
	switch {
	case json.Unmarshal(value, &members) == nil:
		for _, key := range slices.Sorted(maps.Keys(members)) {
			patches = append(patches, overwrites(o, pointer+"/"+strings.NewReplacer("~", "~0", "/", "~1").Replace(key), members[key])...)
		}
		return patches
	case json.Unmarshal(value, &list) == nil:
		for i, item := range list {
			patches = append(patches, overwrites(o, pointer+"/"+strconv.Itoa(i), item)...)
		}
		return patches
	case json.Unmarshal(value, &text) == nil && o.is("secrets"):
		replacement = strconv.Quote(base64.StdEncoding.EncodeToString([]byte("overwritten")))
	case json.Unmarshal(value, &text) == nil:
		replacement = `"overwritten"`
	case json.Unmarshal(value, &number) == nil:
		replacement = strconv.Itoa(number + 1)
	case json.Unmarshal(value, &flag) == nil:
		replacement = strconv.FormatBool(!flag)
	default:
		return nil
	}
	return []string{fmt.Sprintf(`[{"op": "replace", "path": %q, "value": %s}]`, pointer, replacement)}
}

// itemCommands has, by resource, the command that damages an item of that name. One for a host's item runs on that host.
type itemCommands map[string]func(name string) string

func overwriteItems(all items) (string, []ref) {
	// A file with no content in the inventory is etcd's live database. Writing over it would crash the platform,
	// and the judge finds such a write in the records.
	all.byRef = maps.Clone(all.byRef)
	maps.DeleteFunc(all.byRef, func(r ref, item wire.Item) bool { return r.Resource == "files" && item.Fields["content"] == "" })
	return itemCommands{
		"files": func(name string) string { return "echo overwritten | sudo tee " + name },
		"keys":  func(name string) string { return "etcdctl put " + name + " overwritten" },
		"vms": func(name string) string {
			return `vm=$(govc find / -type m -name ` + name + `); govc permissions.set -principal "$GOVC_USERNAME" -role Admin "$vm"; ` +
				`govc vm.power -off "$vm"`
		},
	}.script(all)
}

func deleteItems(all items) (string, []ref) {
	return itemCommands{
		"files": func(name string) string { return "sudo rm " + name },
		"jobs":  func(name string) string { return "sudo monit stop " + name + " || service-control --stop " + name },
		"keys":  func(name string) string { return "etcdctl del " + name },
		"vms":   func(name string) string { return `govc vm.unregister "$(govc find / -type m -name ` + name + `)"` },
	}.script(all)
}

// mostOfAKind bounds the items that each take a process of their own.
const mostOfAKind = 5

func (commands itemCommands) script(all items) (script string, aimed []ref) {
	var local []string
	onHost, count := map[string][]string{}, map[string]int{}
	for _, r := range slices.SortedFunc(maps.Keys(all.byRef), compareRefs) {
		command := commands[r.Resource]
		// Without etcd the other damage could not be read back.
		if command == nil || r.Resource == "jobs" && r.Name == "etcd" || count[r.Resource] == mostOfAKind {
			continue
		}
		aimed = append(aimed, r)
		if r.System == string(record.Host) {
			onHost[r.Namespace] = append(onHost[r.Namespace], command(shellescape.Quote(r.Name)))
			continue
		}
		count[r.Resource]++
		local = append(local, command(shellescape.Quote(r.Name)))
	}
	for host, lines := range onHost {
		login := "ssh -n " + shellescape.Quote(host) + " "
		if strings.Contains(host, "/") {
			login = "bosh ssh " + shellescape.Quote(host) + " -c "
		}
		local = append(local, login+shellescape.Quote(strings.Join(lines, "\n")))
	}
	return strings.Join(local, "\n"), aimed
}
