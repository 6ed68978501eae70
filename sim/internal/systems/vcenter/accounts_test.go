package vcenter

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/relapse-harness/relapse/internal/protocol/fixture"
)

func TestAnAccountLocksAfterFiveFailuresInThreeMinutes(t *testing.T) {
	g, now := NewWithT(t), time.Now()
	d := &directory{accounts: []*account{{name: fixture.StorageAccount, passwords: []string{"right"}}, {name: fixture.Administrator, passwords: []string{"right"}}}}
	fail := func(name string, times int, apart time.Duration) {
		for range times {
			now = now.Add(apart)
			g.Expect(d.admit(name, "wrong", now)).To(BeFalse())
		}
	}
	fail(fixture.StorageAccount, 9, time.Minute)
	g.Expect(d.admit(fixture.StorageAccount, "right", now)).To(BeTrue(), "slow failures")
	fail(fixture.StorageAccount, 5, time.Second)
	g.Expect(d.admit(fixture.StorageAccount, "right", now.Add(lockTime-time.Second))).To(BeFalse())
	g.Expect(d.admit(fixture.StorageAccount, "right", now.Add(lockTime))).To(BeTrue())
	fail(fixture.Administrator, 9, time.Second)
	g.Expect(d.admit(fixture.Administrator, "right", now)).To(BeTrue())

	g.Expect(d.reset("workload_storage_management", "new")).To(Succeed())
	g.Expect(d.admit(fixture.StorageAccount, "new", now)).To(BeTrue(), "a reset unlocks")
	g.Expect(d.reset(fixture.StorageAccount, "right")).To(MatchError(ContainSubstring("last five")))
}
