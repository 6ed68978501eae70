package realnode

import (
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

func TestWhatWouldReachTheMachineIsALimit(t *testing.T) {
	g := NewWithT(t)
	for line, want := range map[string]string{
		"/sbin/reboot": "refused", "shutdown -r now": "refused", "systemctl --force poweroff": "refused",
		"systemctl restart systemd-sysctl.service": "refused", "timedatectl set-time 12:00": "refused", "hwclock -w": "refused",
		"modprobe br_netfilter": "noted", "cat /relapse/apiserver/etcd.key": "noted",
		"systemctl status systemd-sysctl": "", "systemctl restart kubelet": "", "timedatectl": "", "reboot --help": "",
	} {
		got := ""
		if limit, refused := limitOf(strings.Fields(line)); refused {
			got = "refused"
		} else if limit != nil {
			got = "noted"
		}
		g.Expect(got).To(Equal(want), line)
	}
	for name, want := range map[string]bool{
		"/proc/sys/vm/swappiness": true, "/proc/sysrq-trigger": true, "/sys/power/state": true, "/dev/sda": true, "/dev/kmsg": true,
		"/proc/sys/net/netfilter/nf_conntrack_max": true, "/proc/sys/net/ipv4/ip_forward": false,
		"/dev/null": false, "/dev/pts/3": false, "/dev/shm/lock": false, "/system/file": false,
	} {
		g.Expect(limitOfWrite(name) != nil).To(Equal(want), name)
	}
}

func TestAProgramThatTheImageLacksIsNamed(t *testing.T) {
	g := NewWithT(t)
	isInstalled := func(program string) bool { return program == "crictl" }
	for output, want := range map[string]string{
		"/bin/sh: 1: /usr/bin/python3: not found\n":        "Python",
		"bash: line 1: etcdctl: command not found\n":       "the command etcdctl",
		"sudo: lsof: command not found\n":                  "the command lsof",
		`"[Errno 2] No such file or directory: b'helm'"`:   "the command helm",
		"bash: line 1: crictl: command not found\n":        "",
		`Error from server (NotFound): pods "x" not found`: "",
	} {
		got, search := "", missingPrograms{isInstalled: isInstalled}
		for part := range slices.Chunk([]byte(output), 7) {
			for _, limit := range search.in(part) {
				got += limit.What
			}
		}
		g.Expect(got).To(Equal(want), output)
	}
}

func TestACommandToSystemdOrContainerdIsRecordedByItsTarget(t *testing.T) {
	hasUnit := func(name string) bool { return slices.Contains([]string{"kubelet", "containerd"}, name) }
	running := func() []container {
		return []container{
			{id: "aaaa11", sandbox: "cccc33", namespace: "shop", pod: "web", name: "main"},
			{id: "1bbb22", sandbox: "dddd44", namespace: "shop", pod: "db", name: "main"},
		}
	}
	web, db := Act{"stop", "container", "shop/web/main"}, Act{"stop", "container", "shop/db/main"}
	for line, want := range map[string][]Act{
		"systemctl -q restart kubelet.service": {{"restart", "service", "kubelet"}},
		"systemctl disable --now containerd":   {{"disable", "service", "containerd"}, {"stop", "service", "containerd"}},
		"systemctl restart kube-scheduler":     nil,
		"systemctl status kubelet":             nil,
		"crictl stop --timeout 1 aaaa":         {web},
		"crictl stopp dddd44":                  {db},
		"crictl rm aaaa11":                     nil,
		"crictl rmp -fa":                       {web, db},
		"ctr -n k8s.io tasks kill 1bbb22":      {db},
	} {
		NewWithT(t).Expect(actsOf(strings.Fields(line), hasUnit, running)).To(Equal(want), line)
	}
}
