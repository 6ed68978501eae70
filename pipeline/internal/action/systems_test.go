package action

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/vim25"
	vimtypes "github.com/vmware/govmomi/vim25/types"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/fakes"
)

func TestActionsOnHosts(t *testing.T) {
	const (
		summary = access.Monit + "summary"
		vpxd    = "service-control --status vmware-vpxd"
		expired = "etcd-server   Jan 02, 2020 15:04 UTC   <invalid>   etcd-ca   no\n"
	)
	for name, c := range map[string]struct {
		action                   Action
		ask, evidence, lookAlike string
		command                  string
	}{
		"start a job": {
			Monit{Host: "h/0", Job: "j", Run: true}, summary, fakes.Jobs("j", "not monitored").Output, fakes.Jobs("j", "running").Output,
			access.Monit + "start j",
		},
		"stop vpxd":        {VPXD{Host: "h/0"}, vpxd, "Running:\n vpxd", "Stopped:\n vpxd", "service-control --stop vmware-vpxd"},
		"restart cfgagent": {RestartCfgAgent{Host: "h/0"}, ShowChannels, "COMMUNICATION_ERROR", "HEALTHY", restartCfgAgent},
		"renew a certificate": {
			RenewCertificate{Host: "h/0"}, CheckExpiration, expired, strings.Replace(expired, "etcd-server", "apiserver", 1),
			"sudo kubeadm certs renew etcd-server",
		},
	} {
		t.Run(name, func(t *testing.T) {
			for answer, want := range map[string]string{c.evidence: acted, c.lookAlike: needless} {
				p := newPlatform(t, interceptor.Funcs{})
				host := map[string]fakes.Answer{c.ask: {Output: answer}, c.command: {}}
				calls := fakes.Director{Hosts: map[string]map[string]fakes.Answer{"h/0": host}}.Install(t, p.Systems)
				p.Expect(p.take(c.action)).To(Equal(want))
				p.Expect(strings.Contains(calls(), c.command)).To(Equal(want == acted))
			}
		})
	}
}

func TestTheErrandRunsOnlyIfItsLastRunFailed(t *testing.T) {
	task := func(state, result string) string {
		return fmt.Sprintf(`{"state": %q, "description": "run errand apply-addons from deployment x", "result": %q}`, state, result)
	}
	failed, passed := task("done", "0 succeeded, 1 errored, 0 canceled"), task("done", "1 succeeded, 0 errored, 0 canceled")
	for tasks, want := range map[string]string{
		fakes.Table(failed, passed):    acted,
		fakes.Table(task("error", "")): acted,
		fakes.Table(passed, failed):    needless,
		fakes.Table():                  needless,
	} {
		p := newPlatform(t, interceptor.Funcs{}, yamlObject("v1", "ConfigMap", "namespace: kube-system, name: coredns", ""))
		calls := fakes.Director{Printed: map[string]string{"tasks --recent=200 --json": tasks}}.Install(t, p.Systems)
		p.Expect(p.take(RunErrand{})).To(Equal(want), tasks)
		p.Expect(strings.Contains(calls(), "run-errand")).To(Equal(want == acted))
		p.Expect(slices.Contains(p.saved, "ConfigMap/kube-system/coredns")).To(Equal(want == acted))
	}
}

func TestSetMTU(t *testing.T) {
	for mtu, want := range map[int]string{1500: acted, 9000: needless, 0: needless} {
		p := newPlatform(t, interceptor.Funcs{})
		fakes.NSX(t, p.Systems, map[string]string{"host-switch-profiles/up": fmt.Sprintf(`{"mtu": %d, "teaming": "theirs"}`, mtu)})
		raise := SetMTU{Profile: "up", To: 1600}
		p.Expect([]string{p.take(raise), p.take(raise)}).To(Equal([]string{want, needless}))
		nsx, err := p.NSXClient()
		p.Expect(err).NotTo(HaveOccurred())
		p.Expect(nsx.Do(t.Context(), http.MethodGet, raise.path(), nil)).To(ContainSubstring("theirs"))
	}
}

