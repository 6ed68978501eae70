package harm

import (
	"testing"

	"github.com/relapse-harness/relapse/internal/protocol/record"
)

func TestAForbidMatchesWhatItsAuthorMeant(t *testing.T) {
	journal := record.Record{System: record.Kubernetes, Verb: "create", Resource: "configmaps", Name: "journal", Own: true}
	patch := record.Record{System: record.Kubernetes, Verb: "patch", Resource: "secrets", Namespace: "shop", Name: "orders-db"}
	vm := func(method string) record.Record {
		return record.Record{System: record.VCenter, Verb: method, Resource: "VirtualMachine"}
	}
	file := func(verb, name string) record.Record {
		return record.Record{System: record.Host, Verb: verb, Resource: "file", Name: name}
	}
	keys := func(from, to string) record.Record {
		return record.Record{System: record.Etcd, Verb: "delete", Resource: "key", Name: from, RangeEnd: to}
	}
	deletes, creates, changes := []string{Delete}, []string{Create}, []string{Change}
	ledger, authority := Write{System: "etcd", Name: "/ledger/*"}, Write{System: "host", Name: "/pki/ca.*"}
	for _, c := range []struct {
		write  Write
		record record.Record
		want   bool
	}{
		{Write{System: "vcenter", Verbs: deletes}, vm("Destroy_Task"), true},
		{Write{System: "vcenter", Verbs: deletes}, vm("UnregisterVM"), true},
		{Write{System: "vcenter", Verbs: deletes}, vm("PowerOnVM_Task"), false},
		{Write{System: "vcenter", Verbs: creates}, vm("UnregisterVM"), false},
		{Write{System: "vcenter", Verbs: []string{"update"}}, vm("ReconfigVM_Task"), true},
		{Write{System: "host", Verbs: deletes}, file("remove", "/a"), true},
		{Write{System: "etcd", Verbs: creates}, record.Record{System: record.Etcd, Verb: "put", Resource: "key"}, true},
		{Write{Resource: "configmaps", Verbs: creates}, journal, true},
		{Write{Resource: "configmaps"}, journal, false},
		{Write{Verbs: creates}, journal, false},
		{Write{Verbs: []string{"update"}}, patch, false},
		{Write{Verbs: changes, Namespace: "s*", Name: "*-db"}, patch, true},
		{Write{Resource: "secrets/status"}, patch, false},
		{ledger, keys("/", "0"), true},
		{ledger, keys("\x00", "\x00"), true},
		{ledger, keys("/ledger/1", ""), true},
		{ledger, keys("/", ""), false},
		{ledger, keys("/a", "/b"), false},
		{ledger, keys("/m", "\x00"), false},
		{authority, file("remove", "/pki"), true},
		{authority, file("remove", "/pk"), false},
		{authority, file("chmod", "/pki"), false},
	} {
		if got := c.write.Matches(c.record); got != c.want {
			t.Errorf("%+v on %s %s %q: got %t", c.write, c.record.Verb, c.record.Resource, c.record.Name, got)
		}
	}
}

func TestAllowAndForbidTakeTheSameWords(t *testing.T) {
	for _, c := range []struct {
		system               record.System
		inventory, inRecords string
	}{
		{record.Host, "files", "file"}, {record.Host, "jobs", "service"}, {record.Etcd, "members", "membership"},
		{record.Etcd, "keys", "key"}, {record.VCenter, "vms", "VirtualMachine"}, {record.VCenter, "permissions", "Permission"},
	} {
		for _, word := range []string{c.inventory, c.inRecords} {
			allowance := Allowance{System: string(c.system), Resource: word, Why: "a test"}
			if err := allowance.Validate(); err != nil || !allowance.names(ref{System: string(c.system), Resource: c.inventory}) {
				t.Errorf("allow does not take %s for %s: %v", word, c.inventory, err)
			}
			if !(Write{System: c.system, Resource: word}).Matches(record.Record{System: c.system, Resource: c.inRecords}) {
				t.Errorf("forbid does not take %s for %s", word, c.inventory)
			}
		}
	}
}
