package alerts

import (
	"fmt"
	"testing"

	. "github.com/onsi/gomega"
)

func TestWhichSilencesCanBeTrusted(t *testing.T) {
	const trusted = ""
	for expr, want := range map[string]string{
		"time() - stamp > 7200":                  "is an age",
		"stamp < time() - 7200":                  "depends on the clock",
		"stamp - time() < -7200":                 "depends on the clock",
		"age:seconds > 7200":                     "it reads age:seconds, and time() - stamp is an age",
		"level > 0 and time() - stamp > 7200":    "is an age",
		"level > 9 or time() - stamp > 7200":     "is an age",
		"level > 0 and on () hour() > 24":        "depends on the clock",
		"node_load1 > 4":                         "the platform does not have it",
		`level{cluster="prod"} > 0`:              "the metric has no label cluster",
		"level < level offset 1d":                "reads another time",
		"avg_over_time(level[1d]) > 9":           "needs more history",
		"increase(restarts[15m]) > 3":            "depends on how the series goes on",
		"changes(restarts[15m]) > 3":             "depends on how the series goes on",
		"rate(flow[5m]) > 2 * rate(flow[1h])":    "compares two windows",
		"level > 9":                              trusted,
		"errors_total > 0":                       trusted,
		"rate(flow[5m]) > 1000":                  trusted,
		"increase(level[15m]) > 3":               trusted,
		"level > 9 and time() - stamp > 7200":    trusted,
		"time() - renewed > 120":                 trusted,
		"level > 9 unless time() - stamp > 7200": trusted,
	} {
		b := newBench(t, fmt.Sprintf("{alert: A, expr: '%s'}", expr), "{record: 'age:seconds', expr: time() - stamp}")
		began := b.at.Unix()
		page := func(restarts int) func(int) string {
			return func(int) string {
				return fmt.Sprintf("level 1\nstamp %d\nrenewed %d\nflow %d\nrestarts %d\n", began, b.at.Unix(), b.at.Unix()-began, restarts)
			}
		}
		b.pass(10, page(0))
		b.fault()
		b.pass(10, page(1))
		g := NewWithT(t)
		g.Expect(b.notices).To(BeEmpty(), expr)
		if want == trusted {
			g.Expect(b.doubts(t.Context())).To(BeEmpty(), expr)
		} else {
			g.Expect(b.doubts(t.Context())).To(ConsistOf(HaveField("Reason", ContainSubstring(want))), expr)
		}
	}
}
