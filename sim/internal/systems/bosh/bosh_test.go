package bosh

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"

	"github.com/relapse-harness/relapse/internal/plumbing/tailbuf"
	"github.com/relapse-harness/relapse/sim/internal/systems/etcd"
	"github.com/relapse-harness/relapse/sim/internal/systems/hosts"
)

// lab is a deployment of two workers whose etcd jobs stand for nothing.
type lab struct {
	*WithT
	*Deployment
	kubelets *tailbuf.Buffer
	sick     atomic.Bool
}

func newLab(t *testing.T) *lab {
	l := &lab{WithT: NewWithT(t), kubelets: tailbuf.New(1 << 10)}
	noLog := func(int) hosts.File { return hosts.Text("") }
	members := []*etcd.Member{{}, {}, {}}
	for i, member := range members {
		member.IP = fmt.Sprint("10.0.1.", 20+i)
	}
	l.Deployment = New(t.Context(), Config{
		WorkerAddress: func(worker int) string { return fmt.Sprint("10.0.1.", 30+worker) },
		Fleet:         &hosts.Fleet{}, Etcd: &etcd.Cluster{Members: members},
		Workers: 2, EtcdLog: noLog, KubeletLog: noLog, Log: io.Discard,
		EtcdHealth: func(_ context.Context, member int) error {
			if member == 1 && l.sick.Load() {
				return errors.New("member is unhealthy")
			}
			return nil
		},
		Kubelet: func(_ context.Context, worker int, running bool) error {
			_, err := fmt.Fprintf(l.kubelets, "%d:%t ", worker, running)
			return err
		},
	})
	for _, master := range l.Masters {
		master.Jobs[0].Alive = nil
		master.Jobs[0].Control(nil, nil)
	}
	return l
}

func (l *lab) on(name, script string) string {
	host, ok := l.Fleet.Find(name)
	l.Expect(ok).To(BeTrue(), name)
	output, status := host.Run(l.ctx, script)
	return fmt.Sprintf("%sstatus %d", output, status)
}

func TestMonit(t *testing.T) {
	for _, tt := range []struct{ script, output, kubelets string }{
		{"monit start kubelet", `^status 0`, ""},
		{"monit restart kubelet; monit summary", `Process 'kubelet' +running\n`, "1:false 1:true "},
		{"monit stop kubelet; monit summary", `Process 'kubelet' +not monitored\nProcess 'containerd' +running\n`, "1:false "},
		{"monit stop all; monit summary | grep -c 'not monitored'", `^8\n`, "1:false "},
		{"monit stop etcd", `no service by that name: etcd\nstatus 1`, ""},
		{"monit reload", `monit reload is not modelled on worker/1\nstatus 2`, ""},
		{"systemctl stop kubelet; monit summary", `(?s)Unit kubelet.service not loaded.*Process 'kubelet' +running`, ""},
	} {
		l := newLab(t)
		l.Expect(l.on("worker/1", tt.script)).To(MatchRegexp(tt.output))
		l.Expect(l.kubelets.String()).To(Equal(tt.kubelets), tt.script)
	}
}

func TestJobThatFailsToStartShowsOnlyInTheSummary(t *testing.T) {
	l := newLab(t)
	job := l.Masters[0].Job("etcd")
	job.Alive = func() bool { return false }
	job.Start = func(context.Context) error { return errors.New("bad key") }
	l.Expect(l.on("master/0", "monit restart etcd")).To(Equal("status 0"))
	l.Expect(l.on("master/0", "monit summary")).To(MatchRegexp(`'etcd' +Does not exist\n`))
}

