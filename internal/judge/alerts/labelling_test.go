package alerts

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"testing"

	. "github.com/onsi/gomega"
)

func TestASitesLabelsReachRulesAlertsAndTheReceiver(t *testing.T) {
	g := NewWithT(t)
	received := make(chan payload, 10)
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var message payload
		if r.Header.Get("Authorization") != "Bearer s3cret" || json.NewDecoder(r.Body).Decode(&message) != nil {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		received <- message
	}))
	defer receiver.Close()
	w, broken := start(t, Config{
		Rules: load(t, `{record: total, expr: 'sum(broken{job="ours", cluster="eu"})'}`,
			`{alert: Broken, expr: 'sum(total{cluster="eu"}) > 0', annotations: {where: '{{ $externalLabels.cluster }}'}}`),
		Expect: []string{"Broken"}, Webhook: receiver.URL, Token: "s3cret",
		Labelling: Labelling{Jobs: map[string]string{"app": "ours"}, Labels: map[string]string{"cluster": "eu"}},
	})
	w.Fault()
	broken.Store(1)
	g.Expect(w.Await(t.Context())).To(BeZero())
	var message payload
	g.Eventually(received, "1m").Should(Receive(&message))
	g.Expect(message.CommonLabels).To(Equal(map[string]string{"alertname": "Broken", "cluster": "eu"}))
	g.Expect(message.CommonAnnotations).To(HaveKeyWithValue("where", "eu"))
	g.Expect(message.NotificationReason).To(Equal("first notification"))
	broken.Store(0)
	g.Eventually(received, "1m").Should(Receive(HaveField("NotificationReason", "all alerts resolved")))
	g.Expect(w.Finish(t.Context()).NotModelled).To(BeEmpty())
}

func TestLabellingNamesItsMistake(t *testing.T) {
	for message, bad := range map[string]Labelling{
		`the nearest is "etcd"`:       {Jobs: map[string]string{"etdc": "kube-etcd"}},
		"would both be named":         {Jobs: map[string]string{"etcd": "apiserver"}},
		"needs a name":                {Jobs: map[string]string{"etcd": ""}},
		"is not a label's name":       {Labels: map[string]string{"k8s-cluster": "eu"}},
		"rename a job under jobs":     {Labels: map[string]string{"job": "all"}},
		"label cluster needs a value": {Labels: map[string]string{"cluster": ""}},
	} {
		NewWithT(t).Expect(bad.Validate()).To(MatchError(ContainSubstring(message)))
	}
}
