package journal

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
)

func TestAPlanThatNeverReachedTheClusterOutlivesALaterCopy(t *testing.T) {
	g := NewWithT(t)
	began := func(second int64, unshared bool) *Progress {
		return &Progress{Began: time.Unix(second, 0), Unshared: unshared}
	}
	open := func(local, shared *Progress) []*Progress {
		j := later(Journal{Schema: Schema, Sequence: 4, Open: local}, Journal{Schema: Schema, Sequence: 12, Open: shared})
		return j.Unfinished()
	}
	g.Expect(open(began(1, true), nil)).To(HaveExactElements(began(1, true)))
	g.Expect(open(began(1, true), began(2, false))).To(HaveExactElements(began(1, true), began(2, false)))
	g.Expect(open(began(1, true), began(1, true))).To(HaveExactElements(began(1, false)), "it was killed as the cluster took it")
	g.Expect(open(began(1, false), nil)).To(BeEmpty(), "another machine has finished it")
}
