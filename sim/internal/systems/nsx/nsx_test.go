package nsx

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/relapse-harness/relapse/internal/protocol/record"
	"github.com/relapse-harness/relapse/internal/protocol/site"
	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/sim/internal/systems/bosh"
	"github.com/relapse-harness/relapse/sim/internal/systems/etcd"
	"github.com/relapse-harness/relapse/sim/internal/systems/hosts"
)

type lab struct {
	*WithT
	*NSX
	t       *testing.T
	overlay Overlay
	records []record.Record
}

func newLab(t *testing.T) *lab {
	l := &lab{WithT: NewWithT(t), t: t}
	noLog := func(int) hosts.File { return hosts.Text("") }
	d := bosh.New(t.Context(), bosh.Config{
		Fleet: &hosts.Fleet{}, Etcd: &etcd.Cluster{Members: []*etcd.Member{{}, {}, {}}},
		Workers: 2, EtcdLog: noLog, KubeletLog: noLog, Log: io.Discard,
		WorkerAddress: func(worker int) string { return []string{"10.0.1.30", "10.0.1.31"}[worker] },
	})
	l.NSX = New(d, func(r record.Record) { l.records = append(l.records, r) }, func(o Overlay) { l.overlay = o })
	return l
}

func (l *lab) run(name, script string) string {
	host, ok := l.deployment.Fleet.Find(name)
	l.Expect(ok).To(BeTrue(), name)
	output, status := host.Run(l.t.Context(), script)
	return fmt.Sprintf("%sstatus %d", output, status)
}

func (l *lab) call(method, path, body string) *httptest.ResponseRecorder {
	r, w := httptest.NewRequest(method, "/api/v1/"+path, strings.NewReader(body)), httptest.NewRecorder()
	r.SetBasicAuth(User, l.Password)
	l.Handler().ServeHTTP(w, r)
	return w
}

var (
	profileID = site.UUID(0, "esxi-overlay-uplink")
	floating  = site.UUID(0, "floating-pool")
	ingress   = site.UUID(0, "ingress-pool")
)

func TestFaults(t *testing.T) {
	fine, silent := Succeed(), MatchError("Failed to receive message header from nsx_node_agent")
	for _, tt := range []struct {
		cause          format.Cause
		subject        string
		mtu            int
		other, victim  OmegaMatcher
		host, look, is string
		cure           string
	}{
		{format.OverlayMTU, profileID, 1450, fine, fine, "esxi-01", "esxcfg-vmknic -l | grep vmk10", " 1500 ", ""},
		{format.PhysicalMTU, "underlay", 1450, fine, fine, "esxi-01", "esxcfg-vmknic -l | grep vmk10", " 1600 ", ""},
		{format.IPPoolOverlap, min(floating, ingress) + "," + max(floating, ingress), 1550, silent, silent, "master/0", "tail -1 /var/vcap/sys/log/ncp/*", "already in use", ""},
		{format.HostnameUnderscore, "prod_k8s.example.com", 1550, silent, silent, "director", "bosh manifest", "prod_k8s", ""},
		{format.PostDeployOff, "director", 1550, fine, fine, "director", "bosh env", "false", ""},
		{format.NSXUnhealthy, "control-cluster", 1550, silent, silent, "master/0", "tail -1 /var/vcap/sys/log/ncp/*", "to be realized", ""},
		{format.HyperbusMissing, "esxi-02", 1550, fine, silent, "esxi-02", "esxcfg-vmknic -l | grep vmk50", "status 1", ""},
		{
			format.HyperbusUnhealthy, "esxi-02", 1550, fine, silent, "esxi-02", "nsxcli -c get hyperbus connection info", "COMMUNICATION_ERROR",
			"/etc/init.d/nsx-cfgagent restart",
		},
		{
			format.NodeAgentDown, "worker/1", 1550, fine, MatchError(ContainSubstring("Connection refused")), "worker/1", "monit summary | grep node-agent", "not monitored",
			"monit start nsx-node-agent",
		},
		{format.NCPDisconnected, "ncp", 1550, silent, silent, "master/0", "tail -1 /var/vcap/sys/log/ncp/*", "connection reset", "monit restart ncp"},
	} {
		t.Run(string(tt.cause), func(t *testing.T) {
			l, healthy := newLab(t), Overlay{MTU: 1550, Sandbox: []error{nil, nil}}
			l.Expect(l.overlay).To(Equal(healthy))
			l.Expect(l.Break(t.Context(), tt.cause, 1)).To(Equal(tt.subject))
			if tt.cure == "" {
				// Restarts must not cure what has another cause.
				l.run("master/0", "monit restart ncp")
				l.run("worker/1", "monit restart nsx-node-agent")
				l.run("esxi-02", "/etc/init.d/nsx-cfgagent restart")
			}
			l.Expect(l.overlay.MTU).To(Equal(tt.mtu))
			l.Expect(l.overlay.Sandbox[0]).To(tt.other)
			l.Expect(l.overlay.Sandbox[1]).To(tt.victim)
			l.Expect(l.run(tt.host, tt.look)).To(ContainSubstring(tt.is))
			if tt.cure != "" {
				l.run(tt.host, tt.cure)
				l.Expect(l.overlay).To(Equal(healthy))
			}
		})
	}
	l := newLab(t)
	l.Expect(l.Break(t.Context(), format.OverlayMTU, 2)).Error().To(MatchError("there is no worker 2"))
	l.Expect(l.Break(t.Context(), format.EtcdBadKeypair, 0)).Error().To(MatchError("etcd-bad-keypair is not a fault of the overlay"))
}

