package hosts

import (
	"context"
	"fmt"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/relapse-harness/relapse/internal/protocol/record"
)

func TestTheJournalGoesByTheTimeOfEachLine(t *testing.T) {
	l, now := newLab(t), time.Now()
	l.Service("kubelet").Log = Text(fmt.Sprintf("I%s 1 old\n\tmore of it\nE%s 1 new\n",
		now.Add(-time.Hour).Format("0102 15:04:05.000000"), now.Add(-time.Minute).Format("0102 15:04:05.000000"))).Read
	l.Service("etcd").Log = Text(fmt.Sprintf(`{"level":"warn","ts":%q} middle`+"\n", now.Add(-10*time.Minute).Format(time.RFC3339Nano))).Read
	for flags, want := range map[string]string{
		"":                                    "old\nit\nmiddle\nnew\n",
		"--since -5m":                         "new\n",
		"--since '30 min ago' --until -5m":    "middle\n",
		"-u kubelet --until '30 minutes ago'": "old\nit\n",
		"-r -n 2":                             "new\nmiddle\n",
	} {
		NewWithT(t).Expect(l.ssh(t, "journalctl "+flags+" | while read -r line; do echo ${line##* }; done", "", false).Stdout).To(Equal(want), flags)
	}
	NewWithT(t).Expect(l.ssh(t, "journalctl -n 1", "", false).Stdout).To(MatchRegexp(`^\w{3} \d\d [\d:]{8} master/0 kubelet\[\d+\]: E\d{4} .* new\n$`))
	NewWithT(t).Expect(l.summaries(record.Limit)).To(HaveEach(HavePrefix("the system's own log")))
}

func TestAMachineMakesUpNoFigure(t *testing.T) {
	for _, tt := range []struct {
		script, output string
		limited        bool
	}{
		{"uptime -p", `^up 0 minutes\n$`, false},
		{"uptime", `^ [\d:]+ up 0 min\n$`, true},
		{"ps -o pid=,comm= -C kubelet", `^\d+ +kubelet\n$`, false},
		{"ps -C nothing -o pid= || echo none", `^none\n$`, false},
		{"ps aux", `\nroot +\d+ +- +- +- +- +\? `, true},
		{"ip -br a show eth0", `^eth0 +UP +10.0.1.20\n$`, true},
		{"ss -ltnH", `^LISTEN.* 0.0.0.0:22 `, true},
		{"ping -c 1 localhost", `1 received, 0% packet loss`, true},
		{"ping -c 1 off || echo lost", `100% packet loss\nlost`, true},
		{"mount", `^/dev/sda1 on / `, true},
		{"sudo systemctl daemon-reload", `^$`, false},
		{"echo x | sudo tee /etc/systemd/system/a.service; sudo systemctl daemon-reload", `^x\n$`, true},
	} {
		g, l := NewWithT(t), newLab(t)
		nothing := func(context.Context) error { return nil }
		l.Service("kubelet").Control(nothing, nothing)
		l.fleet.Add("off", "", "10.0.1.21").Down = func() bool { return true }
		g.Expect(l.ssh(t, tt.script, "", false).Stdout).To(MatchRegexp(tt.output), tt.script)
		g.Expect(len(l.summaries(record.Limit)) > 0).To(Equal(tt.limited), tt.script)
	}
}