func TestDirector(t *testing.T) {
	l := newLab(t)
	l.on("worker/0", "monit stop kubelet")
	l.on("worker/1", "monit stop all")
	for script, want := range map[string]string{
		"bosh instances --details --tty --column ips --column index": `^IPs +Index  \n(10.0.1.2\d  \d  \n){3}10.0.1.30  0  \n10.0.1.31  1  \nstatus 0$`,
		"bosh instances --ps":                   `failing *\taz1\t10.0.1.30\tservice-\S+\t\nworker/\S+\tkubelet *\tnot monitored\t- `,
		"bosh instances --failing --column ips": `^10.0.1.30\t\n10.0.1.31\t\nstatus 0$`,
		"bosh -d " + l.Name + " vms --json":     `^\{"Tables":\[\{"Rows":\[\{"active":"true","az":"az1","instance":"master/` + MemberName(0, 0),
		"bosh vms":                              `^master/\S+\trunning\taz1\t10.0.1.20\tvm-\S+\tmedium.disk\ttrue\t\S+\t\n`,
		"bosh manifest":                         `name: worker\n  instances: 2\n(.*\n){3}  - name: kubelet\n`,
		"bosh tasks --json":                     `^\{"Tables":\[\{"Rows":\[\]\}\]\}\n`,
		"bosh -d other vms":                     `deployment 'other' doesn't exist.*\nstatus 1`,
		"bosh instance":                         `bosh instance is not modelled on director\nstatus 2`,
		"bosh run-errand addons":                `the nearest is "apply-addons"\nstatus 1`,
		"bosh restart worker/9":                 `instance 'worker/9' doesn't exist\nstatus 1`,
		"bosh task 7":                           `task '7' not found\nstatus 1`,
	} {
		l.Expect(l.on("director", script)).To(MatchRegexp(want), script)
	}
}

func TestATaskIsShownWithItsStatus(t *testing.T) {
	l := newLab(t)
	l.Expect(l.run("works", io.Discard, func(*task) error { return nil })).To(Succeed())
	l.Expect(l.run("fails", io.Discard, func(*task) error { return errors.New("no room") })).NotTo(Succeed())
	l.Expect(l.on("director", "bosh task 101")).To(HaveSuffix("Task 101 done\nstatus 0"))
	l.Expect(l.on("director", "bosh task 102")).To(HaveSuffix("Task 102 error\nstatus 1"))
}

func TestLifecycle(t *testing.T) {
	for script, want := range map[string]string{
		"bosh -n restart worker":           "0:false 0:true 1:false 1:true ",
		"bosh recreate --fix worker/1":     "1:false 1:true ",
		"bosh stop worker/1":               "1:false ",
		"bosh stop && bosh start":          "0:false 1:false 0:true 1:true ",
		"bosh stop && bosh start master/0": "0:false 1:false ",
	} {
		l := newLab(t)
		l.Expect(l.on("director", script)).To(HaveSuffix(" done\nstatus 0"), script)
		l.Expect(l.kubelets.String()).To(Equal(want), script)
	}
}

func TestAFlagThatIsNotModelledChangesNothing(t *testing.T) {
	for script, flag := range map[string]string{
		"bosh -n recreate --dry-run master/0": "bosh --dry-run", "bosh -n stop --hard worker/0": "bosh --hard",
		"bosh -n restart --failing": "bosh restart --failing",
	} {
		l := newLab(t)
		l.Expect(l.on("director", script)).To(Equal("bosh: " + flag + " is not modelled on director\nstatus 2"))
		l.Expect(l.tasks).To(BeEmpty())
	}
}

func TestSickMasterHoldsBackTheWorkers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLab(t)
		l.sick.Store(true)
		l.Expect(l.on("director", "bosh stop; bosh start")).To(MatchRegexp(`(?s)member is unhealthy.*Failed Jobs: etcd\..*Task 102 error\nstatus 1$`))
		time.Sleep(time.Minute) // The clock is synctest's.
		l.Expect(l.kubelets.String()).To(Equal("0:false 1:false "))

		l.sick.Store(false)
		time.Sleep(time.Minute)
		l.Expect(l.kubelets.String()).To(Equal("0:false 1:false 0:true 1:true "))
		l.Expect(l.on("director", "bosh tasks --recent --column id --column state --column description")).To(
			MatchRegexp(`^103\tdone \tstart \S+\t\n102\terror\tstart \S+\t\n101\tdone \tstop `))
		l.Expect(l.on("director", "bosh task 102")).To(ContainSubstring("Failed Jobs: etcd."))
	})
}
