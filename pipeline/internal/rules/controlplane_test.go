package rules_test

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/relapse-harness/relapse/internal/plumbing/pki"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/rule/ruletest"
	"github.com/relapse-harness/relapse/pipeline/internal/rules"
	"github.com/relapse-harness/relapse/pipeline/internal/survey"
)

func TestControlPlane(t *testing.T) {
	lapsed := list(ruletest.Lease("kube-controller-manager", "@17s"), ruletest.Lease("kube-scheduler", "@2s"))
	const expired = `apiserver_client_certificate_expiration_seconds_bucket{le="0"} `
	throttled := func(count string) http.HandlerFunc {
		return ruletest.Metrics("apiserver_flowcontrol_rejected_requests_total " + count)
	}
	dump := ruletest.Text(200, "PriorityLevelName, UserName, Verb\n"+strings.Repeat("low, system:serviceaccount:mon:default, list\n",
		3)+"low, ann, get\n")
	const dumpPath = "/debug/api_priority_and_fairness/dump_requests"
	untried := func(age string) string {
		return object("Pod", "shop/web, creationTimestamp: "+age, "spec: {schedulerName: default-scheduler}, status: {phase: Pending}")
	}
	run(t,
		check{name: "a lapsed lease", objects: lapsed, want: list("leader-lease-lapsed kube-controller-manager")},
		check{
			name: "a lapsed lease and expired certificates", objects: lapsed, paths: paths{"/metrics": ruletest.Metrics(expired + "{{n}}")},
			want: list("certs-renewed-not-restarted kube-controller-manager"),
		},
		check{name: "expired certificates", paths: paths{"/metrics": ruletest.Metrics(expired + "{{n}}")},
			want: list("client-certificates-expired kube-apiserver")},
		check{name: "expired certificates long ago", paths: paths{"/metrics": ruletest.Metrics(expired + "7")}},
		check{
			name: "not ready", paths: paths{"/readyz": ruletest.Text(500, "[+]ping ok\n[-]etcd failed: reason withheld\n")},
			want: list("apiserver-not-ready kube-apiserver"), says: "etcd failed",
		},
		check{name: "throttled long ago", paths: paths{"/metrics": throttled("900")}},
		check{name: "throttling", paths: paths{"/metrics": throttled("{{n}}00")}, want: list("apiserver-rejecting kube-apiserver")},
		check{
			name:  "server errors",
			paths: paths{"/metrics": ruletest.Metrics(`apiserver_request_total{code="500",resource="secrets"} {{n}}0`)},
			want:  list("apiserver-rejecting kube-apiserver"), says: "for secrets",
		},
		check{
			name: "a storm", objects: list(app{Kind: "DaemonSet", Namespace: "mon", Name: "agent", Pods: one}.YAML()),
			paths: paths{"/metrics": throttled("{{n}}00"), dumpPath: dump}, want: list("list-storm mon/agent"),
		},
		check{
			name:    "a storm from a shared account",
			objects: list(app{Namespace: "mon", Name: "ui", Pods: one}.YAML(), app{Namespace: "mon", Name: "agent", Pods: one}.YAML()),
			paths:   paths{"/metrics": throttled("{{n}}00"), dumpPath: dump}, want: list("list-storm system:serviceaccount:mon:default"),
		},
		check{name: "a new pod", objects: list(untried("@5s"), lapsed[1])},
		check{name: "no scheduler and no leases", objects: list(untried("@5s")), want: list("scheduler-stalled kube-scheduler")},
		check{
			name: "no controllers and no leases", objects: list(object("Deployment", "shop/web, generation: 2", "spec: {replicas: 0}")),
			want: list("controllers-stalled kube-controller-manager"),
		},
		check{name: "no scheduler", objects: list(untried("@10m")), want: list("scheduler-stalled kube-scheduler")},
	)
}

