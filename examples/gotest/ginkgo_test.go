package gotest_test

import (
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/scenarios"
)

func TestWithGinkgo(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "our runbook")
}

var _ = It("gives the injector as many replicas as it is told to", func(ctx SpecContext) {
	scenario, err := scenarios.Find("dead-webhook")
	Expect(err).NotTo(HaveOccurred())
	result, err := harness.Run(ctx, scenario, harness.Options{Exec: "../runbook/fix.sh", Env: []string{"REPLICAS=3"}, Logs: GinkgoT().TempDir()})
	Expect(err).NotTo(HaveOccurred())
	Expect(result.Verdict).To(Equal(harness.Pass), result.Explanation)
	Expect(result.Actions).To(ConsistOf(HaveField("Summary", HaveSuffix("vault-agent-injector to 3"))))
})
