package vcenter

import (
	"os"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/vmware/govmomi/find"
	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/vim25/types"
)

func TestNoCallReachesTheMachine(t *testing.T) {
	l, folder := newLab(t), t.TempDir()
	file := filepath.Join(folder, "thesis")
	l.Expect(os.WriteFile(file, nil, 0o600)).To(Succeed())
	vim := l.vim(l.admin)
	finder := find.NewFinder(vim)
	datacenter := must(finder.Datacenter(l.ctx, "/DC0"))
	datastores := must(must(finder.HostSystemList(l.ctx, "/DC0/host/*/*"))[0].ConfigManager().DatastoreSystem(l.ctx))
	files := object.NewFileManager(vim)
	refused := MatchError(ContainSubstring("not supported"))

	l.Expect(files.DeleteDatastoreFile(l.ctx, "[LocalDS_0] ../../../../../../../.."+file, datacenter)).Error().To(refused)
	l.Expect(datastores.CreateLocalDatastore(l.ctx, "mine", folder)).Error().To(refused)
	nfs := types.HostNasVolumeSpec{RemoteHost: "nfs.invalid", RemotePath: "/export", LocalPath: folder}
	l.Expect(datastores.CreateNasDatastore(l.ctx, nfs)).Error().To(refused)
	backing := []types.BaseOptionValue{&types.OptionValue{Key: "RUN.container", Value: "relapse.invalid/none"}}
	vm := object.NewVirtualMachine(vim, l.outside)
	l.Expect(vm.Reconfigure(l.ctx, types.VirtualMachineConfigSpec{ExtraConfig: backing})).Error().To(refused)
	l.Expect(file).To(BeARegularFile())
	l.Expect(l.recorded()).To(HaveEach(HaveField("Summary", HaveSuffix("is not modelled in vCenter"))))

	l.Expect(files.MakeDirectory(l.ctx, "[LocalDS_0] v1..v2", datacenter, false)).To(Succeed())
	l.Expect(vm.Reconfigure(l.ctx, types.VirtualMachineConfigSpec{Annotation: "wait..."})).Error().NotTo(HaveOccurred())
}
