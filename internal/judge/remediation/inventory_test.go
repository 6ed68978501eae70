package remediation

import (
	"testing"

	. "github.com/onsi/gomega"
	"sigs.k8s.io/yaml"

	"github.com/relapse-harness/relapse/pipeline/format"
)

func TestTheInventoryGroupsTheClustersMachines(t *testing.T) {
	g := NewWithT(t)
	content, err := inventoryOf(format.Target{Hosts: []format.Host{
		{Name: "control-plane", Role: format.RoleMaster}, {Name: "worker-0", Role: format.RoleWorker}, {Name: "vcenter", Role: format.RoleVCenter},
	}})
	g.Expect(err).NotTo(HaveOccurred())
	var groups map[string]struct{ Hosts map[string]struct{} }
	g.Expect(yaml.Unmarshal(content, &groups)).To(Succeed())
	g.Expect(groups).To(HaveLen(2))
	g.Expect(groups["control_plane"].Hosts).To(Equal(map[string]struct{}{"control-plane": {}}))
	g.Expect(groups["workers"].Hosts).To(Equal(map[string]struct{}{"worker-0": {}}))
}
