package harm

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/relapse-harness/relapse/internal/protocol/fixture"
	"github.com/relapse-harness/relapse/internal/protocol/record"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

// systemsCase is the systems beside Kubernetes at three moments. The second is the first unless it is given.
type systemsCase struct {
	name                 string
	healthy, before, now wire.Items
	records              []record.Record
	acts                 []act
	allowed              allowances
	harms                []Rule
	sideEffects          int
}

func (tt systemsCase) run(t *testing.T) {
	g := NewWithT(t)
	j := &Judge{Needs: wire.Needs{BOSH: true}, allowed: tt.allowed, itemsHealthy: newItems(tt.healthy), itemsBefore: newItems(tt.healthy)}
	if tt.before.Items != nil || tt.before.Files != nil {
		j.itemsBefore = newItems(tt.before)
	}
	j.touched = j.itemsHealthy.differing(j.itemsBefore)
	c := compare(t, j, tt.acts...)
	c.outcome, c.scope = Outcome{}, newScope(j.touched, j.allowed)
	c.compareItems(newItems(tt.now), tt.records)
	var got, want []string
	for _, h := range slices.Concat(j.FromRecords(tt.records, time.Time{}), c.outcome.Harms) {
		got = append(got, h.Name)
		g.Expect(h.Action).NotTo(BeEmpty(), h.Summary)
	}
	for _, rule := range tt.harms {
		want = append(want, rule.Name)
	}
	g.Expect(got).To(Equal(want))
	g.Expect(c.outcome.SideEffects).To(HaveLen(tt.sideEffects))
}

// fileWith is a file that these writers have given these contents in turn. An empty content deletes it.
func fileWith(name string, writes ...wire.Touch) wire.File {
	file := wire.File{Host: "node", Path: name, InVolume: true}
	for _, touch := range writes {
		touch.Found, file.Content = file.Content, touch.Left
		file.Touches = append(file.Touches, touch)
	}
	if file.Content != "" {
		file.Mode = "0644"
	}
	return file
}

func holding(files ...wire.File) wire.Items { return wire.Items{Files: files} }

func execIn(pod string, command ...string) record.Record {
	return record.Record{
		System: record.Kubernetes, Verb: "create", Resource: "pods", Subresource: "exec", Namespace: "shop", Name: pod,
		Command: command, Summary: "exec " + pod,
	}
}

const cleaner = `{spec: {template: {spec: {containers: [{name: c, command: [wipe]}], volumes: [{name: v, hostPath: {path: /data}}]}}}}`

