package bosh

import (
	"context"
	"testing"
	"testing/synctest"

	. "github.com/onsi/gomega"

	"github.com/relapse-harness/relapse/sim/internal/systems/hosts"
)

func TestMonitActsInTheBackgroundAndRefusesASecondAction(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, job := NewWithT(t), &Job{Service: new(hosts.Fleet).Add("master/0", "master", "10.0.1.20").Service("etcd")}
		done, accepted := job.schedule(context.Background(), "stop")
		_, acceptedAgain := job.schedule(context.Background(), "start")
		g.Expect([]bool{accepted, acceptedAgain}).To(Equal([]bool{true, false}))
		g.Expect(job.summary()).To(Equal("running - stop pending"))
		<-done
		g.Expect(job.summary()).To(Equal("not monitored"))
	})
}
