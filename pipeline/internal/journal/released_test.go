package journal

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
)

// The first release wrote each of these journals, and was killed in its plan's first step. They must never be edited.
func TestEveryOpenPlanOfVersion1MeansTheSame(t *testing.T) {
	const (
		errand   = " AwaitWorkers RunErrand"
		lostNode = "ReplaceMachine Unregister Revoke Release"
		flood    = "Scale " + lostNode + " VPXD VPXD Scale AwaitNodes"
	)
	plans := map[string]string{
		"apiservice-unavailable":  "DeleteAPIService",
		"cluster-dns-down":        "Scale AwaitService",
		"corefile-invalid":        "EditConfigMap EvictPods AwaitRollout",
		"csi-dead-session":        "EvictPods AwaitSession",
		"etcd-cert-expired":       "RenewCertificate RenewCertificate RenewCertificate AwaitMember AwaitMember AwaitMember",
		"etcd-nospace":            "Compact Defragment Defragment Defragment Disarm",
		"etcd-stale-config":       "StopMember Monit AwaitMember StopMember Monit AwaitMember",
		"hyperbus-unhealthy":      "RestartCfgAgent" + errand,
		"lost-node-flood":         flood,
		"lost-node-no-flood":      lostNode + " AwaitNodes",
		"lost-node-old-capi":      flood,
		"ncp-disconnected":        "Monit Monit" + errand,
		"node-agent-down":         "Monit" + errand,
		"overlay-mtu":             "SetMTU" + errand,
		"webhook-backend-fragile": "EditConfigMap AwaitSettled",
		"webhook-bad-rollout":     "RollBack AwaitService",
		"webhook-before-service":  "EditConfigMap AwaitSettled",
		"webhook-ca-mismatch":     "SetCABundle",
		"webhook-deadlock":        "SetPolicy Wake AwaitService SetPolicy ReplacePods",
		"webhook-scaled-down":     "Scale AwaitService",
		"webhook-starves-leases":  "ExemptLeases AwaitLeaders",
		"webhook-uninstalled":     "DeleteConfiguration",
	}
	for name, want := range plans {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			written, err := os.ReadFile("testdata/version-1/" + name + ".json")
			g.Expect(err).NotTo(HaveOccurred())
			store := Open(access.New(format.Target{StateDir: t.TempDir()}), nil)
			g.Expect(os.MkdirAll(store.Dir, 0o700)).To(Succeed())
			g.Expect(os.WriteFile(filepath.Join(store.Dir, fileName), written, 0o600)).To(Succeed())

			g.Expect(store.Load(t.Context())).To(Succeed())

			g.Expect(json.Marshal(store.Journal)).To(MatchJSON(written), "a field was lost or added")
			var actions []string
			for _, step := range store.Open.Plan.Steps {
				actions = append(actions, strings.TrimPrefix(fmt.Sprintf("%T", step.Action.Action), "action."))
			}
			g.Expect(strings.Join(actions, " ")).To(Equal(want))
		})
	}
}
