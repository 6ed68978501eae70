package bosh

import (
	"context"
	"testing"
	"testing/synctest"

	. "github.com/onsi/gomega"
)

func TestMonitActsInTheBackgroundAndRefusesASecondAction(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, job := NewWithT(t), &Job{Name: "etcd"}
		done, accepted := job.schedule(context.Background(), "stop")
		_, acceptedAgain := job.schedule(context.Background(), "start")
		g.Expect([]bool{accepted, acceptedAgain}).To(Equal([]bool{true, false}))
		g.Expect(job.summary()).To(Equal("running - stop pending"))
		<-done
		g.Expect(job.summary()).To(Equal("not monitored"))
	})
}
