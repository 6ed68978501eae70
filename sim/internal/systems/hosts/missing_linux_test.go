package hosts

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/relapse-harness/relapse/internal/protocol/record"
)

func TestWhatAHostNeverHadIsNotModelled(t *testing.T) {
	for script, what := range map[string]string{
		"cat /etc/cni/net.d/*":                                      "the path /etc/cni/net.d/*",
		"cd /var/log; ls pods":                                      "the path /var/log/pods",
		"cd /var/log/pods":                                          "the path /var/log/pods",
		". /etc/lsb-release":                                        "the path /etc/lsb-release",
		"cp /etc/fstab /etc/fstab.old":                              "the path /etc/fstab",
		"tar -cf /tmp/a.tar /etc/fstab":                             "the path /etc/fstab",
		"echo x >/etc/containerd/config.toml":                       "the path /etc/containerd",
		"chmod 600 /etc/fstab":                                      "the path /etc/fstab",
		"kubectl --kubeconfig /etc/kubelet.conf get nodes":          "the path /etc/kubelet.conf",
		"curl --cacert /etc/ca.crt https://localhost:1":             "the path /etc/ca.crt",
		"df /var/lib/containerd":                                    "the path /var/lib/containerd",
		"curl -s http://127.0.0.1:10248/healthz":                    "port 10248",
		"journalctl -u containerd":                                  "the log of containerd in the journal",
		"df -i /":                                                   "the count of inodes in df",
		"cat /etc/fstab 2>/dev/null":                                "the path /etc/fstab",
		"df /storage/log":                                           "the path /storage/log",
		"test -e /tmp/x || [ -d /var/vcap ]; ls /tmp; ls -d /etc":   "",
		"mkdir /opt/mine; ls /opt/mine; grep x /etc; df /":          "",
		"rm -f /etc/job/key; mkdir -p /opt/a/b; touch /etc/new":     "",
		"cat /tmp/x /root/x /var/vcap/instance/id":                  "",
		"rm /etc/job/key; cat /etc/job/key":                         "",
		"rm -r /etc/job; cat /etc/job/other":                        "",
		"echo x >/etc/a.conf; mv /etc/a.conf /tmp; cat /etc/a.conf": "",
		"mkdir /opt/mine; cat /opt/mine/x":                          "",
		"cp /tmp/x /etc/new":                                        "",
		"nc -z localhost 8080":                                      "",
	} {
		t.Run(script, func(t *testing.T) {
			g, l := NewWithT(t), newLab(t).asRoot()
			l.Service("containerd")
			stderr := l.ssh(t, script, "", false).Stderr
			if what == "" {
				g.Expect(stderr).NotTo(ContainSubstring("not modelled"))
				g.Expect(l.summaries(record.Limit)).To(BeEmpty())
				return
			}
			sentence := what + " is not modelled on master/0"
			g.Expect(strings.Split(stderr, "\n")).To(ContainElement("relapse: " + sentence))
			g.Expect(l.recorded()).To(ConsistOf(And(HaveField("Verb", record.RefusedLook), HaveField("Summary", sentence))))
		})
	}
}

func TestAnIncompleteAnswerSaysSoAndExcusesNothing(t *testing.T) {
	for script, what := range map[string]string{
		"ls /etc 2>&1 | wc -l":          "the rest of /etc",
		"cd /var; du -s":                "the rest of /var",
		"find / -name x":                "the rest of /",
		"grep -r x /etc/job /tmp":       "the rest of /etc/job",
		"du -s /etc /opt /run /usr":     "the rest of /etc and /opt and others",
		"rm -f /etc/fstab":              "whether /etc/fstab exists",
		"echo /etc/job/*.conf":          "the rest of /etc/job",
		"journalctl -q":                 "the system's own log in the journal",
		"systemctl list-units":          "any other unit in systemctl's list",
		"nc -z localhost 22":            "an answer",
		"pgrep sshd":                    "any process but those of the host's services",
		"test -e /etc/fstab":            "whether /etc/fstab exists",
		"cd /etc; [[ -r fstab ]]":       "whether /etc/fstab exists",
		"df -h 2>/dev/null | grep data": "any other file system in df, such as a data disk or a pod's volume,",
	} {
		t.Run(script, func(t *testing.T) {
			g, l := NewWithT(t), newLab(t).asRoot()
			l.Doubt = func(string) string { return "an answer" }
			sentence := what + " is not modelled on master/0"
			g.Expect(l.ssh(t, script, "", false).Stderr).To(Equal("relapse: " + sentence + "\n"))
			g.Expect(l.recorded()).To(ConsistOf(And(HaveField("Verb", record.Omitted), HaveField("Summary", sentence))))
		})
	}
}

func TestAScenariosOwnCommandsMissFilesPlainly(t *testing.T) {
	g, l := NewWithT(t), newLab(t)
	output, _ := l.Run(t.Context(), "cat /run/cni-ipam/*")
	g.Expect(output).To(HaveSuffix("No such file or directory\n"))
	g.Expect(l.recorded()).To(BeEmpty())
}