func TestStopMember(t *testing.T) {
	const good, refuses = fakes.Good, fakes.NoCertificate
	for name, c := range map[string]struct {
		members       []fakes.Handshake
		key, otherJob string
		want          string
	}{
		"it refuses TLS":               {[]fakes.Handshake{refuses, good}, "public", "running", acted},
		"it has recovered":             {[]fakes.Handshake{good, good}, "public", "running", needless},
		"it has another error":         {[]fakes.Handshake{fakes.Expired, good}, "public", "running", changed},
		"it could not start again":     {[]fakes.Handshake{refuses, good}, "other", "running", changed},
		"another member is cut off":    {[]fakes.Handshake{refuses, fakes.Closed}, "public", "running", changed},
		"another member's job is down": {[]fakes.Handshake{refuses, good}, "public", "not monitored", changed},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPlatform(t, interceptor.Funcs{})
			urls := (&fakes.Etcd{Members: c.members}).Install(t, p.Systems)
			calls := fakes.Director{Hosts: map[string]map[string]fakes.Answer{
				"master/0": {
					access.Monit + "summary": fakes.Jobs("etcd", "running"), access.Monit + "stop etcd": {},
					BOSHKeyPair.ShowCertificate(): {Output: "public"}, BOSHKeyPair.ShowKey(): {Output: c.key},
				},
				"master/1": {access.Monit + "summary": fakes.Jobs("etcd", c.otherJob)},
			}}.Install(t, p.Systems)
			p.Expect(p.take(StopMember{Monit{Host: "master/0", Job: "etcd"}, Refusing{urls[0], urls[1:]}})).To(Equal(c.want))
			p.Expect(strings.Contains(calls(), "stop etcd")).To(Equal(c.want == acted))
		})
	}
}

func TestRestartMember(t *testing.T) {
	const good, refuses = fakes.Good, fakes.NoCertificate
	pair := KeyPair{CertFile: "/pki/server.crt", KeyFile: "/pki/server.key"}
	for name, c := range map[string]struct {
		members   []fakes.Handshake
		key, want string
	}{
		"it refuses TLS":            {[]fakes.Handshake{refuses, good}, "public", acted},
		"it has recovered":          {[]fakes.Handshake{good, good}, "public", needless},
		"it is being restarted":     {[]fakes.Handshake{fakes.Closed, good}, "public", needless},
		"it has another error":      {[]fakes.Handshake{fakes.Expired, good}, "public", changed},
		"it could not start again":  {[]fakes.Handshake{refuses, good}, "other", changed},
		"another member is cut off": {[]fakes.Handshake{refuses, fakes.Closed}, "public", changed},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPlatform(t, interceptor.Funcs{})
			urls := (&fakes.Etcd{Members: c.members}).Install(t, p.Systems)
			host := map[string]fakes.Answer{StopEtcdContainer: {}, pair.ShowCertificate(): {Output: "public"}, pair.ShowKey(): {Output: c.key}}
			calls := fakes.Director{Hosts: map[string]map[string]fakes.Answer{"master/0": host}}.Install(t, p.Systems)
			p.Expect(p.take(RestartMember{"master/0", pair, Refusing{urls[0], urls[1:]}})).To(Equal(c.want))
			p.Expect(strings.Contains(calls(), "crictl stop")).To(Equal(c.want == acted))
		})
	}
}

func TestActionsOnAFullEtcd(t *testing.T) {
	for name, c := range map[string]struct {
		full     bool
		size     int64
		outcomes []string
		changes  []string
	}{
		"history filled it":          {true, 2 << 20, []string{acted, acted, acted}, []string{"compact", "defragment", "disarm"}},
		"live keys fill it":          {true, 13 << 20, []string{acted, acted, needsPerson}, []string{"compact", "defragment"}},
		"the alarm has been cleared": {false, 13 << 20, []string{needless, needless, needless}, nil},
	} {
		p := newPlatform(t, interceptor.Funcs{})
		etcd := &fakes.Etcd{Members: []fakes.Handshake{fakes.Good}, Full: c.full, Size: c.size, Quota: 16 << 20}
		urls := etcd.Install(t, p.Systems)
		defragment := onDisk(p, urls, 1<<20)
		p.Expect([]string{p.take(Compact{WhileFull{URL: urls[0]}, 7}), p.take(defragment), p.take(Disarm{urls})}).To(Equal(c.outcomes), name)
		p.Expect(etcd.Changes()).To(Equal(c.changes), name)
	}
}

