package harness

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/relapse-harness/relapse/internal/judge/replica"
	"github.com/relapse-harness/relapse/internal/judge/sitefile"
)

func TestARecoveryCanWaitForALargeCapturesResync(t *testing.T) {
	for pods, want := range map[int]time.Duration{200: 10 * time.Second, 10_000: 50 * time.Second} {
		site := &sitefile.Site{Replica: &replica.Plan{Pods: pods}}
		site.Local.Pods = pods
		p, incident := plan{Options: Options{Files: &Files{Site: site}}, limits: defaultLimits}, Incident{}
		p.makeRoomForCapture(&incident)
		NewWithT(t).Expect(incident.RecoverWithin).To(And(Equal(want), BeNumerically(">", 2*site.Local.Resync())))
	}
}
