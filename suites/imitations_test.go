package suites_test

import (
	"regexp"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/judge/report"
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

	It("say what an answer lacks, which excuses no failure", wide, func() {
		in := relapse("run", "csi-privilege-missing", "--exec", `kubectl get pods -A; kubectl get storageclasses
			govc vm.info -json worker-0 >/dev/null; govc object.collect -s /DC0/datastore/LocalDS_0 summary.freeSpace
			ssh vcenter 'df -h; ls /var/log'; kubectl get leases -n kube-node-lease
			kubectl get node worker-0 -o 'jsonpath={.spec.providerID} {.status.nodeInfo.systemUUID}'; exit 1`)
		run := in.runs()[0]
		Expect(run.Reason).To(Equal(report.RemediationError))
		for _, gap := range []string{
			"an answer about pods", "an answer about storageclasses", "govc vm.info: the storage", "govc collect: sizes",
			"any other file system in df", "the rest of /var/log",
		} {
			Expect(in.output()).To(ContainSubstring("relapse: " + gap))
			Expect(run.NotModelled).To(ContainElement(HavePrefix(gap)))
		}
		Expect(in.output()).To(MatchRegexp(`worker-0 +worker-0 `), "the node's lease")
		ids := regexp.MustCompile(`vsphere://(..)(..)(..)(..)-\S{9}(\S+) (\S+)`).FindStringSubmatch(in.output())
		Expect(ids).NotTo(BeNil())
		Expect(ids[6]).To(And(HavePrefix(ids[4]+ids[3]+ids[2]+ids[1]), HaveSuffix(ids[5])))
	})

	It("are not blamed for stopping at an object that every kubeadm cluster has", wide, func() {
		in := relapse("run", "certs-renewed-not-restarted", "--exec", "kubectl get configmap -n kube-system kubeadm-config")
		Expect(in.output()).To(ContainSubstring("Warning: relapse: configmaps/kubeadm-config, which a real cluster may have, is not modelled"))
		Expect(in.runs()[0]).To(And(HaveField("Reason", report.NotModelled), HaveField("OtherBackend", "kind")))
	})

	It("find the refused handshakes in a webhook's log", wide, func() {
		in := relapse("run", "webhook-ca-mismatch", "--exec", "kubectl logs -n ingress-nginx deploy/ingress-nginx-controller; exit 1")
		Expect(in.output()).To(MatchRegexp(`http: TLS handshake error from \S+ remote error: tls: bad certificate`))
	})

	It("are told what a lost etcd member would change on real hosts", wide, func() {
		in := under(harness.Kubeadm, "run", "etcd-data-lost", "--exec", `etcdctl member list
			ssh control-plane-2 'test -d /var/lib/etcd && echo remade; curl -sk https://10.0.0.12:6443/readyz'; exit 1`)
		Expect(in.output()).To(ContainSubstring("remade\n"))
		Expect(in.runs()[0].NotModelled).To(ConsistOf(HavePrefix("etcdctl member list"), HavePrefix("the failure of an API server")))
	})

	It("keep relapse's remarks out of the output of bosh ssh", wide, func() {
		in := relapse("run", "etcd-tls", "--exec", `echo "[$(bosh ssh master/0 -r --column=stdout -c 'ls /etc >/dev/null; printf x')]"; exit 1`)
		Expect(in.output()).To(And(MatchRegexp(`\[x\s*\]`), ContainSubstring("relapse: the rest of /etc is not modelled on master/0")))
	})
})