func TestVmkping(t *testing.T) {
	const answered, lost = " 0% packet loss\nstatus 0", "bytes\n\n--- 192.168.213.11 ping statistics ---\n3 packets transmitted, 0 packets received, 100% packet loss\nstatus 1"
	for _, tt := range []struct {
		cause      format.Cause
		args, want string
	}{
		{"", "++netstack=vxlan -d -s 1572", answered},
		{"", "++netstack=vxlan -d -s 1573", "Message too long"},
		{"", "-d -s 1572", lost},
		{format.OverlayMTU, "++netstack=vxlan -d -s 1572", "Message too long"},
		{format.OverlayMTU, "++netstack=vxlan -s 1572", answered},
		{format.PhysicalMTU, "++netstack=vxlan -d -s 1473", lost},
		{format.PhysicalMTU, "-S vxlan -d -s 1472", answered},
	} {
		l := newLab(t)
		if tt.cause != "" {
			l.Expect(l.Break(t.Context(), tt.cause, 0)).Error().NotTo(HaveOccurred())
		}
		l.Expect(l.run("esxi-01", "vmkping "+tt.args+" 192.168.213.11")).To(ContainSubstring(tt.want), "%s %s", tt.cause, tt.args)
	}
}

func TestAuthentication(t *testing.T) {
	l := newLab(t)
	for _, login := range [][2]string{{User, "wrong"}, {"guest", l.Password}, {}} {
		r, w := httptest.NewRequest(http.MethodGet, "/api/v1/cluster/status", nil), httptest.NewRecorder()
		r.SetBasicAuth(login[0], login[1])
		l.Handler().ServeHTTP(w, r)
		l.Expect(w).To(HaveHTTPStatus(http.StatusForbidden))
	}
	l.Expect(l.call(http.MethodGet, "cluster/status", "")).To(HaveHTTPStatus(http.StatusOK))
}

func TestPaging(t *testing.T) {
	l := newLab(t)
	type listing struct {
		Results []resource
		Count   int `json:"result_count"`
		Cursor  string
	}
	var first, second listing
	l.Expect(json.Unmarshal(l.call(http.MethodGet, "pools/ip-pools", "").Body.Bytes(), &first)).To(Succeed())
	l.Expect(json.Unmarshal(l.call(http.MethodGet, "pools/ip-pools?cursor="+first.Cursor, "").Body.Bytes(), &second)).To(Succeed())
	l.Expect(first.Results).To(HaveExactElements(HaveField("Name", "tep-pool"), HaveField("Name", "floating-pool")))
	l.Expect(second).To(Equal(listing{Results: []resource{{ingress, "ingress-pool", "IpPool", 0}}, Count: 3}))
	for _, cursor := range []string{"x", "-1", "4"} {
		l.Expect(l.call(http.MethodGet, "pools/ip-pools?cursor="+cursor, "")).To(HaveHTTPStatus(http.StatusBadRequest))
	}
}

func TestPut(t *testing.T) {
	l := newLab(t)
	for _, cause := range []format.Cause{format.OverlayMTU, format.IPPoolOverlap} {
		l.Expect(l.Break(t.Context(), cause, 0)).Error().NotTo(HaveOccurred())
	}
	profile, pool := "host-switch-profiles/"+profileID, "pools/ip-pools/"+ingress
	const from = `{"_revision": 0, "subnets": [{"cidr": "10.40.14.0/24", "allocation_ranges": [{"start": %q, "end": "10.40.14.250"}]}]}`
	for _, step := range []struct {
		path, body  string
		status, mtu int
	}{
		{profile, `{"mtu": 1600}`, http.StatusPreconditionFailed, 1450},
		{profile, `{"mtu": 9001, "_revision": 0}`, http.StatusBadRequest, 1450},
		{profile, `{"mtu": `, http.StatusBadRequest, 1450},
		{"host-switch-profiles/none", `{"mtu": 1600, "_revision": 0}`, http.StatusNotFound, 1450},
		{profile, `{"mtu": 1700, "_revision": 0, "id": "other"}`, http.StatusOK, 1650},
		{profile, `{"mtu": 1600, "_revision": 0}`, http.StatusPreconditionFailed, 1650},
		{pool, `{"_revision": 0}`, http.StatusBadRequest, 1650},
		{pool, fmt.Sprintf(from, "nonsense"), http.StatusBadRequest, 1650},
		{pool, fmt.Sprintf(from, "10.40.14.128"), http.StatusOK, 1650},
	} {
		l.Expect(l.call(http.MethodPut, step.path, step.body)).To(HaveHTTPStatus(step.status), step.body)
		l.Expect(l.overlay.MTU).To(Equal(step.mtu), step.body)
	}
	l.Expect(l.overlay.Sandbox).To(Equal([]error{nil, nil}))
	l.Expect(l.call(http.MethodGet, profile, "")).To(HaveHTTPBody(MatchJSON(
		`{"id": "` + profileID + `", "display_name": "esxi-overlay-uplink", "resource_type": "UplinkHostSwitchProfile", "_revision": 1, "mtu": 1700}`)))
	l.Expect(l.records).To(HaveExactElements(
		HaveField("Summary", "update UplinkHostSwitchProfile esxi-overlay-uplink"), HaveField("Summary", "update IpPool ingress-pool")))
}
