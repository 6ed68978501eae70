package alerts

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

// bench is a Watch whose rounds the test makes, at times of its own.
type bench struct {
	*Watch
	t      *testing.T
	at     time.Time
	target *target
	// lostEachRound is the part of a round for which the machine has no CPU to spare, and lost is its sum.
	lostEachRound, lost time.Duration
}

func load(t *testing.T, rules ...string) Rules {
	t.Helper()
	loaded, err := Load(write(t, "groups:\n- name: g\n  rules:\n  - "+strings.Join(rules, "\n  - ")))
	if err != nil {
		t.Fatal(err)
	}
	return loaded
}

func newBench(t *testing.T, rules ...string) *bench {
	t.Helper()
	w := New(Config{Rules: load(t, rules...)})
	w.clock, w.engine = clock{pace: 1}, newEngine()
	w.metrics = metrics{w.config.Rules, newStore(), []wire.ScrapeTarget{{Job: "app", Declares: []string{"errors_total"}}, {Job: "dns"}}}
	app := &target{labels: labels.FromStrings("job", "app"), known: map[string]*series{}}
	return &bench{Watch: w, t: t, at: time.Now().Truncate(time.Second), target: app}
}

// pass makes the rounds of some seconds. An empty page of metrics is a failed scrape.
func (b *bench) pass(seconds float64, page func(round int) string) {
	for round := range int(seconds / interval.Seconds()) {
		b.at = b.at.Add(interval)
		answer := scrape{body: []byte(page(round))}
		if len(answer.body) == 0 {
			answer.err = errors.New("refused")
		}
		b.metrics.store.update(func() {
			b.metrics.store.beginRound(b.at)
			b.target.store(b.metrics.store, answer)
		})
		b.lost += b.lostEachRound
		b.endRound(b.t.Context(), b.at, b.lost, nil)
	}
}

func steady(page string) func(int) string { return func(int) string { return page } }

func (b *bench) fault() {
	b.Fault()
	b.faultAt = b.at
}

func TestShorten(t *testing.T) {
	for production, want := range map[time.Duration]time.Duration{
		0: 0, time.Second: time.Second, 30 * time.Second: 2 * time.Second, time.Minute: 2 * time.Second,
		5 * time.Minute: 4300 * time.Millisecond, 15 * time.Minute: 5900 * time.Millisecond, 720 * time.Hour: 10 * time.Second,
	} {
		if got := (clock{pace: 1}).shorten(production); got != want {
			t.Errorf("%s became %s, want %s", production, got, want)
		}
	}
}

func TestShortenedQueriesGiveProductionsValues(t *testing.T) {
	b := newBench(t, "{record: unused, expr: flow}")
	b.pass(15, func(round int) string { return fmt.Sprintf("flow %d\nstep %d\nlevel 3\n", 5*round, 7+round/27) })
	for query, want := range map[string]float64{
		"rate(flow[5m])":                     10,
		"rate(flow[1s])":                     10,
		"irate(flow[1h])":                    10,
		"deriv(flow[10m])":                   10,
		"increase(flow[5m])":                 3000,
		"increase(flow[1h])":                 36000,
		"increase(max(flow)[15m:1m])":        9000,
		"sum(increase(step[15m]))":           1,
		"avg_over_time(level[10m])":          3,
		"count_over_time(level[10m])":        20,
		"sum_over_time(level[10m:1m])":       30,
		"max_over_time(rate(flow[1m])[1h:])": 10,
		"flow - flow offset 1m":              20,
	} {
		got, err := b.latest.Load().query(t.Context(), query)
		if err != nil || len(got) != 1 || math.Abs(got[0].F-want) > want*0.12 {
			t.Errorf("%s gave %v, %v; want about %g", query, got, err, want)
		}
	}
}