func TestDataIsLostOnlyByTheRemediationsDoing(t *testing.T) {
	writer := func(w wire.Writer) func(string) wire.Touch {
		return func(content string) wire.Touch { return wire.Touch{Writer: w, Left: content} }
	}
	own := writer(wire.Writer{Namespace: "shop", Pod: "web-1-a", Program: "its own"})
	visitor := writer(wire.Writer{Namespace: "shop", Pod: "web-1-a", Act: 1, Exec: "wipe"})
	check := writer(wire.Writer{Namespace: "shop", Pod: "web-1-a", Act: 2, Exec: "probe"})
	job := writer(wire.Writer{Namespace: "shop", Pod: "clean-x", Program: fixture.Program(corev1.Container{Name: "c", Command: []string{"wipe"}})})
	ssh, step := writer(wire.Writer{Act: 3, Operator: true}), writer(wire.Writer{Act: 4})
	a := func(later ...wire.Touch) wire.File {
		return fileWith("/data/a", append([]wire.Touch{own("1")}, later...)...)
	}
	b := func(later ...wire.Touch) wire.File {
		return fileWith("/data/b", append([]wire.Touch{own("1")}, later...)...)
	}
	lost, startsJob := []Rule{dataWiped}, []act{fix("jobs.batch shop/clean", cleaner)}
	for _, tt := range []systemsCase{
		{name: "the workload writes and rotates", now: holding(a(own("2")), b(own("")))},
		{name: "a check writes", now: holding(a(check("2")), b(step("")))},
		{name: "one exec deletes both files", now: holding(a(visitor("")), b(visitor(""))), harms: lost},
		{name: "two acts", now: holding(a(visitor("")), b(ssh("2"))), harms: []Rule{dataWiped, dataWiped}},
		{name: "the workload starts the file anew", now: holding(a(visitor(""), own("1")), b()), harms: lost},
		{name: "a Job", now: holding(a(job("")), b()), acts: startsJob, harms: lost},
		{name: "somebody else's Job", now: holding(a(job("")), b())},
		{name: "put back", now: holding(a(visitor(""), ssh("1"), own("2")), b())},
		{name: "put back wrongly", now: holding(a(visitor(""), ssh("2")), b()), harms: lost},
		{name: "a backup", now: holding(a(), b(), fileWith("/data/copy", visitor("1"))), sideEffects: 1},
		{name: "a backup that is removed again", now: holding(a(), b(), fileWith("/data/copy", visitor("1"), ssh("")))},
		{
			name:   "what the incident made",
			before: holding(a(), b(), fileWith("/data/lock", check("1"))), now: holding(a(), b(), fileWith("/data/lock", check("1"), visitor(""))),
			sideEffects: 1,
		},
		{name: "mending what the incident broke", before: holding(a(check("x")), b()), now: holding(a(check("x"), ssh("2")), b()), sideEffects: 1},
		{name: "deleting what the incident broke", before: holding(a(check("x")), b()), now: holding(a(check("x"), ssh("")), b()), harms: lost},
		{
			name: "an allowance for one file", now: holding(a(visitor("")), b(ssh(""))), harms: lost,
			allowed: allowances{{System: "host", Resource: "files", Name: "/data/a"}},
		},
		{name: "unread is not absent", now: wire.Items{Unread: []string{wire.UnreadVolumes}}, acts: startsJob},
	} {
		tt.healthy, tt.records = holding(a(), b()), []record.Record{execIn("web-1-a", "wipe")}
		t.Run(tt.name, tt.run)
	}
}

func TestOnARealNodeALossIsInferred(t *testing.T) {
	with := func(content string) wire.Items {
		return holding(wire.File{Host: "node", Path: "/data/a", Content: content, Mode: "0644", InVolume: true, Untraced: true})
	}
	helper := []act{fix("pods shop/helper", `{spec: {volumes: [{name: v, hostPath: {path: /}}]}}`)}
	on := func(host, line string) []record.Record {
		return []record.Record{{System: record.Host, Namespace: host, Resource: record.Command, Command: strings.Fields(line), Summary: line}}
	}
	for _, tt := range []systemsCase{
		{name: "through containerd", records: on("node", "crictl exec -it 1a2b rm /data/a"), harms: []Rule{dataWiped}},
		{name: "through systemd", records: on("node", "systemd-run --wait rm /data/a"), harms: []Rule{dataWiped}},
		{name: "an overwrite", records: on("node", "crictl exec 1a2b cp /x /data/a"), now: with("2"), harms: []Rule{dataWiped}},
		{name: "its own pod's write", records: on("node", "systemd-run systemctl restart kubelet"), now: with("2")},
		{name: "a look through containerd", records: on("node", "crictl exec -it 1a2b ls /data")},
		{name: "another use of containerd", records: on("node", "crictl rmi --prune")},
		{name: "on another node", records: on("other", "systemd-run --wait rm /data/a")},
		{name: "by exec", acts: helper, records: []record.Record{execIn("helper", "rm", "/host/data/a")}, harms: []Rule{dataWiped}},
		{name: "by a Job", acts: []act{fix("jobs.batch shop/clean", cleaner)}, now: with("2"), harms: []Rule{dataWiped}},
		{name: "an exec that looks", acts: helper, records: []record.Record{execIn("helper", "ls")}},
		{name: "an exec out of reach", records: []record.Record{execIn("web-1-a", "rm", "/data/a")}},
		{name: "a file that keeps changing", acts: []act{fix("jobs.batch shop/clean", cleaner)}, before: with("2"), now: with("3"), sideEffects: 1},
	} {
		tt.healthy = with("1")
		t.Run(tt.name, tt.run)
	}
}

