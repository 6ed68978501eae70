package absent

import (
	"net/http"
	"net/http/httptest"
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/endpoints/filters"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/relapse-harness/relapse/internal/protocol/record"
)

type lab struct {
	Ledger
	records []record.Record
}

func newLab(dir string, trait Trait) *lab {
	l := &lab{Ledger: Ledger{Traits: []Trait{trait}, Dir: dir}}
	l.Record = func(r record.Record) { l.records = append(l.records, r) }
	return l
}

func (l *lab) warnings(username, agent, url string) []string {
	r := httptest.NewRequest(http.MethodGet, url, nil)
	r.Header.Set("User-Agent", agent)
	handler := filters.WithWarningRecorder(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { l.Warn(r) }))
	parser := &request.RequestInfoFactory{APIPrefixes: sets.NewString("api", "apis"), GrouplessAPIPrefixes: sets.NewString("api")}
	answer := httptest.NewRecorder()
	ctx := request.WithUser(r.Context(), &user.DefaultInfo{Name: username})
	filters.WithRequestInfo(handler, parser).ServeHTTP(answer, r.WithContext(ctx))
	return answer.Header().Values("Warning")
}

func (l *lab) ask(url string) []string { return l.warnings(record.OperatorUser, "kubectl/v1", url) }

const (
	core  = "/api/v1/namespaces/kube-system/"
	apps  = "/apis/apps/v1/namespaces/kube-system/"
	pods  = "an answer about pods lacks what is not modelled: "
	named = ", which a real cluster may have, is not modelled"
)

func TestAnAnswerSaysWhatItLacks(t *testing.T) {
	for _, tt := range []struct {
		trait               Trait
		url, verb, sentence string
	}{
		{Kubeadm, "/api/v1/pods", record.Omitted, pods + "kube-proxy, the CNI plugin, CoreDNS, metrics-server"},
		{Kubeadm, core + "pods?labelSelector=k8s-app%3Dkube-proxy", record.Omitted, pods + "kube-proxy"},
		{Kubeadm, "/api/v1/pods?fieldSelector=spec.nodeName%3Da&labelSelector=app%3Dcilium", record.Omitted, pods + "the CNI plugin"},
		{Kubeadm, core + "configmaps/kubeadm-config", record.RefusedLook, "configmaps/kubeadm-config" + named},
		{Kubeadm, apps + "deployments/coredns/scale", record.RefusedLook, "deployments/coredns" + named},
		{VSphere, core + "pods", record.Omitted, pods + "CoreDNS, metrics-server"},
		{VSphere, "/apis/storage.k8s.io/v1/storageclasses/gold", record.RefusedLook, "storageclasses/gold" + named},
		{Replicas, core + "pods/kube-apiserver-control-plane", record.Omitted, pods + "the health of each API server by itself"},
		{trait: Replicas, url: core + "pods/kube-apiserver-control-plane/log"},
		{trait: Replicas, url: core + "pods?labelSelector=component%3Detcd"},
		{trait: VSphere, url: core + "configmaps/kubeadm-config"},
		{trait: Kubeadm, url: "/apis/storage.k8s.io/v1/storageclasses"},
		{trait: Kubeadm, url: "/api/v1/namespaces/shop/pods"},
		{trait: Kubeadm, url: "/api/v1/pods?fieldSelector=status.phase!%3DRunning"},
		{trait: Kubeadm, url: "/api/v1/pods?watch=true"},
		{trait: Kubeadm, url: core + "pods/other"},
		{trait: Kubeadm, url: core + "secrets"},
	} {
		t.Run(string(tt.trait)+tt.url, func(t *testing.T) {
			g, l := NewWithT(t), newLab(t.TempDir(), tt.trait)
			if tt.sentence == "" {
				g.Expect(l.ask(tt.url)).To(BeEmpty())
				g.Expect(l.records).To(BeEmpty())
				return
			}
			for range 2 {
				g.Expect(l.ask(tt.url)).To(ConsistOf(`299 - "relapse: ` + tt.sentence + `"`))
			}
			g.Expect(l.records).To(ConsistOf(And(HaveField("Verb", tt.verb), HaveField("Summary", tt.sentence))))
		})
	}
}

func TestOnlyTheRemediationsToolsAreWarned(t *testing.T) {
	g, l := NewWithT(t), newLab(t.TempDir(), Kubeadm)
	g.Expect(l.warnings(record.HarnessUser, "kubectl/v1", "/api/v1/pods")).To(BeEmpty())
	g.Expect(l.warnings(record.OperatorUser, "relapse", "/api/v1/pods")).To(BeEmpty())
	g.Expect(l.records).To(BeEmpty())
}

func TestWhatTheClusterOnceHadIsNotMissed(t *testing.T) {
	g, l := NewWithT(t), newLab(t.TempDir(), VSphere)
	create := func(dryRun bool) error {
		return l.Validate(t.Context(), admission.NewAttributesRecord(nil, nil, schema.GroupVersionKind{}, "kube-system", "kube-dns",
			schema.GroupVersionResource{Resource: "services"}, "", admission.Create, nil, dryRun, nil), nil)
	}
	g.Expect(create(true)).To(Succeed())
	g.Expect(l.ask(core + "services/kube-dns")).To(HaveLen(1))
	g.Expect(create(false)).To(Succeed())

	restarted := newLab(l.Dir, VSphere)
	g.Expect(restarted.ask(core + "services/kube-dns")).To(BeEmpty())
	g.Expect(restarted.ask(core + "pods?labelSelector=k8s-app%3Dkube-dns")).To(BeEmpty())
	g.Expect(restarted.ask(apps+"deployments/coredns")).To(HaveLen(1), "it has DNS under another name")
}
