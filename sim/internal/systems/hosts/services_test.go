package hosts

import (
	"context"
	"errors"
	"net"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/pkg/sftp"
	"golang.org/x/crypto/ssh"

	"github.com/relapse-harness/relapse/internal/plumbing/pki"
	"github.com/relapse-harness/relapse/internal/protocol/record"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
	"github.com/relapse-harness/relapse/pipeline/format"
)

func (l *lab) summaries(system record.System) []string {
	var all []string
	for _, r := range l.recorded() {
		if r.System == system {
			all = append(all, r.Summary)
		}
	}
	return all
}

func TestServices(t *testing.T) {
	g, l := NewWithT(t), newLab(t)
	nothing := func(context.Context) error { return nil }
	l.Service("kubelet").Control(nothing, nothing)
	l.Service("kubelet").Log = Text("one\ntwo\n").Read
	broken := l.Service("broken")
	broken.Control(func(context.Context) error { return errors.New("bad key") }, nothing)
	broken.Log = Text("").Read
	broken.Alive = func() bool { return false }
	const psRemark = "relapse: what ps knows beyond the names, ids and ages of the host's services is not modelled on master/0\n"
	for _, step := range []struct {
		script string
		want   result
	}{
		{"journalctl -u kubelet -n 1 --no-pager -o cat", result{Stdout: "two\n"}},
		{"systemctl stop kubelet", result{Stderr: "systemctl: Failed to stop kubelet: Interactive authentication required.\n", Status: 1}},
		{"sudo systemctl stop kubelet.service; systemctl is-active kubelet", result{Stdout: "inactive\n", Status: 3}},
		{"ps aux 2>/dev/null | grep -c kubelet", result{Stdout: "0\n", Stderr: psRemark, Status: 1}},
		{"sudo systemctl start kubelet; systemctl show -p SubState --value kubelet; ps -ef 2>/dev/null | grep -c kubelet",
			result{Stdout: "running\n1\n", Stderr: psRemark}},
		{"sudo systemctl restart broken", result{Stderr: "systemctl: job for broken.service failed: bad key\n", Status: 1}},
		{"systemctl is-active broken kubelet", result{Stdout: "failed\nactive\n"}},
		{"systemctl list-units --no-legend 'kube*'", result{Stdout: "  kubelet.service  loaded  active  running  kubelet\n"}},
		{"systemctl --failed --no-legend list-units 'kube*'", result{}},
		{"journalctl -u broken -q -g nothing; journalctl -u broken -g 'stopped' | wc -l", result{Stdout: "1\n"}},
		{"journalctl -u kubelet -g '^one$' -o cat; systemctl --failed --no-legend | cut -d' ' -f2", result{Stdout: "one\nbroken.service\n"}},
		{"{ systemctl status crio; journalctl -o json; pgrep --newest x; sudo reboot --halt; } 2>/dev/null", result{Status: 2}},
		{"systemctl mask kubelet 2>/dev/null", result{Status: 2}},
		{"df -h /etc | awk 'NR == 2 {print $2, $NF}'", result{Stdout: "20G /\n"}},
	} {
		g.Expect(l.ssh(t, step.script, "", false)).To(Equal(step.want), step.script)
	}
	g.Expect(l.summaries(record.Limit)).To(HaveExactElements(
		HavePrefix("what ps knows"), HavePrefix("what ps knows"), HavePrefix("the service crio is"), HavePrefix("journalctl --output json is"), HavePrefix("pgrep --newest is"),
		HavePrefix("reboot --halt is"), Equal("systemctl mask is not modelled on master/0")))
	g.Expect(l.summaries(record.Host)).To(HaveExactElements(
		"master/0: systemctl stop kubelet.service", "master/0: systemctl start kubelet", "master/0: systemctl restart broken"))
}

