package rules_test

import (
	"strings"
	"sync"
	"testing"

	"github.com/vmware/govmomi"
	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/action"
	"github.com/relapse-harness/relapse/pipeline/internal/rule/ruletest"
)

// oneVCenter keeps parallel cases from running two simulators at once, because vcsim has state in package variables.
var oneVCenter sync.Mutex

// withVCenter adds a vCenter whose first VM, DC0_H0_VM0, has been changed, and has the UUID "u1".
func withVCenter(change func(*simulator.VirtualMachine), sessions int) func(*testing.T, *access.Systems) {
	return func(t *testing.T, s *access.Systems) {
		oneVCenter.Lock()
		t.Cleanup(oneVCenter.Unlock)
		model := simulator.VPX()
		if err := model.Create(); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(model.Remove)
		for _, entity := range model.Map().All("VirtualMachine") {
			if vm := entity.(*simulator.VirtualMachine); vm.Name == "DC0_H0_VM0" {
				vm.Summary.Config.Uuid = "U1"
				change(vm)
			}
		}
		server := model.Service.NewServer()
		t.Cleanup(server.Close)
		for range sessions {
			if _, err := govmomi.NewClient(t.Context(), server.URL, true); err != nil {
				t.Fatal(err)
			}
		}
		s.VCenter = &format.Endpoint{URL: server.URL.String(), Username: "doctor", Password: "pass", Insecure: true}
	}
}

func TestVolumes(t *testing.T) {
	attachment := func(name, node, status string) string {
		return object("cns.vmware.com/v1alpha1 CnsNodeVmAttachment", "a/"+name+", creationTimestamp: @5s",
			"spec: {nodeuuid: "+node+", volumename: data}, status: {"+status+"}")
	}
	moved := list(attachment("held", "u1", "attached: true"), attachment("moved", "u2", "error: The resource is in use"))
	asItIs := withVCenter(func(*simulator.VirtualMachine) {}, 0)
	stopped := withVCenter(func(vm *simulator.VirtualMachine) { vm.Runtime.PowerState = types.VirtualMachinePowerStatePoweredOff }, 0)
	snapshotted := withVCenter(func(vm *simulator.VirtualMachine) {
		vm.Snapshot = &types.VirtualMachineSnapshotInfo{RootSnapshotList: []types.VirtualMachineSnapshotTree{{Name: "nightly"}}}
	}, 0)
	detaching := list(attachment("held, deletionTimestamp: @2s", "u1", "attached: true, error: Invalid configuration for device '0'."))
	driver := app{Namespace: "vmware-system-csi", Name: "vsphere-csi-controller", Pods: one}.YAML()
	claim := object("PersistentVolumeClaim", "shop/data", "status: {phase: Pending}")
	image := object("vmoperator.vmware.com/v1alpha1 ClusterVirtualMachineImage", "vmi-1", "status: {name: other}")
	vm := func(image string) string {
		return object("vmoperator.vmware.com/v1alpha1 VirtualMachine", "a/node", "spec: {imageName: "+image+"}")
	}
	library := object("imageregistry.vmware.com/v1alpha1 ClusterContentLibrary", "cl-1", "status: {name: releases}")
	run(t,
		check{name: "the VM runs", objects: moved, more: asItIs, want: list("attachment-stuck a/moved"), says: "is in use"},
		check{name: "the VM is off", objects: moved, more: stopped, want: list("volume-on-stopped-vm DC0_H0_VM0"), says: "volume a/data"},
		check{name: "the VM is off, and nobody waits", objects: moved[:1], more: stopped},
		check{name: "a snapshot", objects: detaching, more: snapshotted, want: list("snapshot-blocks-detach DC0_H0_VM0"), says: "nightly"},
		check{name: "no snapshot", objects: detaching, more: asItIs, want: list("attachment-stuck a/held")},
		check{name: "a burst", objects: list(attachment("new", "u1", "error: "+action.Overloaded))},
		check{name: "no driver answers", objects: list(object("VolumeAttachment", "old", "spec: {nodeName: a}")),
			want: list("attachment-stuck old")},
		check{
			name: "unregistered", objects: list(driver, attachment("new", "u1", "error: volumeID 1 not found in QueryVolume")),
			want: list("duplicate-cluster-id vmware-system-csi/vsphere-csi-controller"),
		},
		check{
			name: "registered again for now", want: list("duplicate-cluster-id vmware-system-csi/vsphere-csi-controller"),
			objects: list(driver, ruletest.Warning("Pod", "shop", "db", "FailedAttachVolume", "fault.CnsNotRegisteredFault.summary")),
		},
		check{
			name: "no room for a session", objects: list(attachment("new", "u1", "error: User session count is limited to 8")),
			more: withVCenter(func(*simulator.VirtualMachine) {}, 8), want: list("vcenter-sessions user"),
		},
		check{name: "an image is gone", objects: list(image, library, vm("gone")), more: asItIs,
			want: list("content-library-emptied releases")},
		check{name: "the image is there", objects: list(image, library, vm("other")), more: asItIs},
		check{
			name: "provisioning fails", want: list("claim-stuck shop/data"), says: "no space",
			objects: list(claim, ruletest.Warning("PersistentVolumeClaim", "shop", "data", "ProvisioningFailed", "no space")),
		},
	)
}

