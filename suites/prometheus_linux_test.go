package suites_test

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gexec"
)

// notification is Alertmanager's payload, as JSON has it, so that the comparison covers keys that relapse does not know.
type notification map[string]any

// inbox is a webhook receiver that keeps the last notification of each status for each alert.
type inbox struct {
	*httptest.Server
	mu   sync.Mutex
	last map[string]notification
}

func newInbox() *inbox {
	box := &inbox{last: map[string]notification{}}
	box.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		box.mu.Lock()
		defer box.mu.Unlock()
		if r.Method == http.MethodGet {
			fmt.Fprintln(w, slices.Collect(maps.Keys(box.last)))
			return
		}
		defer GinkgoRecover()
		var n notification
		body, _ := io.ReadAll(r.Body)
		Expect(json.Unmarshal(body, &n)).To(Succeed())
		// Times and addresses differ between two installations, so only their presence is compared.
		n["externalURL"] = n["externalURL"] != ""
		for _, item := range n["alerts"].([]any) {
			alert := item.(map[string]any)
			for _, key := range []string{"startsAt", "endsAt", "generatorURL"} {
				alert[key] = alert[key] != nil && alert[key] != "" && alert[key] != "0001-01-01T00:00:00Z"
			}
		}
		box.last[fmt.Sprint(n["status"], ":", n["groupLabels"].(map[string]any)["alertname"])] = n
	}))
	DeferCleanup(box.Close)
	return box
}

// The waits are so short that relapse leaves them as they are, and both sides read the same file.
const comparedRules = `  - record: webhook:rejections:rate
    expr: sum by (name) (rate(apiserver_admission_webhook_rejection_count{job="apiserver"}[4s]))
  - alert: WebhookRejects
    expr: webhook:rejections:rate > 0
    for: 1s
    labels: {severity: critical}
    annotations: {summary: "{{ $labels.name }} rejects requests"}
  - alert: InjectorGone
    expr: kube_deployment_spec_replicas{namespace="vault"} == 0
    for: 2s
  - alert: EtcdDown
    expr: up{job="etcd"} == 0
`

// withRealPrometheus is a remediation. It repairs the fault once the real Alertmanager has sent both alerts, and waits until it has resolved them.
const withRealPrometheus = `set -eu
cd "$WORK"
{ cat "$RELAPSE_SCRAPE_CONFIG"; echo "rule_files: [$RULES]"
  echo "alerting: {alertmanagers: [{static_configs: [{targets: ['127.0.0.1:$ALERTMANAGER']}]}]}"; } >prometheus.yml
cat >alertmanager.yml <<CONFIG
route: {receiver: relapse, group_by: [alertname], group_wait: 1s, group_interval: 1s}
receivers: [{name: relapse, webhook_configs: [{url: "$INBOX"}]}]
CONFIG
prometheus-alertmanager --config.file alertmanager.yml --storage.path am --cluster.listen-address= \
  --web.listen-address "127.0.0.1:$ALERTMANAGER" &
first=$!
prometheus --config.file prometheus.yml --storage.tsdb.path data --web.listen-address "127.0.0.1:$PROMETHEUS" &
trap "kill $first $!" EXIT
await() { for name in WebhookRejects InjectorGone; do until curl -s "$INBOX" | grep -q "$1:$name"; do eval "$2"; sleep 0.3; done; done; }
await firing 'kubectl run probe --image busybox --dry-run=server >/dev/null 2>&1 || true'
relapse heal --yes --allow disruptive
await resolved :
`

var _ = Describe("Debian's Prometheus and Alertmanager", long, func() {
	It("send the same notifications as relapse does for the same incident", func() {
		needProgram("prometheus")
		needProgram("prometheus-alertmanager")
		ours, theirs := newInbox(), newInbox()
		rules := ruleFile(comparedRules)
		in := relapse("run", "dead-webhook/scaled-down", "--rules", rules, "--alert-webhook", ours.URL,
			"--isolate=off", // The inbox is this test's, and so out of a confined remediation's reach.
			"--exec", withRealPrometheus, "--timeout", "2m", "--env", "RULES="+rules,
			"--env", "WORK="+GinkgoT().TempDir(), "--env", "INBOX="+theirs.URL, "--env", "PROMETHEUS="+freePort(), "--env", "ALERTMANAGER="+freePort())
		Expect(in).To(gexec.Exit(0))
		ours.Close()
		theirs.Close()
		Expect(slices.Collect(maps.Keys(theirs.last))).
			To(ConsistOf("firing:WebhookRejects", "resolved:WebhookRejects", "firing:InjectorGone", "resolved:InjectorGone"))
		// relapse sends what today's Alertmanager does. Debian 12 has 0.25, which lacks two of its fields.
		for name, sent := range theirs.last {
			for _, newer := range []string{"notification_reason", "routeLabels"} {
				if _, has := sent[newer]; !has {
					delete(ours.last[name], newer)
				}
			}
		}
		Expect(ours.last).To(BeComparableTo(theirs.last))
	})
})
