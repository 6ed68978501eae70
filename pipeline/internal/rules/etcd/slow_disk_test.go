package etcd

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/fakes"
	"github.com/relapse-harness/relapse/pipeline/internal/fakes/findings"
)

func TestSlowDisk(t *testing.T) {
	for name, c := range map[string]struct {
		// readings has the quick and the slow syncs of m0.
		readings [2][2]int
		want     string
	}{
		"slow only now":                {[2][2]int{{9000, 3}, {9001, 9}}, "6 of the last 7 syncs of member m0 took longer than 128ms, and it leads"},
		"slow, and idle at the moment": {[2][2]int{{1, 5}, {1, 5}}, "5 of the last 6 syncs"},
		"slow in the past":             {[2][2]int{{10, 500}, {40, 500}}, ""},
		"one stall":                    {[2][2]int{{10, 1}, {11, 2}}, ""},
	} {
		g, s := NewWithT(t), access.New(format.Target{})
		s.SecondLook = time.Millisecond
		syncs := func(member, reading int) (quick, slow int) {
			if member > 0 {
				return 100, 0
			}
			return c.readings[reading][0], c.readings[reading][1]
		}
		(&fakes.Etcd{Members: []fakes.Handshake{fakes.Good, fakes.Good, fakes.Good}, Quota: 1 << 30, Syncs: syncs}).Install(t, s)
		result := findings.Look(t, s)
		if c.want == "" {
			g.Expect(result.Summaries()).To(BeEmpty(), name)
		} else {
			g.Expect(result.Summaries()).To(ConsistOf("etcd-slow-disk m0: escalate"), name)
			g.Expect(result.Evidence()).To(ContainSubstring(c.want), name)
		}
	}
}