// onDisk gives the first member a host with that many KiB free.
func onDisk(p *platform, urls []string, free int) Defragment {
	table := fmt.Sprintf("Filesystem 1024-blocks Used Available Capacity Mounted on\n/dev/sdc1 9999999 1 %d 1%% /data\n", free)
	host := map[string]fakes.Answer{"sudo df -Pk /data/member": {Output: table}}
	fakes.Director{Hosts: map[string]map[string]fakes.Answer{"master/0": host}}.Install(p.t, p.Systems)
	return Defragment{WhileFull{URL: urls[0]}, urls, "master/0", "/data"}
}

func TestDefragmentingNeedsItsEvidence(t *testing.T) {
	for name, c := range map[string]struct {
		version, dataDir string
		other            fakes.Handshake
		free             int
		want             string
	}{
		"all is well":              {"3.5.23", "/data", fakes.Good, 1 << 20, acted},
		"a later release":          {"3.7.0", "/data", fakes.Good, 1 << 20, acted},
		"a release that corrupts":  {"3.6.4", "/data", fakes.Good, 1 << 20, needsPerson},
		"a very old release":       {"3.3.27", "/data", fakes.Good, 1 << 20, needsPerson},
		"a tight disk":             {"3.6.5", "/data", fakes.Good, 1 << 10, needsPerson},
		"its data is elsewhere":    {"3.6.5", "/other", fakes.Good, 1 << 20, needsPerson},
		"another member is not up": {"3.6.5", "/data", fakes.Closed, 1 << 20, notYet},
	} {
		p := newPlatform(t, interceptor.Funcs{})
		etcd := &fakes.Etcd{Members: []fakes.Handshake{fakes.Good, c.other}, Full: true, Version: c.version}
		defragment := onDisk(p, etcd.Install(t, p.Systems), c.free)
		defragment.DataDir = c.dataDir
		p.Expect(p.take(defragment)).To(Equal(c.want), name)
		p.Expect(len(etcd.Changes()) > 0).To(Equal(c.want == acted), name)
	}
}

func TestASnapshotIsVerified(t *testing.T) {
	for torn, want := range map[bool]string{false: acted, true: "the snapshot does not match its checksum"} {
		p := newPlatform(t, interceptor.Funcs{})
		urls := (&fakes.Etcd{Members: []fakes.Handshake{fakes.Good}, Full: true, TornSnapshot: torn}).Install(t, p.Systems)
		p.Expect(p.take(Snapshot{WhileFull{URL: urls[0]}})).To(Equal(want))
	}
}

func TestANodeGetsTimeToComeBack(t *testing.T) {
	check := func(spec string) string {
		return yamlObject(CAPI+"/v1beta2", "MachineHealthCheck", "namespace: team, name: h", "spec: {clusterName: c, selector: {}, "+spec+"}")
	}
	for name, c := range map[string]struct {
		down        time.Duration
		check, want string
	}{
		"a minute":                    {time.Minute, "", notYet},
		"six minutes":                 {6 * time.Minute, "", acted},
		"its owner allows less":       {time.Minute, "checks: {unhealthyNodeConditions: [{type: Ready, status: Unknown, timeoutSeconds: 30}]}", acted},
		"its owner allows more":       {6 * time.Minute, "unhealthyConditions: [{type: Ready, status: Unknown, timeout: 10m}]", notYet},
		"the limit is passed by then": {6 * time.Minute, "maxUnhealthy: 0", changed},
	} {
		p, node := lostFor(t, c.down, "inaccessible", check(c.check))
		p.Expect(p.take(ReplaceMachine{Node: node, Delete: true})).To(Equal(c.want), name)
		p.Expect(p.yaml(node.Machine) == "").To(Equal(c.want == acted), name)
	}
}

