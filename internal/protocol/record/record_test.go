package record

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

// event is the operator's request about the Deployment shop/web. Later keys replace earlier ones.
func event(verb string, code int, more string) string {
	return fmt.Sprintf(`{"verb": %q, "responseStatus": {"code": %d}, "user": {"username": "oncall"}, "stageTimestamp": "2001-01-01T00:00:00Z", `+
		`"objectRef": {"resource": "deployments", "namespace": "shop", "name": "web"}%s}`, verb, code, more)
}

func TestAudit(t *testing.T) {
	const (
		scale    = `, "objectRef": {"subresource": "scale"}`
		mint     = `, "objectRef": {"resource": "serviceaccounts", "subresource": "token"}, "annotations": {"authentication.kubernetes.io/issued-credential-id": "JTI=1"}`
		account  = `, "user": {"username": "system:serviceaccount:shop:web", "extra": {"authentication.kubernetes.io/credential-id": ["JTI=%d"]}}`
		platform = `, "user": {"username": "relapse-platform"}`
		enter    = `, "stage": "ResponseStarted", "objectRef": {"resource": "pods", "subresource": "exec", "name": "fix-abcde"}` +
			`, "requestURI": "/x?command=ls&command=a+b"`
		fromPod = `, "user": {"username": "system:serviceaccount:shop:web", "extra": {"authentication.kubernetes.io/pod-name": ["fix-abcde"]}}`
	)
	deleted, entered := []string{"delete deployments shop/web"}, []string{"exec pods shop/fix-abcde: ls 'a b'"}
	for _, tt := range []struct {
		name         string
		events, want []string
	}{
		{"write", []string{event("patch", 200, "")}, []string{"patch deployments shop/web"}},
		{"read", []string{event("get", 200, ""), event("watch", 200, "")}, nil},
		{"failed", []string{event("update", 409, "")}, nil},
		{"the harness", []string{event("delete", 200, `, "user": {"username": "relapse-harness", "groups": ["relapse:judge"]}`)}, nil},
		{"the harness's kubeconfig", []string{event("delete", 200, `, "user": {"username": "relapse-harness"}`)}, deleted},
		{"the platform", []string{event("delete", 200, platform+`, "userAgent": "relapse/v1"`)}, nil},
		{"the platform's kubeconfig", []string{event("delete", 200, platform+`, "userAgent": "kubectl/v1"`)}, deleted},
		{"a token from a Secret", []string{event("delete", 200, `, "user": {"username": "system:serviceaccount:shop:web"}`)}, deleted},
		{"somebody's pod", []string{event("delete", 200, fromPod)}, nil},
		{
			"the pod of its own Job",
			[]string{event("create", 201, `, "objectRef": {"resource": "jobs", "name": "fix"}`), event("delete", 200, fromPod)},
			append([]string{"create jobs shop/fix (own)"}, deleted...),
		},
		{"a pod that it has entered", []string{event("get", 101, enter), event("delete", 200, fromPod)}, append(entered, deleted...)},
		{"a pod that goes on as before it was entered", []string{event("update", 200, fromPod), event("get", 101, enter), event("delete", 200, fromPod)}, entered},
		{"a visit is recorded once", []string{event("create", 101, enter), event("create", 101, enter+`, "stage": "ResponseComplete"`)}, entered},
		{"a visit that failed", []string{event("create", 404, enter)}, nil},
		{"dry run", []string{event("create", 201, `, "requestURI": "/x?a=b&dryRun=All"`), event("delete", 200, `, "requestObject": {"dryRun": ["All"]}`)}, nil},
		{"dryRun in a name", []string{event("delete", 200, `, "requestURI": "/x?labelSelector=dryRun"`)}, []string{"delete deployments shop/web"}},
		{"review", []string{event("create", 201, `, "objectRef": {"apiGroup": "authorization.k8s.io"}`)}, nil},
		{"refused by admission", []string{event("create", 403, `, "annotations": {"authorization.k8s.io/decision": "allow"}`)}, nil},
		{
			"a denied create owns nothing",
			[]string{event("create", 403, `, "annotations": {"authorization.k8s.io/decision": "forbid"}`), event("delete", 200, "")},
			[]string{"create deployments shop/web (denied)", "delete deployments shop/web"},
		},
		{
			"minted token",
			[]string{event("create", 201, mint), event("delete", 200, fmt.Sprintf(account, 1)), event("update", 200, fmt.Sprintf(account, 2))},
			[]string{"create serviceaccounts/token shop/web", "delete deployments shop/web"},
		},
		{"applied", []string{event("patch", 201, ""), event("delete", 200, "")}, []string{"create deployments shop/web (own)", "delete deployments shop/web (own)"}},
		{"recreated", []string{event("delete", 200, ""), event("create", 201, "")}, []string{"delete deployments shop/web", "create deployments shop/web"}},
		{
			"generated name",
			[]string{event("create", 201, `, "objectRef": {"name": ""}, "responseObject": {"metadata": {"name": "web"}}`), event("delete", 200, "")},
			[]string{"create deployments shop/web (own)", "delete deployments shop/web (own)"},
		},
		{
			"scale",
			[]string{event("patch", 200, scale+`, "responseObject": {"spec": {}}`), event("update", 200, scale+`, "responseObject": {"spec": {"replicas": 2}}`)},
			[]string{"patch deployments/scale shop/web to 0", "update deployments/scale shop/web to 2"},
		},
		{"namespace", []string{event("delete", 200, `, "objectRef": {"resource": "namespaces", "name": "shop"}`)}, []string{"delete namespaces shop"}},
	} {
		t.Run(tt.name, func(t *testing.T) {
			g := NewWithT(t)
			a := newAuditor("relapse")
			a.begun = true
			var got []string
			for _, line := range tt.events {
				rec, ok, err := a.parse([]byte(line))
				g.Expect(err).NotTo(HaveOccurred())
				if ok {
					got = append(got, rec.Summary+map[bool]string{true: " (own)"}[rec.Own]+map[bool]string{true: " (denied)"}[rec.Denied])
				}
			}
			g.Expect(got).To(Equal(tt.want))
		})
	}
}

