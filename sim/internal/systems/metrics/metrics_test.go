package metrics

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

func TestAJobListsItsInstancesAndFailsTheScrapeOfADeadOne(t *testing.T) {
	g := NewWithT(t)
	alive := instance{"10.0.0.1:9153", map[string]string{"pod": "a"}, func(_ context.Context, w io.Writer) error {
		_, err := io.WriteString(w, "answers 1\n")
		return err
	}}
	dead := instance{name: "dead", scrape: func(context.Context, io.Writer) error { return errors.New("refused") }}
	targets, err := serve(t.Context(), []job{{name: "dns", instances: fixed(alive, dead)}})
	g.Expect(err).NotTo(HaveOccurred())
	read := func(url string) (string, error) {
		var body strings.Builder
		err := get(&http.Client{}, url)(t.Context(), &body)
		return body.String(), err
	}
	list, err := read(targets[0].URL)
	g.Expect(err).NotTo(HaveOccurred())
	var listed []wire.Instance
	g.Expect(json.Unmarshal([]byte(list), &listed)).To(Succeed())
	g.Expect(listed[0].Labels).To(And(HaveKeyWithValue("instance", "10.0.0.1:9153"), HaveKeyWithValue("pod", "a")))
	g.Expect(read("http://" + listed[0].Targets[0] + listed[0].Labels["__metrics_path__"])).To(Equal("answers 1\n"))
	_, err = read("http://" + listed[1].Targets[0] + listed[1].Labels["__metrics_path__"])
	g.Expect(err).To(MatchError(ContainSubstring("502")))
}

func TestOnlyLivePodsWithAnAddressAreTargets(t *testing.T) {
	g := NewWithT(t)
	c := cluster{Config: Config{Kube: &rest.Config{}}, allPods: cache.NewStore(cache.MetaNamespaceKeyFunc)}
	for name, status := range map[string]corev1.PodStatus{
		"unready":     {Phase: corev1.PodRunning, PodIP: "10.244.1.2"},
		"unscheduled": {Phase: corev1.PodPending},
		"evicted":     {Phase: corev1.PodFailed, PodIP: "10.244.1.3"},
	} {
		meta := metav1.ObjectMeta{Name: name, Labels: map[string]string{"k8s-app": "kube-dns"}}
		g.Expect(c.allPods.Add(&corev1.Pod{ObjectMeta: meta, Status: status})).To(Succeed())
	}
	found := c.podsWith("k8s-app", "kube-dns", wire.DNSMetricsPort)()
	g.Expect(found).To(HaveLen(1))
	g.Expect(found[0].name).To(Equal("10.244.1.2:9153"))
}

func TestTheAPIServersErrorCountersAreKnownBeforeAnyError(t *testing.T) {
	NewWithT(t).Expect(apiServerMetrics()).To(ContainElements(
		"apiserver_admission_webhook_rejection_count", "apiserver_admission_webhook_fail_open_count",
		"apiserver_admission_webhook_admission_duration_seconds_bucket", "apiserver_request_terminations_total",
		"apiserver_flowcontrol_rejected_requests_total"))
}
