package suites_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var _ = Describe("an operator's tools", func() {
	It("find bosh ssh as it is in production", wide, func() {
		in := relapse("run", "etcd-tls", "--exec", `bosh ssh master/0 -c 'monit summary'
			bosh ssh worker/0 -c 'sudo monit stop bosh-dns; sudo monit start bosh-dns'
			bosh ssh master/0 -r --column=stdout -c 'cat /var/vcap/jobs/etcd/config/etcd.key'
			echo copied | ssh master/0 'cat >note' && scp master/0:note /tmp/note-$$ && cat /tmp/note-$$; rm -f /tmp/note-$$; exit 1`)
		Expect(in.output()).To(And(
			MatchRegexp(`master/\S+: stdout \| monit: .*Permission denied\r\n`), ContainSubstring("Other action already in progress"),
			ContainSubstring("etcd.key: Permission denied\t\n"), ContainSubstring("copied\n")))
	})

	It("find a VM's disk and the reason for a denial in vCenter", wide, func() {
		in := relapse("run", "volume-on-stopped-vm", "--exec", `vm=$(govc find /DC0/vm/Namespaces -type m -runtime.powerState poweredOff)
			govc device.ls -vm "$vm"; govc vm.unregister "$vm"; govc permissions.ls "$vm"; govc events
			kubectl get md -n tenant-a; exit 1`)
		Expect(in.output()).To(And(
			ContainSubstring("disk-1000-1"), MatchRegexp(`ReadOnly +/DC0/vm/Namespaces `),
			ContainSubstring("missing permission VirtualMachine.Inventory.Unregister"), MatchRegexp(`payments-workers +payments +2 +1 `)))
	})
})
