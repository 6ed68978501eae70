package vcenter

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
)

func TestAnAccountLocksAfterFiveFailuresInThreeMinutes(t *testing.T) {
	g, now := NewWithT(t), time.Now()
	d := &directory{accounts: []*account{{name: StorageAccount, passwords: []string{"right"}}, {name: Administrator, passwords: []string{"right"}}}}
	fail := func(name string, times int, apart time.Duration) {
		for range times {
			now = now.Add(apart)
			g.Expect(d.admit(name, "wrong", now)).To(BeFalse())
		}
	}
	fail(StorageAccount, 9, time.Minute)
	g.Expect(d.admit(StorageAccount, "right", now)).To(BeTrue(), "slow failures")
	fail(StorageAccount, 5, time.Second)
	g.Expect(d.admit(StorageAccount, "right", now.Add(lockTime-time.Second))).To(BeFalse())
	g.Expect(d.admit(StorageAccount, "right", now.Add(lockTime))).To(BeTrue())
	fail(Administrator, 9, time.Second)
	g.Expect(d.admit(Administrator, "right", now)).To(BeTrue())

	g.Expect(d.reset("workload_storage_management", "new")).To(Succeed())
	g.Expect(d.admit(StorageAccount, "new", now)).To(BeTrue(), "a reset unlocks")
	g.Expect(d.reset(StorageAccount, "right")).To(MatchError(ContainSubstring("last five")))
}