func TestItems(t *testing.T) {
	g, l := NewWithT(t), newLab(t).asRoot()
	l.Service("kubelet")
	before := l.fleet.Items().Items
	const script = "cp /etc/job/key /root/; chmod 600 /etc/job/key; echo >/var/log/x; echo >/etc/cron.d/x; sudo systemctl disable kubelet"
	g.Expect(l.ssh(t, script, "", false)).To(BeZero())
	inert := map[string]bool{}
	for _, item := range l.fleet.Items().Items {
		if !slices.ContainsFunc(before, func(old wire.Item) bool { return reflect.DeepEqual(old, item) }) {
			inert[item.Name] = item.Inert
		}
	}
	g.Expect(inert).To(Equal(map[string]bool{"/root/key": true, "/etc/job/key": true, "/etc/cron.d/x": false, "kubelet": false}))
}

func TestCannedAnswers(t *testing.T) {
	g, l := NewWithT(t), newLab(t)
	g.Expect(l.fleet.AddCanned([]wire.CannedCommand{
		{Name: "check", Host: "master/*", Args: []string{"disk"}, Output: "full\n", Status: 4},
		{Name: "check", Host: "worker/*", Output: "fine\n"},
		{Name: "uname", Args: []string{"-r"}, Output: "ours\n"},
	})).To(Succeed())
	g.Expect(l.ssh(t, "uname; uname -r; check disk -v", "", false)).To(Equal(result{Stdout: "Linux\nours\nfull\n", Status: 4}))
	g.Expect(l.ssh(t, "check memory", "", false).Status).To(Equal(2))
	g.Expect(l.summaries(record.Limit)).To(HaveExactElements(
		HavePrefix("uname -r gave"), "check disk gave the site file's canned answer on master/0", ContainSubstring("has no answer for")))
}

func TestSFTPIsRecorded(t *testing.T) {
	g, l := NewWithT(t), newLab(t).asRoot()
	connection := must(dial(l.entry, ssh.PublicKeys(l.key)))
	defer connection.Close()
	file := must(must(sftp.NewClient(connection)).Create("/etc/job/key"))
	g.Expect(file.Write([]byte("new"))).To(Equal(3))
	g.Expect(file.Close()).To(Succeed())
	g.Expect(os.ReadFile(l.backing)).To(BeEquivalentTo("new"))
	g.Expect(l.summaries(record.Host)).To(ConsistOf("master/0: write /etc/job/key"))
}

func TestAHostReachesOnlyTheFleet(t *testing.T) {
	g, l := NewWithT(t), newLab(t)
	other := must(l.fleet.Add("worker/0", format.RoleWorker, "10.0.1.30").Serve(l.key.PublicKey(), "key-file"))
	stranger := must(net.Listen("tcp", "127.0.0.1:0"))
	defer stranger.Close()
	connection := must(dial(l.entry, ssh.PublicKeys(l.key)))
	defer connection.Close()
	g.Expect(must(connection.Dial("tcp", other.Address)).Close()).To(Succeed())
	g.Expect(connection.Dial("tcp", stranger.Addr().String())).Error().To(HaveOccurred())
	g.Expect(l.ssh(t, "nc -z 10.0.1.30 22", "", false).Status).To(BeZero())
	g.Expect(l.ssh(t, "nc -z "+strings.Replace(stranger.Addr().String(), ":", " ", 1), "", false).Status).To(Equal(1))
}

func TestRenewingACertificateIsNoChange(t *testing.T) {
	g, l, ca := NewWithT(t), newLab(t), pki.NewCA("test")
	with := func(pair pki.Pair) []wire.Item {
		l.Mount("/etc/tls.crt", Text(string(pair.Cert)))
		l.Mount("/etc/tls.key", Text(string(pair.Key)))
		return l.fleet.Items().Items
	}
	subject := pki.Subject{Name: "etcd"}
	before := with(ca.Issue(subject))
	g.Expect(with(ca.Issue(subject))).To(Equal(before))
	g.Expect(with(pki.NewCA("test").Issue(subject))).NotTo(Equal(before))
	g.Expect(with(pki.Pair{Cert: ca.Issue(subject).Cert, Key: ca.Issue(subject).Key})).NotTo(Equal(before))
}
