package suites_test

import (
	"context"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/scenarios"
)

var _ = It("a Go test has a site, alerts and isolation, as the command line does", wide, func(ctx context.Context) {
	dir := folderWith(map[string]string{"site.yaml": "names: {vault: ours}", "private": ""})
	scenario, err := scenarios.Find("dead-webhook")
	Expect(err).NotTo(HaveOccurred())
	result, err := harness.Run(ctx, scenario, harness.Options{
		Exec: `test ! -e "$PRIVATE" && kubectl scale deployment -n ours --all --replicas=1`, Env: []string{"PRIVATE=" + filepath.Join(dir, "private")},
		Site: filepath.Join(dir, "site.yaml"), Isolate: harness.Isolated, Logs: GinkgoT().TempDir(),
		Rules: []string{repository("deploy/alerts-incidents.yaml")}, ExpectAlert: []string{"AdmissionWebhookFailing"},
	})
	Expect(result.Verdict, err).To(Equal(harness.Pass), result.Explanation)
	Expect(result.Alerts).To(ContainElement(And(HaveField("Name", "AdmissionWebhookFailing"), HaveField("Expected", true))))
})
