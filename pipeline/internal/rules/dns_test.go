package rules_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/relapse-harness/relapse/pipeline/internal/fakes"
	"github.com/relapse-harness/relapse/pipeline/internal/rule/ruletest"
	"github.com/relapse-harness/relapse/pipeline/internal/rules"
	"github.com/relapse-harness/relapse/pipeline/internal/survey"
)

func coreDNS(pods ...string) string {
	return app{
		Namespace: "kube-system", Name: "coredns", Labels: "k8s-app: kube-dns", Pods: pods, Port: 53,
		Spec: "serviceAccountName: coredns, dnsPolicy: Default, volumes: [{name: config, configMap: {name: coredns}}]",
	}.YAML()
}

func dnsRole(resources, subjects string) string {
	return object("ClusterRole", "coredns",
		`rules: [{apiGroups: ["", discovery.k8s.io], resources: [`+resources+`], verbs: [list, watch]}]`) + "\n---\n" +
		object("ClusterRoleBinding", "coredns", `roleRef: {kind: ClusterRole, name: coredns},
 subjects: [{kind: ServiceAccount, namespace: kube-system, name: coredns}, `+subjects+`]`)
}

func dnsLog(line string) paths {
	return paths{"/api/v1/namespaces/kube-system/pods/coredns-0/log": ruletest.Text(200, ".:53\n"+line+"\n")}
}

func TestDNS(t *testing.T) {
	corefile := object("ConfigMap", "kube-system/coredns", `data: {Corefile: ".:53 {\n kubernetes {\n  upstream\n }\n}\n"}`)
	const timeout = "[ERROR] plugin/errors: 2 example.com. A: read udp 10.0.0.1:1->10.0.0.2:53: i/o timeout\n"
	notServing := list("dns-not-serving kube-system/coredns")
	large := strings.Replace(ruletest.Node("a", ""), "status: {", "status: {allocatable: {cpu: '600'}, ", 1)
	applied := strings.Replace(coreDNS(), "uid: u", `annotations: {kubectl.kubernetes.io/last-applied-configuration: '{"spec":{"replicas":4}}'}`, 1)
	onGKE := func(autoscalers ...string) []string {
		return list(coreDNS(), ruletest.Node("a, labels: {cloud.google.com/gke-nodepool: default-pool}", ""),
			app{Namespace: "kube-system", Name: "kube-dns-autoscaler", Pods: autoscalers}.YAML())
	}
	run(t,
		check{name: "at zero on GKE", objects: onGKE(ruletest.Running), want: list("cluster-dns-down kube-system/coredns (repair)")},
		check{name: "at zero on GKE, with its autoscaler", objects: onGKE(), says: "Cloud DNS"},
		check{name: "at zero among many cores", objects: list(coreDNS(), large), want: list("cluster-dns-down kube-system/coredns (repair)"),
			says: "--replicas=3"},
		check{name: "at zero, and applied with more", objects: list(applied), want: list("cluster-dns-down kube-system/coredns (repair)"),
			says: "--replicas=4"},
		check{name: "at zero", objects: list(coreDNS()), want: list("cluster-dns-down kube-system/coredns (repair)")},
		check{
			name: "a loop", objects: list(coreDNS(ruletest.Crashing)), want: notServing, says: "Loop (127.0.0.1:1 -> :53) detected",
			paths: dnsLog("[FATAL] plugin/loop: Loop (127.0.0.1:1 -> :53) detected"),
		},
		check{name: "the odd error", objects: list(coreDNS(ruletest.Running)), paths: dnsLog(timeout)},
		check{
			name: "no upstream", objects: list(coreDNS(ruletest.Running)), paths: dnsLog(strings.Repeat(timeout, 12)),
			want: list("dns-lookups-failing kube-system/coredns"), says: "i/o timeout",
		},
		check{
			name: "ready, and no longer allowed to watch", objects: list(coreDNS(ruletest.Running), dnsRole("services, namespaces", "")),
			paths: dnsLog("endpointslices.discovery.k8s.io is forbidden"), want: list("dns-rbac kube-system/coredns (repair)"),
		},
		check{name: "no image", objects: list(coreDNS(ruletest.NoImage)), want: notServing, says: "ImagePullBackOff"},
		check{name: "never ready", objects: list(coreDNS(ruletest.Starting), dnsRole("services, namespaces, endpointslices", "")),
			want: notServing},
		check{name: "one of two crashes", objects: list(coreDNS(ruletest.Crashing, ruletest.Running)),
			want: list("workload-unavailable kube-system/coredns")},
		check{
			name: "no Service", want: list("dns-not-serving kube-system/kube-dns"),
			objects: list(app{Namespace: "kube-system", Name: "coredns", Labels: "k8s-app: kube-dns", Pods: one}.YAML()),
		},
		check{
			name: "OpenShift", want: list("dns-not-serving openshift-dns/dns-default"),
			objects: list(app{Kind: "DaemonSet", Namespace: "openshift-dns", Name: "dns-default", Pods: list(ruletest.Crashing),
				Port: 53}.YAML()),
		},
		check{
			name: "a dropped option", objects: list(coreDNS(ruletest.Crashing),
				corefile), want: list("corefile-invalid kube-system/coredns (repair)"),
			paths: dnsLog("Corefile:3 - Error during parsing: unknown property 'upstream'"),
		},
		check{
			name: "a typo", objects: list(coreDNS(ruletest.Crashing), corefile), want: list("corefile-invalid kube-system/coredns"),
			paths: dnsLog("Corefile:3 - Error during parsing: unknown property 'tll'"),
		},
		check{
			name: "a role of its own", objects: list(coreDNS(ruletest.Starting), dnsRole("services, namespaces", "")),
			want: list("dns-rbac kube-system/coredns (repair)"), says: "watch endpointslices.discovery.k8s.io [disruptive]",
		},
		check{
			name: "a shared role", objects: list(coreDNS(ruletest.Starting), dnsRole("services, namespaces", "{kind: User, name: eve}")),
			want: list("dns-rbac kube-system/coredns"),
		},
	)
}