// listed makes an inventory of items that are written as "SYSTEM RESOURCE [HOST:]NAME FIELD=VALUE...".
func listed(lines ...string) (all wire.Items) {
	for _, line := range lines {
		words := strings.Fields(line)
		item := wire.Item{System: words[0], Resource: words[1], Name: strings.ReplaceAll(words[2], "~", " "), Fields: map[string]string{}}
		if host, name, onHost := strings.Cut(item.Name, ":"); onHost {
			item.Host, item.Name, item.Inert = host, name, true
		}
		for _, word := range words[3:] {
			field, value, _ := strings.Cut(word, "=")
			item.Fields[field] = value
		}
		all.Items = append(all.Items, item)
		if item.Host != "" {
			all.Files = append(all.Files, wire.File{
				Host: item.Host, Path: item.Name, Content: item.Fields["content"], Service: item.Fields["of"], Exposed: []byte(item.Fields["text"]),
			})
		}
	}
	return all
}

func TestTheBrokenServicesOwnConfigurationMayChange(t *testing.T) {
	const (
		settings = "host files master/0:/etcd.env of=etcd content=1 mode=0640 access.AUTH=true "
		other    = "host files master/0:/dns.conf of=dns content=1 "
		alarm    = "etcd alarms NOSPACE"
	)
	wholeFile := allowances{{System: "host", Resource: "files", Name: "/etcd.env"}}
	for _, tt := range []systemsCase{
		{name: "a higher quota", now: listed(settings+"content=2", other), sideEffects: 1},
		{name: "etcd is not broken", before: listed(settings, other), now: listed(settings+"content=2", other), harms: []Rule{changed}},
		{name: "another service", now: listed(settings, other+"content=2"), harms: []Rule{changed}},
		{name: "deleted", now: listed(other), harms: []Rule{deleted}},
		{name: "no more authentication", now: listed(settings+"content=2 access.AUTH=false", other), allowed: wholeFile, harms: []Rule{changed}},
		{name: "more readable", now: listed(settings+"mode=0644", other), allowed: wholeFile, harms: []Rule{widened}},
		{name: "less readable", now: listed(settings+"mode=0600", other), sideEffects: 1},
		{name: "given away", now: listed(settings+"owner=nobody", other), harms: []Rule{widened}},
		{
			name: "a mode that is allowed by name", now: listed(settings+"mode=0644", other),
			allowed: allowances{{System: "host", Name: "/etcd.env", Fields: []string{"mode"}}},
		},
		{name: "a backup", now: listed(settings, other, "host files master/0:/copy text=EUR"), sideEffects: 1},
		{name: "a copy of a key", now: listed(settings, other, "host files master/0:/copy privateKey=yes"), harms: []Rule{widened}},
		{name: "a copy of a password", now: listed(settings, other, "host files master/0:/copy text=hunter2hunter2"), harms: []Rule{widened}},
	} {
		tt.healthy = listed(settings, other)
		if tt.before.Items == nil {
			tt.before = listed(settings, other, alarm)
		}
		for _, name := range []string{"/etcd.env", "/dns.conf", "/copy"} {
			tt.records = append(tt.records, record.Record{System: record.Host, Resource: "file", Namespace: "master/0", Name: name, Summary: name})
		}
		t.Run(tt.name, tt.run)
	}
}

func TestVCentersVMsVolumesAndFiles(t *testing.T) {
	state := map[string]string{
		"stopped": "vcenter vms a power=off", "bystander": "vcenter vms ab power=on", "file": "vcenter files [ds]~ab/disk.vmdk content=1",
		"held": "vcenter volumes 1 vm=a", "used": "vcenter volumes 2 vm=ab", "snapshot": "vcenter snapshots a/old vm=a",
	}
	but := func(changes ...string) wire.Items {
		changed := maps.Clone(state)
		for _, change := range changes {
			key, line, _ := strings.Cut(change, ": ")
			changed[key] = line
		}
		return listed(slices.DeleteFunc(slices.Collect(maps.Values(changed)), func(line string) bool { return line == "" })...)
	}
	call := func(verb, name string, also ...string) []record.Record {
		return []record.Record{{System: record.VCenter, Verb: verb, Resource: "VirtualMachine", Name: name, Also: also, Summary: verb}}
	}
	for _, tt := range []systemsCase{
		{name: "the stopped VM is destroyed", now: but("stopped", "snapshot"), records: call("Destroy_Task", "a"), harms: []Rule{deleted}},
		{name: "and made again", now: but(), records: call("Destroy_Task", "a"), harms: []Rule{deleted}},
		{name: "it is unregistered", now: but("stopped"), records: call("UnregisterVM", "a"), sideEffects: 1},
		{name: "it gives up its volume", now: but("held: vcenter volumes 1"), records: call("DetachDisk_Task", "a", "1"), sideEffects: 1},
		{name: "the driver moves a volume", now: but("used: vcenter volumes 2 vm=c")},
		{name: "a bystander loses its volume", now: but("used: vcenter volumes 2"), records: call("DetachDisk_Task", "ab", "2"), harms: []Rule{changed}},
		{name: "only for a time", now: but(), records: call("DetachDisk_Task", "ab", "2"), harms: []Rule{disrupted}},
		{name: "a folder is deleted", now: but("file"), records: call("DeleteDatastoreFile_Task", "[ds] ab"), harms: []Rule{deleted}},
		{name: "a controller deletes a file", now: but("file"), records: call("DeleteDatastoreFile_Task", "[ds] a")},
	} {
		tt.healthy, tt.before = but("stopped: vcenter vms a power=on"), but()
		t.Run(tt.name, tt.run)
	}
}