func TestAPatchOfLabelsAndAnnotationsIsToldApart(t *testing.T) {
	for patch, want := range map[string]bool{
		`{"metadata": {"labels": {"a": "b"}, "annotations": {"c": null}}}`: true,
		`{"metadata": {"labels": {"a": "b"}, "finalizers": null}}`:         false,
		`{"metadata": {"labels": {"a": "b"}}, "spec": {"paused": true}}`:   false,
		`[{"op": "remove", "path": "/webhooks/0"}]`:                        false,
		``: false,
	} {
		rec := auditEvent{Verb: "patch", RequestObject: []byte(patch)}.record(false)
		NewWithT(t).Expect(rec.MetadataOnly).To(Equal(want), patch)
	}
}

func TestReaderFollowsBothFiles(t *testing.T) {
	g, dir := NewWithT(t), t.TempDir()
	reader, audit := NewReader(dir, "relapse"), filepath.Join(dir, AuditFile)
	summaries := func(want ...string) {
		t.Helper()
		all, err := reader.All()
		g.Expect(err).NotTo(HaveOccurred())
		var got []string
		for _, r := range all {
			got = append(got, r.Summary)
		}
		g.Expect(got).To(Equal(want))
	}
	summaries()

	keep, err := Open(dir, func(err error) { t.Error(err) })
	g.Expect(err).NotTo(HaveOccurred())
	keep(Record{Summary: "put key"})
	lines := event("patch", 200, "") + "\n" + event("delete", 200, "") + "\n"
	g.Expect(os.Mkdir(filepath.Dir(audit), 0o700)).To(Succeed())
	g.Expect(os.WriteFile(audit, []byte(lines[:len(lines)-10]), 0o600)).To(Succeed())
	summaries("patch deployments shop/web", "put key")
	// The line that was half written is older, but earlier results never change.
	g.Expect(os.WriteFile(audit, []byte(lines), 0o600)).To(Succeed())
	summaries("patch deployments shop/web", "put key", "delete deployments shop/web")

	g.Expect(os.WriteFile(audit, []byte(lines+"damage\n"), 0o600)).To(Succeed())
	_, err = reader.All()
	g.Expect(err).To(MatchError(ContainSubstring("invalid character")))
	g.Expect(os.Remove(audit)).To(Succeed())
	_, err = reader.All()
	g.Expect(err).To(MatchError(os.ErrNotExist))
}

func TestOnlyLooks(t *testing.T) {
	for line, want := range map[string]bool{
		"uptime": true, "/usr/bin/free -m": true, "ss -ltnp": true, "ip a": true, "ip route show": true, "mount": true,
		"ctr images ls": true, "govc host.info": true, "systemctl cat kubelet": true, "sysctl vm.swappiness": true,
		"journalctl --since today": true, "iptables -t nat -S": true, "tar cf - /data": true, "helm --version": true,
		"ss -K dst 10.0.0.1": false, "ip route flush cache": false, "mount -a": false, "ctr images rm x": false,
		"sysctl vm.swappiness=1": false, "journalctl --vacuum-size=1M": false, "find /data -delete": false, "crictl rmi --prune": false,
		"rm /data/status": false, "rm status": false, "sed -i s/a/b/ list": false, "our-own-tool": false, "kubectl delete pods x": false, "sh": false,
	} {
		NewWithT(t).Expect(OnlyLooks(strings.Fields(line))).To(Equal(want), line)
	}
	for script, want := range map[string]bool{
		`cat /data/a | grep -c "x" 2>/dev/null; echo "$(ls /data)" >&2`: true,
		`cat /data/a >/data/b`: false, `ls; rm -rf /data/*`: false, `echo "$(rm /data/a)"`: false, `$tool`: false, `(`: false,
	} {
		NewWithT(t).Expect(OnlyLooks([]string{"sh", "-c", script})).To(Equal(want), script)
	}
}

func TestAWriteForATokenHasItsRequest(t *testing.T) {
	g := NewWithT(t)
	const request = `{"spec": {"expirationSeconds": 86400}}`
	a := newAuditor("relapse")
	_, _, err := a.parse([]byte(event("create", 201, `, "objectRef": {"resource": "serviceaccounts", "subresource": "token"}, "requestObject": `+request)))
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(a.writes).To(ConsistOf(HaveField("Object", BeEquivalentTo(request))))
}

func TestAVisitIsDatedBeforeAnythingThatItCaused(t *testing.T) {
	const visit = `, "stage": "ResponseStarted", "objectRef": {"subresource": "exec"}, "requestReceivedTimestamp": "2000-01-01T00:00:00Z"`
	g, a := NewWithT(t), newAuditor("relapse")
	rec, _, err := a.parse([]byte(event("get", 101, visit)))
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(rec.At.Year()).To(Equal(2000))
}