func TestBatchAttachments(t *testing.T) {
	batch := func(wanted, status string) []string {
		return list(object("cns.vmware.com/v1alpha1 CnsNodeVMBatchAttachment", "a/vm",
			"spec: {volumes: ["+wanted+"]}, status: {volumes: ["+status+"]}"))
	}
	volume := func(claim, state string) string {
		return "{persistentVolumeClaim: {claimName: " + claim + ", " + state + "}}"
	}
	failed := func(kind string) string {
		return volume("data", `conditions: [{type: `+kind+`, status: "False", message: is in use, lastTransitionTime: @9s}]`)
	}
	data, attached := volume("data", ""), volume("data", `conditions: [{type: VolumeAttached, status: "True"}]`)
	stuck := list("attachment-stuck a/vm")
	run(t,
		check{name: "attached", objects: batch(data, attached)},
		check{name: "a volume has just been added", objects: batch(data+", "+volume("logs", ""), attached)},
		check{name: "a volume has just been taken out", objects: batch("", attached)},
		check{name: "attaching fails", objects: batch(data, failed("VolumeAttached")), want: stuck, says: "is in use"},
		check{name: "detaching fails", objects: batch("", failed("VolumeDetached")), want: stuck, says: "to detach"},
		check{name: "an earlier driver fails", objects: batch(data, volume("data", "error: is in use")), want: stuck},
		check{name: "an earlier driver has attached it", objects: batch(data, volume("data", "attached: true"))},
		check{name: "no driver answers", objects: batch(data, ""), want: stuck, says: "has not answered"},
	)
}

func TestAProvisionerThatNeverAnswers(t *testing.T) {
	claim := func(age, annotations string) string {
		return object("PersistentVolumeClaim", "shop/data, creationTimestamp: "+age+
			", annotations: {volume.kubernetes.io/storage-provisioner: csi.example, "+annotations+"}", "status: {phase: Pending}")
	}
	event := func(reason, first string) string {
		return object("Event", "shop/"+reason, "type: Normal, reason: "+reason+", firstTimestamp: "+first+
			", involvedObject: {kind: PersistentVolumeClaim, namespace: shop, name: data}")
	}
	scheduled := claim("@9h", "volume.kubernetes.io/selected-node: a")
	stuck := list("claim-stuck shop/data")
	run(t,
		check{name: "no answer", objects: list(claim("@10m", "")), want: stuck, says: "csi.example has not answered"},
		check{name: "a new claim", objects: list(claim("@10s", ""))},
		check{name: "a slow provisioner", objects: list(claim("@10m", ""), event("Provisioning", "@10m"))},
		check{name: "its first pod has just come", objects: list(scheduled, event("ExternalProvisioning", "@10s"))},
		check{name: "its first pod waits", objects: list(scheduled, event("ExternalProvisioning", "@10m")), want: stuck},
	)
}

func TestMountErrors(t *testing.T) {
	with := func(age, message string, more ...string) []string {
		db := app{Namespace: "shop", Name: "db", Pods: list(ruletest.Creating), Spec: "volumes: [{name: vault, csi: {driver: store}}]"}
		return append(more, strings.ReplaceAll(db.YAML(), "@5s", age), ruletest.Warning("Pod", "shop", "db-0", "FailedMount", message))
	}
	const (
		refused      = `MountVolume.SetUp failed for volume "pvc-1" : rpc error: code = Internal`
		unregistered = "driver name csi.example not found in the list of registered CSI drivers"
	)
	earlier := strings.Replace(ruletest.Warning("Pod", "shop", "db-0", "FailedMount", refused), "@1s", "@30s", 1)
	platform, tenant := list("workload-unavailable shop/db"), list("workload-unavailable shop/db (workload)")
	run(t,
		check{name: "the driver fails", objects: with("@3m", refused), want: platform},
		check{name: "the device fails", objects: with("@3m", "MountVolume.MountDevice failed"), want: platform},
		check{name: "a timeout follows", objects: with("@3m", "Unable to attach or mount volumes: timed out", earlier), want: platform},
		check{name: "no driver", objects: with("@3m", unregistered), want: platform},
		check{name: "the driver is starting", objects: with("@20s", unregistered)},
		check{name: "no such Secret", objects: with("@3m", `secret "tls" not found`), want: tenant},
		check{name: "an inline volume", objects: with("@3m", strings.Replace(refused, "pvc-1", "vault", 1)), want: tenant},
	)
}