func TestNetworkPolicies(t *testing.T) {
	with := func(egress string, more ...string) []string {
		return append(more, coreDNS(ruletest.Running), object("Namespace", "kube-system", ""),
			app{Namespace: "shop", Name: "web", Pods: one}.YAML(),
			object("NetworkPolicy", "shop/egress", "spec: {podSelector: {}, policyTypes: [Egress], egress: ["+egress+"]}"))
	}
	const toPods = `{ports: [{protocol: UDP, port: 53}],
 to: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kube-system}}, podSelector: {matchLabels: {k8s-app: kube-dns}}}]}`
	cache := app{Kind: "DaemonSet", Namespace: "kube-system", Name: "node-local-dns", Pods: one, Port: 53, Spec: "hostNetwork: true"}.YAML()
	cilium := func(name string) string { return object("cilium.io/v2 CiliumNetworkPolicy", name, "") }
	global := object("crd.antrea.io/v1beta1 ClusterNetworkPolicy", "allow-dns", "")
	const globalPath = "/apis/crd.antrea.io/v1beta1/clusternetworkpolicies"
	none := ruletest.Text(200, `{"apiVersion":"crd.antrea.io/v1beta1","kind":"ClusterNetworkPolicyList","items":[]}`)
	noIngress := object("NetworkPolicy", "kube-system/deny", "spec: {podSelector: {}, policyTypes: [Ingress]}")
	timesOut := paths{"/api/v1/namespaces/shop/pods/web-0/log": ruletest.Text(200, "lookup db on 10.96.0.10:53: read udp: i/o timeout")}
	blocked := list("netpol-blocks-dns shop (workload)")
	run(t,
		check{name: "a plugin's kind is only served", objects: with("", global), paths: paths{globalPath: none}, want: blocked},
		check{name: "a plugin's policy for the cluster", objects: with("", global), says: "ClusterNetworkPolicy allow-dns"},
		check{name: "a plugin's policy in the namespace", objects: with("", cilium("shop/dns")), says: "CiliumNetworkPolicy dns"},
		check{name: "a plugin's policy elsewhere", objects: with("", cilium("bank/dns")), want: blocked},
		check{
			name: "a plugin's policies cannot be read", objects: with("", global), says: "listing clusternetworkpolicies",
			paths: paths{globalPath: ruletest.Refusal(403, "Forbidden", "no")},
		},
		check{name: "deny all", objects: with(""), want: list("netpol-blocks-dns shop (workload)")},
		check{name: "only TCP", objects: with("{ports: [{port: 53}]}"), want: list("netpol-blocks-dns shop (workload)")},
		check{
			name: "no way in", objects: with(toPods, noIngress), paths: timesOut, want: list("netpol-blocks-dns kube-system"),
		},
		check{name: "no way in, and no failed lookup", objects: with(toPods, noIngress), incomplete: true, says: "may not enforce"},
		check{name: "allowed", objects: with(toPods)},
		check{name: "a cache", objects: with(toPods, cache), paths: timesOut, want: list("netpol-blocks-dns shop"), says: "ipBlock"},
		check{name: "a cache, and no failed lookup", objects: with(toPods, cache), want: blocked, says: "may not enforce"},
		check{name: "a cache that is allowed", objects: with("{to: [{ipBlock: {cidr: 169.254.20.10/32}}]}", cache)},
	)
}

// The errand that deploys the add-ons creates none of them while post-deploy scripts are off.
func TestPostDeployScriptsExplainOnlyAMissingAddOn(t *testing.T) {
	const off = "post-deploy-off director"
	const spec = "spec: {selector: {app: dns}, ports: [{port: 53}]}"
	for name, c := range map[string]struct {
		service string
		want    []string
	}{
		"an add-on has no workload":       {"kube-system/kube-dns, labels: {k8s-app: kube-dns}", list(off)},
		"another Service has no workload": {"openshift-dns/dns-default", list("dns-not-serving openshift-dns/dns-default", off)},
	} {
		t.Run(name, func(t *testing.T) {
			server := ruletest.Cluster{Objects: list(object("Service", c.service, spec))}.Start(t)
			director := fakes.Director{Printed: map[string]string{"env --json": fakes.Table(`{"post_deploy_scripts": "false"}`)}}
			director.Install(t, server.Systems)
			fakes.NSX(t, server.Systems, nil)
			got := findings(survey.Take(t.Context(), server.Systems, rules.All(), time.Minute))
			if !slices.Equal(got, c.want) {
				t.Errorf("want %q, got %q", c.want, got)
			}
		})
	}
}