func TestABusyMachineLengthensAWaitOnlyWhileNothingIsBroken(t *testing.T) {
	// In a run, 15 minutes are 5.9 seconds.
	for name, c := range map[string]struct {
		lostEachRound time.Duration
		fault         bool
		firesAfter    float64
	}{
		"healthy, on an idle machine": {firesAfter: 6},
		"healthy, with half the CPU":  {lostEachRound: interval / 2, firesAfter: 12},
		"broken, with half the CPU":   {lostEachRound: interval / 2, fault: true, firesAfter: 6},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t, "{alert: Unready, expr: ready == 0, for: 15m}")
			b.lostEachRound = c.lostEachRound
			b.pass(2, steady("ready 1"))
			if c.fault {
				b.fault()
			}
			b.pass(c.firesAfter, steady("ready 0"))
			if len(b.notices) != 0 {
				t.Fatal("it fired before its time")
			}
			b.pass(interval.Seconds(), steady("ready 0"))
			if len(b.notices) != 1 {
				t.Error("it did not fire")
			}
		})
	}
}

func TestAnAlertWaitsFiresAndResolves(t *testing.T) {
	b := newBench(t,
		`{alert: High, expr: "depth:max > 5", for: 5m, labels: {queue: "q-{{ $labels.name }}"}, annotations: {summary: "at {{ $value }}"}}`,
		`{record: "depth:max", expr: "max by (name) (max_over_time(depth[1m]))"}`)
	b.pass(2, steady(`depth{name="a"} 1`))
	b.fault()
	b.pass(4.5, steady(`depth{name="a"} 9`))
	if len(b.notices) != 0 {
		t.Fatalf("it fired before its time: %v", b.notices[0].Alert)
	}
	b.pass(0.5, steady(`depth{name="a"} 9`))
	if len(b.notices) != 1 {
		t.Fatalf("got %d alerts, want 1", len(b.notices))
	}
	alert := &b.notices[0].Alert
	got := fmt.Sprintf("%s %s %+v", alert, alert.Annotations["summary"], *alert.Delay)
	if want := `High{name="a", queue="q-a"} at 9 {Seconds:5 Production:300.5 ProductionAtMost:360.5}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	b.pass(2.5, steady(`depth{name="a"} 1`))
	if alert.Resolved.IsZero() {
		t.Error("it was not resolved")
	}
}

func TestALateRoundDoesNotInterruptAnAlert(t *testing.T) {
	b := newBench(t, "{alert: A, expr: 'rate(flow[1m]) > 0'}")
	b.pass(2, func(round int) string { return fmt.Sprintln("flow", round) })
	b.at = b.at.Add(5 * time.Second)
	b.pass(2, func(round int) string { return fmt.Sprintln("flow", 10+round) })
	if len(b.notices) != 1 || !b.notices[0].Resolved.IsZero() {
		t.Errorf("got %d alerts, of which the first is %+v", len(b.notices), b.notices[0].Alert)
	}
}

func TestKeepFiringFor(t *testing.T) {
	b := newBench(t, "{alert: A, expr: level > 0, keep_firing_for: 1m}")
	b.pass(1, steady("level 1"))
	b.pass(2, steady("level 0"))
	if !b.notices[0].Resolved.IsZero() {
		t.Error("it was resolved too soon")
	}
	b.pass(0.5, steady("level 0"))
	if b.notices[0].Resolved.IsZero() {
		t.Error("it was not resolved")
	}
}

func TestAFailedScrapeEndsTheSeriesAndZeroesUp(t *testing.T) {
	b := newBench(t, "{alert: Gone, expr: up == 0 and on () absent(level)}")
	b.pass(1, steady("level 1"))
	b.pass(0.5, steady(""))
	if len(b.notices) != 1 {
		t.Errorf("got %d alerts, want 1", len(b.notices))
	}
}

func TestWhyAnAlertDidNotFire(t *testing.T) {
	for rule, want := range map[string]string{
		"expr: depth > 10":                  "depth was 4, and has to be > 10",
		"expr: 'sum(rate(depth[5m])) >= 1'": "sum(rate(depth[5m])) was 0, and has to be >= 1",
		`expr: 'depth{name="c"} > 0'`:       `no series matched depth{name="c"}: its values of name are a, b`,
		"expr: errors_total > 0":            "the platform has this metric, and had nothing to count",
		"expr: depth > 0 and up == 1":       "no series of depth > 0 has the same labels as one of up == 1",
		"expr: depth unless on (job) up":    "every series was ruled out by up",
		"expr: absent(depth)":               "depth is not absent",
		"expr: 'deep:sum > 0'":              "nothing was recorded as deep:sum, because depth was 4, and has to be > 100",
		"expr: depth > 0":                   "its condition already held before the fault",
		"expr: blip > 0, for: 5m":           `its condition held for at most 500ms at a time, and "for: 5m" needs 4.3s in a run`,
	} {
		b := newBench(t, "{alert: A, "+rule+"}", "{record: 'deep:sum', expr: sum(depth > 100)}")
		page := "depth{name=\"a\"} 1\ndepth{name=\"b\"} 4\n"
		b.pass(2, steady(page+"blip 0"))
		b.fault()
		b.pass(1, steady(page+"blip 1"))
		b.pass(1, steady(page+"blip 0"))
		got := b.explainer().silence(t.Context(), b.evaluators[1])
		if !strings.Contains(got, want) {
			t.Errorf("%s\n got: %s\nwant: %s", rule, got, want)
		}
	}
}

func TestWhatThePlatformLacksIsListedAndRaisesNoAlert(t *testing.T) {
	b := newBench(t,
		"{record: 'cpu:sum', expr: sum(node_cpu_seconds_total)}",
		"{alert: Indirect, expr: 'cpu:sum > 1'}",
		`{alert: OtherJob, expr: 'level{job="node-exporter"} > 0'}`,
		`{alert: NoDNS, expr: 'absent(up{job="dns"})'}`,
		"{alert: Quiet, expr: errors_total > 0}",
		"{alert: Real, expr: level > 0 or unheard_of > 0}")
	b.pass(1, steady("level 1"))
	want := []string{
		"rule cpu:sum reads node_cpu_seconds_total, which the platform does not have",
		"rule Indirect reads node_cpu_seconds_total, which the platform does not have",
		`rule OtherJob reads level{job="node-exporter"}, which the platform does not have`,
		`rule NoDNS fired and was not counted: it is true for lack of up{job="dns"}, which this run does not have`,
		"rule Real reads unheard_of, which the platform does not have",
	}
	if got := b.notModelled(nil); !slices.Equal(got, want) {
		t.Errorf("got\n%s", strings.Join(got, "\n"))
	}
	if len(b.notices) != 1 || b.notices[0].Name != "Real" {
		t.Errorf("got %d alerts, want only Real", len(b.notices))
	}
}

func TestAQueryIsBounded(t *testing.T) {
	b := newBench(t, "{alert: Greedy, expr: 'sum(quantile_over_time(0.5, (wide + 1)[30d:]))'}")
	var page strings.Builder
	for i := range maxSamples / 15 {
		fmt.Fprintf(&page, "wide{i=\"%d\"} 1\n", i)
	}
	evaluators := b.evaluators
	b.evaluators = nil
	b.pass(10, steady(page.String()))
	b.evaluators = evaluators
	b.pass(0.5, steady(page.String()))
	if got := strings.Join(b.warnings(), "\n"); !strings.Contains(got, "too many samples") && !strings.Contains(got, "timed out") {
		t.Errorf("got the warnings %q", got)
	}
}

func TestOldSamplesAreForgotten(t *testing.T) {
	b := newBench(t, "{record: copy, expr: level}")
	b.pass(3*retention.Seconds(), func(round int) string { return fmt.Sprintf("flow %d\nlevel 3", round) })
	most := int((retention + time.Minute) / interval)
	if kept := len(b.metrics.store.byName["flow"][0].changes); kept > most+2 {
		t.Errorf("%d samples are kept, want at most %d", kept, most)
	}
	got, err := b.latest.Load().query(t.Context(), "level")
	if err != nil || len(got) != 1 || got[0].F != 3 {
		t.Errorf("a series that never changed gave %v, %v", got, err)
	}
}