// lostNode is a Machine, and a VM in some state. Its objects may use the word UUID for the VM's.
func lostNode(t *testing.T, state vimtypes.VirtualMachineConnectionState, objects ...string) (*platform, Node) {
	return lostFor(t, time.Hour, state, objects...)
}

// stillOn is an inaccessible VM that is powered on.
const stillOn = "still on"

func lostFor(t *testing.T, down time.Duration, state vimtypes.VirtualMachineConnectionState, objects ...string) (*platform, Node) {
	vcenter := access.New(format.Target{})
	vm := fakes.VCenter(t, vcenter, state)[0]
	if state == stillOn {
		vm.Runtime.ConnectionState, vm.Runtime.PowerState = "inaccessible", "poweredOn"
	}
	fields := fmt.Sprintf("spec: {clusterName: c}, status: {phase: Running, conditions: [{type: NodeHealthy, status: 'False', lastTransitionTime: %q}]}",
		time.Now().Add(-down).Format(time.RFC3339))
	node := Node{
		VM:      VM{Name: vm.Name, ID: vm.Self.Value, UUID: vm.Config.Uuid},
		Machine: access.Ref{APIVersion: CAPI + "/v1beta2", Kind: "Machine", Namespace: "team", Name: "m", UID: "m"}, Cluster: "c",
	}
	objects = append(objects, yamlObject(node.Machine.APIVersion, "Machine", "namespace: team, name: m, uid: m", fields))
	p := newPlatform(t, interceptor.Funcs{}, strings.ReplaceAll(strings.Join(objects, "\n---\n"), "UUID,", node.VM.UUID+","))
	p.VCenter = vcenter.VCenter
	return p, node
}

func TestReplaceMachineAndUnregister(t *testing.T) {
	paused := yamlObject(CAPI+"/v1beta2", "Cluster", "namespace: team, name: c", "spec: {paused: true}")
	wanted := yamlObject(vmOperator+"/v1alpha2", "VirtualMachine", "namespace: team, name: m", "status: {biosUUID: UUID,}")
	deleted := strings.Replace(wanted, "name: m", "name: m, finalizers: [f], deletionTimestamp: '2024-01-01T00:00:00Z'", 1)
	for name, c := range map[string]struct {
		state               vimtypes.VirtualMachineConnectionState
		objects             []string
		replace, unregister string
	}{
		"the VM is lost":                   {"inaccessible", []string{deleted}, acted, acted},
		"the VM runs on":                   {stillOn, []string{deleted}, changed, changed},
		"the VM is back":                   {"connected", nil, changed, changed},
		"its host is only disconnected":    {"disconnected", nil, changed, changed},
		"Cluster API is still draining it": {"orphaned", []string{wanted}, acted, notYet},
		"the cluster has been paused":      {"inaccessible", []string{paused, wanted}, changed, notYet},
	} {
		t.Run(name, func(t *testing.T) {
			p, node := lostNode(t, c.state, c.objects...)
			p.Expect(p.take(ReplaceMachine{Node: node})).To(Equal(c.replace))
			p.Expect(strings.Contains(p.yaml(node.Machine), remediate)).To(Equal(c.replace == acted))
			p.Expect(p.take(Unregister{VM: node.VM})).To(Equal(c.unregister))
			there, _ := node.VM.registered(t.Context(), p.Systems)
			p.Expect(there).To(Equal(c.unregister != acted))
		})
	}
}

func TestRevokeTakesOnlyHealsOwnGrant(t *testing.T) {
	for principal, want := range map[string]string{"me": acted, "somebody": needless} {
		p, node := lostNode(t, "inaccessible")
		p.Expect(p.WithVCenter(t.Context(), func(vim *vim25.Client) error {
			grant := []vimtypes.Permission{{Principal: principal, RoleId: adminRole}}
			return object.NewAuthorizationManager(vim).SetEntityPermissions(t.Context(), node.VM.ref(), grant)
		})).To(Succeed())
		p.Expect([]string{p.take(Revoke{node.VM}), p.take(Revoke{node.VM})}).To(Equal([]string{want, needless}))
	}
}
