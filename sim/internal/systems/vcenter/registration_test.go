package vcenter

import (
	"log/slog"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/vmware/govmomi/find"
	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/session"
	"github.com/vmware/govmomi/vim25/methods"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/relapse-harness/relapse/sim/internal/programs/vsphere"
)

func TestFullSyncUnregistersOnlyUnderItsOwnID(t *testing.T) {
	l := newLab(t)
	sync := func(cluster vsphere.Cluster, times int) {
		syncer := &vsphere.Syncer{Session: l.service, Log: slog.New(slog.DiscardHandler)}
		for range times {
			l.Expect(syncer.Sync(l.ctx, cluster)).To(Succeed())
		}
	}
	owner := vsphere.Cluster{ID: "one", Volumes: map[string]string{l.volume: "pv"}}
	sync(owner, 2)
	l.Expect(l.attach(l.a)).To(Succeed())

	sync(vsphere.Cluster{ID: "two"}, 2)
	sync(vsphere.Cluster{ID: "one"}, 1)
	l.Expect(l.State().Unregistered).To(BeEmpty(), "it takes the same id, and two syncs")

	sync(vsphere.Cluster{ID: "one"}, 2)
	l.Expect(l.State().Unregistered).To(ConsistOf(l.volume))
	l.Expect(l.State().Volumes).To(ConsistOf(HaveField("VM", "a")), "the disk stays where it is")
	l.Expect(l.detach(l.a)).To(saying("is not registered as a CNS volume"))

	sync(owner, 2)
	l.Expect(l.detach(l.a)).To(Succeed())
}

func TestDetachingADiskByHand(t *testing.T) {
	l := newLab(t)
	a, b := object.NewVirtualMachine(l.vim(l.service), l.a), object.NewVirtualMachine(l.vim(l.service), l.b)
	l.Expect(l.attach(l.a)).To(Succeed())
	l.Expect(b.DetachDisk(l.ctx, l.volume)).To(saying(notFound))
	l.Expect(l.attach(l.b)).To(saying("is in use"))
	l.Expect(a.DetachDisk(l.ctx, l.volume)).To(Succeed())
	l.Expect(l.attach(l.b)).To(Succeed())

	must(vsphere.Finish(l.ctx, must(b.CreateSnapshot(l.ctx, "backup", "", false, false))))
	l.Expect(b.DetachDisk(l.ctx, l.volume)).To(saying(lockedBySnapshot))
}

func TestOnlyTheAdministratorMayValidateASession(t *testing.T) {
	l := newLab(t)
	for login, result := range map[*vsphere.Session]OmegaMatcher{l.admin: Succeed(), l.service: saying(noPermission)} {
		manager := session.NewManager(l.vim(login))
		current := must(manager.UserSession(l.ctx))
		request := types.SessionIsActive{This: manager.Reference(), SessionID: current.Key, UserName: current.UserName}
		_, err := methods.SessionIsActive(l.ctx, l.vim(login), &request)
		l.Expect(err).To(result, login.User)
	}
}

func TestUploadTemplate(t *testing.T) {
	l := newLab(t)
	l.Expect(l.UploadTemplate(l.ctx, l.service, "releases", "photon-2")).To(Succeed())
	l.Expect(l.UploadTemplate(l.ctx, l.service, "releases", "photon-1")).To(Succeed())
	template := must(find.NewFinder(l.vim(l.admin)).VirtualMachine(l.ctx, "/DC0/vm/releases/photon-1"))
	l.Expect(template.IsTemplate(l.ctx)).To(BeTrue())
	l.Expect(l.FirstVM("photon-*")).To(Equal("photon-1"))
	l.Expect(l.FirstVM("ubuntu-*")).Error().To(saying("no VM is named"))
}
