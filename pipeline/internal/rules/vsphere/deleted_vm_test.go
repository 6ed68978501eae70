package vsphere

import (
	"fmt"
	"testing"

	. "github.com/onsi/gomega"
	vimtypes "github.com/vmware/govmomi/vim25/types"

	"github.com/relapse-harness/relapse/pipeline/internal/fakes"
	"github.com/relapse-harness/relapse/pipeline/internal/fakes/findings"
	"github.com/relapse-harness/relapse/pipeline/internal/rule/ruletest"
)

func TestADetachThatFails(t *testing.T) {
	const lost = "failed to find VirtualMachine for node. Error: node wasn't found"
	for name, c := range map[string]struct {
		failure string
		vmStays bool
		want    []string
	}{
		"the VM is gone":        {lost, false, []string{"attachment-on-deleted-vm gone: escalate"}},
		"only the Node is gone": {lost, true, nil},
		"a privilege is missed": {"ServerFaultCode: NoPermission", true, []string{"csi-privilege-missing " + driverSubject + ": escalate"}},
		"another error":         {"no such volume", false, nil},
	} {
		t.Run(name, func(t *testing.T) {
			attachment := ruletest.Object("VolumeAttachment", "v, deletionTimestamp: @1m, finalizers: [example.com/a]",
				fmt.Sprintf("spec: {attacher: csi.vsphere.vmware.com, nodeName: gone}, status: {detachError: {message: %q}}", c.failure))
			systems := ruletest.Cluster{Objects: []string{attachment, runningDriver}}.Start(t).Systems
			vm := fakes.VCenter(t, systems, vimtypes.VirtualMachineConnectionStateConnected)[0]
			if c.vmStays {
				vm.Name = "gone"
			}
			result := findings.Look(t, systems)
			NewWithT(t).Expect(result.Failures).To(BeEmpty())
			NewWithT(t).Expect(result.Summaries()).To(Equal(c.want))
		})
	}
}