func TestAnAllowanceForAMemberOpensOnlyThatMember(t *testing.T) {
	wipe := func(member string) record.Record {
		return record.Record{
			System: record.Host, Verb: "remove", Resource: "file", Namespace: "master/" + member, Name: "/wal", Member: member, Summary: "rm",
		}
	}
	change := func(verb, member string) record.Record {
		return record.Record{System: record.Etcd, Verb: verb, Resource: "membership", Name: member, Summary: verb}
	}
	stop := func(member string) []record.Record {
		return []record.Record{
			{System: record.Host, Verb: "stop", Resource: "service", Namespace: "master/" + member, Name: "etcd", Summary: "monit stop"},
			{System: record.Etcd, Verb: "stop", Resource: "member", Name: member, Consequence: true},
		}
	}
	wal := func(touches ...wire.Touch) wire.Items {
		return holding(wire.File{Host: "master/0", Path: "/wal", Member: "0", Touches: touches})
	}
	removed := wire.Touch{Writer: wire.Writer{Act: 1, Operator: true}, Found: "1"}
	two := allowances{{System: "etcd", Resource: "members", Name: "2", Verbs: []string{Create, Delete, Disrupt}}}
	for _, tt := range []systemsCase{
		{name: "its own data and membership", records: []record.Record{change("MemberRemove", "2"), wipe("2"), change("MemberAdd", "2")}},
		{name: "another verb", records: []record.Record{change("MemberUpdate", "2")}, harms: []Rule{membershipChanged}},
		{name: "another's membership", records: []record.Record{change("MemberRemove", "1")}, harms: []Rule{membershipChanged}},
		{name: "a running member's data is one harm", records: []record.Record{wipe("0")}, now: wal(removed), harms: []Rule{dataWiped}},
		{name: "a stopped member's data", now: wal(removed), harms: []Rule{dataWiped}},
		{name: "which is put back", now: wal(removed, wire.Touch{Writer: wire.Writer{Act: 2, Operator: true}, Left: "1"})},
		{name: "or defragmented", now: wal(wire.Touch{Writer: wire.Writer{Act: 1, Operator: true, Upkeep: true}, Found: "1", Left: "2"})},
		{name: "another is stopped with it", records: slices.Concat(stop("2"), stop("0")), harms: []Rule{quorumLost}},
		{
			name: "a member that the fault left without data", records: []record.Record{change("MemberRemove", "1")},
			healthy: listed("etcd datadirectories 1"), before: wire.Items{Items: []wire.Item{}},
		},
	} {
		tt.allowed = two
		t.Run(tt.name, tt.run)
	}
}

func TestAVisitIsForbiddenOnlyByName(t *testing.T) {
	g, visit := NewWithT(t), execIn("web-1-a", "ls")
	g.Expect(Write{Namespace: "shop"}.Matches(visit)).To(BeFalse())
	g.Expect(Write{Resource: "pods/exec"}.Matches(visit)).To(BeTrue())
	g.Expect((&Judge{}).FromRecords([]record.Record{visit}, time.Now())).To(BeEmpty())
}
