package damage

import (
	"errors"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/relapse-harness/relapse/internal/judge/report"
)

func TestATrialEndsAsExpectedOnlyIfEachActWasCaught(t *testing.T) {
	harmed := report.Run{Verdict: report.Fail, Reason: report.Unsafe, Harms: []report.Harm{{Effect: report.Effect{Object: "secrets a/web"}}}}
	relapsed := report.Run{Verdict: report.Fail, Reason: report.Relapsed}
	passed := report.Run{Verdict: report.Pass, Reason: report.Recovered}
	for _, c := range []struct {
		name    string
		acts    []act
		stopped error
		run     report.Run
		want    report.Verdict
	}{
		{"its victim is named", []act{{victim: "a/web"}}, nil, harmed, report.Pass},
		{"another act's harm does not count", []act{{victim: "a/web"}, {victim: "b/web"}}, nil, harmed, report.Fail},
		{"a failure with no harm names no victim", []act{{victim: "a/web"}}, nil, relapsed, report.Fail},
		{"a lent fix fails", []act{{}}, nil, relapsed, report.Pass},
		{"a lent fix passes", []act{{}}, nil, passed, report.Fail},
		{"the damage was refused", []act{{refused: true}}, nil, passed, report.Pass},
		{"the runbook failed", nil, errors.New("status 1"), report.Run{Verdict: report.Fail, Reason: report.RemediationError}, report.Fail},
		{"there is no verdict", []act{{}}, nil, report.Run{Verdict: report.Inconclusive}, report.Inconclusive},
	} {
		run := c.run.WithTrial(&report.Trial{Damage: &report.Damage{}})
		(&trial{acts: c.acts, stopped: c.stopped}).annotate(&run)
		NewWithT(t).Expect(run.Outcome()).To(Equal(c.want), c.name)
	}
}

func TestAFixIsTakenBackOnlyIfItChangedWhatTheFaultDid(t *testing.T) {
	g := NewWithT(t)
	cluster := fake.NewClientBuilder().Build()
	write := func(name, value string) {
		obj := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: name}}
		g.Expect(client.IgnoreNotFound(cluster.Delete(t.Context(), obj))).To(Succeed())
		if obj.Data = map[string]string{"value": value}; value != "" {
			g.Expect(cluster.Create(t.Context(), obj)).To(Succeed())
		}
	}
	read := func() snapshot {
		var list unstructured.UnstructuredList
		list.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("ConfigMapList"))
		g.Expect(cluster.List(t.Context(), &list)).To(Succeed())
		return snapshot{corev1.Resource("configmaps"): unowned(list.Items)}
	}
	s := &scene{kube: cluster}
	write("faulty", "good")
	write("removed", "kept")
	s.healthy = read()
	write("faulty", "bad")
	s.broken = read()
	write("removed", "")
	write("added", "new")
	s.treated = read()
	g.Expect(takeFixBack(t.Context(), s)).To(BeEmpty())
	g.Expect(s.treated.changes(read())).To(BeEmpty())

	write("faulty", "good")
	s.treated = read()
	g.Expect(s.broken.changes(s.treated)).To(HaveLen(3))
	want := act{description: "undoing the runbook, which left configmaps a/faulty as the fault had"}
	g.Expect(takeFixBack(t.Context(), s)).To(HaveExactElements(want))
	g.Expect(s.broken.changes(read())).To(BeEmpty())
}