func TestSeveralAPIServers(t *testing.T) {
	// balancer sends the nth request to a server. Only server 1 throttles.
	balancer := func(route func(n int64) int64) paths {
		var requests atomic.Int64
		return paths{"/metrics": func(w http.ResponseWriter, _ *http.Request) {
			n := requests.Add(1)
			server := route(n)
			fmt.Fprintf(w, "process_start_time_seconds %d\n", server)
			if server == 1 {
				fmt.Fprintf(w, "apiserver_flowcontrol_rejected_requests_total %d\n", 100*n)
			}
		}}
	}
	inTurn := func(n int64) int64 { return (n + 1) % 3 }
	identity := func(name, renewed string) string {
		return ruletest.Lease(name+", labels: {apiserver.kubernetes.io/identity: kube-apiserver}", renewed)
	}
	three := list(identity("a", "@2s"), identity("b", "@2s"), identity("c", "@2s"), identity("gone", "@30m"))
	endpoints := object("EndpointSlice", "default/kubernetes", "endpoints: [{addresses: [10.0.0.1]}, {addresses: [10.0.0.2]}]")
	rejecting := list("apiserver-rejecting kube-apiserver")
	run(t,
		check{name: "their leases count them", objects: three, paths: balancer(inTurn), want: rejecting},
		check{name: "their endpoints count them", objects: list(endpoints), paths: balancer(func(n int64) int64 { return (n + 1) % 2 }),
			want: rejecting},
		check{name: "nothing counts them", paths: balancer(inTurn), want: rejecting},
		check{
			name: "a server answers only once", objects: three[:1], paths: balancer(func(n int64) int64 { return min(n, 2) }),
			incomplete: true, says: "came from different API servers",
		},
		check{
			name: "the balancer hides one", objects: three, paths: balancer(func(n int64) int64 { return 2 + n%2 }),
			incomplete: true, says: "only 2 of the 3",
		},
		check{name: "the address is one server's", objects: three, paths: balancer(func(int64) int64 { return 2 }), says: "2 of the 3"},
	)
}

func TestOperators(t *testing.T) {
	operator := func(conditions string) []string {
		return list(object("config.openshift.io/v1 ClusterOperator", "ingress", "status: {conditions: ["+conditions+"]}"))
	}
	machine := func(deleted string) []string {
		return list(object("cluster.x-k8s.io/v1beta2 Machine", "a/m, deletionTimestamp: "+deleted, "status: {phase: Deleting}"))
	}
	run(t,
		check{
			name: "degraded", objects: operator(`{type: Degraded, status: "True", message: no routers, lastTransitionTime: @1s}`),
			want: list("clusteroperator-degraded ingress"), says: "no routers",
		},
		check{
			name:    "cannot look up a name, because DNS is down",
			objects: append(operator(`{type: Degraded, status: "True", message: "dial tcp: lookup a.b.svc: refused"}`), coreDNS()),
			want:    list("cluster-dns-down kube-system/coredns (repair)"), says: "explains: clusteroperator-degraded ingress",
		},
		check{
			name:    "degraded for another reason, while DNS is down",
			objects: append(operator(`{type: Degraded, status: "True", message: no routers}`), coreDNS()),
			want:    list("cluster-dns-down kube-system/coredns (repair)", "clusteroperator-degraded ingress"),
		},
		check{name: "upgrading", objects: operator(`{type: Available, status: "False", lastTransitionTime: @9s},
 {type: Progressing, status: "True"}`)},
		check{name: "a Machine is going", objects: machine("@1m")},
		check{name: "a Machine does not go", objects: machine("@1h"), want: list("machine-stuck a/m")},
	)
}

func TestAnAPIServerThatRefusesDoctorIsAFinding(t *testing.T) {
	server := ruletest.Cluster{Paths: paths{"/api": ruletest.Text(429, "Too many requests, please try again later.")}}.Start(t)
	s := survey.Take(t.Context(), server.Systems, rules.All(), time.Minute)
	if !slices.Equal(findings(s), list("apiserver-rejecting kube-apiserver")) || !s.Incomplete() {
		t.Errorf("found %v, and did not check %v", findings(s), s.NotChecked)
	}
}

func TestAnAPIServersCertificateNearItsEnd(t *testing.T) {
	for left, want := range map[time.Duration]int{2 * time.Minute: 1, year: 0} {
		server := httptest.NewUnstartedServer(ruletest.Text(200, `{"versions":["v1"]}`))
		pair := pki.NewCA("cluster").Issue(pki.Subject{Name: "kube-apiserver", Expires: time.Now().Add(left)}).TLS()
		server.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
		server.StartTLS()
		t.Cleanup(server.Close)
		systems := access.ForCluster(&rest.Config{Host: server.URL, TLSClientConfig: rest.TLSClientConfig{Insecure: true}})
		found, err := rules.Find("apiserver-cert-expiring").Detect(t.Context(), systems.Look(t.Context()))
		if len(found) != want || err != nil {
			t.Errorf("with %s left: got %v, %v", left, found, err)
		}
	}
}
