package alerts

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

// start follows a platform with one target, whose metric "broken" the test sets.
func start(t *testing.T, config Config) (*Watch, *atomic.Int64) {
	t.Helper()
	var broken atomic.Int64
	mux := http.NewServeMux()
	mux.HandleFunc("/list", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `[{"targets": [%q], "labels": {"__metrics_path__": "/metrics", "instance": "one"}}]`, r.Host)
	})
	mux.HandleFunc("/metrics", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "broken", broken.Load()) })
	platform := httptest.NewServer(mux)
	t.Cleanup(platform.Close)
	w := New(config)
	access := wire.Access{Targets: []wire.ScrapeTarget{{Job: "app", URL: platform.URL + "/list"}}}
	if _, err := w.Start(t.Context(), access, t.TempDir(), func(report.Alert) {}); err != nil {
		t.Fatal(err)
	}
	return w, &broken
}

// receiver gives these statuses in turn, and then 200. A status of 0 never answers.
func receiver(t *testing.T, statuses ...int) (address string, received chan payload) {
	received = make(chan payload, 100)
	var calls atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var message payload
		body, _ := io.ReadAll(r.Body)
		if err := json.Unmarshal(body, &message); err != nil {
			t.Error(err)
		}
		call := int(calls.Add(1))
		switch {
		case call > len(statuses):
			received <- message
		case statuses[call-1] == 0:
			<-r.Context().Done()
		default:
			w.WriteHeader(statuses[call-1])
		}
	}))
	t.Cleanup(server.Close)
	return server.URL, received
}

func TestFromTheFaultToTheResolvedNotification(t *testing.T) {
	t.Parallel()
	address, received := receiver(t, http.StatusServiceUnavailable)
	rules := load(t, "{alert: Broken, expr: broken == 1, for: 1s, annotations: {summary: '<b>{{ $labels.instance }}'}}")
	w, broken := start(t, Config{Rules: rules, Expect: []string{"Broken"}, Webhook: address})
	w.Fault()
	broken.Store(1)
	silence, err := w.Await(t.Context())
	if silence != (Silence{}) || err != nil {
		t.Fatalf("got %q, %v", silence, err)
	}
	firing := <-received
	broken.Store(0)
	outcome := w.Finish(t.Context())
	if len(received) != 1 {
		t.Fatalf("got %d more notifications, want the resolved one", len(received))
	}
	resolved := <-received
	got := fmt.Sprintln(firing.Version, firing.Status, firing.GroupKey, firing.CommonLabels, firing.CommonAnnotations, resolved.Status)
	if want := "4 firing {}:{alertname=\"Broken\"} map[alertname:Broken instance:one job:app] map[summary:<b>one] resolved\n"; got != want {
		t.Errorf("got %swant %s", got, want)
	}
	if !firing.Alerts[0].EndsAt.IsZero() || !resolved.Alerts[0].EndsAt.After(firing.Alerts[0].StartsAt) {
		t.Errorf("the times are wrong in %+v and %+v", firing.Alerts, resolved.Alerts)
	}
	if len(outcome.Alerts) != 1 || outcome.Alerts[0].Delivered.IsZero() || !outcome.Alerts[0].Expected || outcome.FalseAlert != "" {
		t.Errorf("got %+v", outcome)
	}
	if len(outcome.Warnings) != 1 || !strings.Contains(outcome.Warnings[0], "503") {
		t.Errorf("got the warnings %q", outcome.Warnings)
	}
}

func TestAnAlertThatAlwaysFiresIsNotTheExpectedOne(t *testing.T) {
	t.Parallel()
	for _, expr := range []string{"vector(1)", "max_over_time(up[1m]) == 1"} {
		t.Run(expr, func(t *testing.T) {
			t.Parallel()
			w, _ := start(t, Config{Rules: load(t, "{alert: Always, expr: '"+expr+"', for: 1m}"), Expect: []string{"Always"}})
			defer w.Finish(t.Context())
			if err := w.AwaitCalm(t.Context()); err != nil {
				t.Fatal(err)
			}
			w.Fault()
			silence, err := w.Await(t.Context())
			if err != nil || !strings.Contains(silence.NotAlerted, "rules.yaml:4) did not fire: its condition already held before the fault") {
				t.Errorf("got %q, %v", silence, err)
			}
		})
	}
}

func TestAnErrorOfTheSetUpDoesNotHideTheFaultsAlert(t *testing.T) {
	t.Parallel()
	rules := load(t, "{alert: Changing, expr: 'changes(broken[1m]) > 0'}")
	w, broken := start(t, Config{Rules: rules, Expect: []string{"Changing"}})
	defer w.Finish(t.Context())
	broken.Add(1)
	if err := w.until(t.Context(), func() bool { return len(w.evaluators[0].active) > 0 }); err != nil {
		t.Fatal(err)
	}
	if err := w.AwaitCalm(t.Context()); err != nil {
		t.Fatal(err)
	}
	w.Fault()
	broken.Add(1)
	silence, err := w.Await(t.Context())
	if silence != (Silence{}) || err != nil {
		t.Errorf("got %q, %v", silence, err)
	}
}

func TestAControlIsWatchedUntilPendingAlertsFire(t *testing.T) {
	t.Parallel()
	rules := load(t, "{alert: Watchdog, expr: vector(1)}", "{alert: Noisy, expr: broken == 0, for: 5m}")
	w, _ := start(t, Config{Rules: rules, Allow: []string{"Watchdog"}})
	got := w.Finish(t.Context()).FalseAlert
	if want := `Noisy{instance="one"} fired with nothing broken; if that is meant, give --allow-alert Noisy`; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAControlThatCannotBeScrapedProvesNothing(t *testing.T) {
	t.Parallel()
	platform := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "[]") }))
	w := New(Config{Rules: load(t, "{alert: Noisy, expr: broken == 0, for: 5m}")})
	access := wire.Access{Targets: []wire.ScrapeTarget{{Job: "app", URL: platform.URL}}}
	if _, err := w.Start(t.Context(), access, t.TempDir(), func(report.Alert) {}); err != nil {
		t.Fatal(err)
	}
	platform.Close()
	if w.Finish(t.Context()).Unproven == "" {
		t.Error("the silence counts as proof")
	}
}

func TestAReceiverThatHangsOrRefusesIsTriedAgain(t *testing.T) {
	t.Parallel()
	for status, want := range map[int]string{0: "did not answer within", http.StatusBadRequest: "400 Bad Request"} {
		address, received := receiver(t, status)
		n := &notifier{url: address, client: &http.Client{}, interval: time.Second, mu: &sync.Mutex{}, groups: map[string][]*notice{}}
		ctx, stop := context.WithCancel(t.Context())
		n.mu.Lock()
		n.add(ctx, &notice{Alert: report.Alert{Name: "A"}})
		n.mu.Unlock()
		<-received
		err := poll.Within(ctx, time.Minute, func(context.Context) error {
			n.mu.Lock()
			defer n.mu.Unlock()
			if n.groups["A"][0].due() {
				return errors.New("the delivery has not been noted")
			}
			return nil
		})
		stop()
		n.senders.Wait()
		if err != nil || !strings.Contains(n.failureSummary(), want) {
			t.Errorf("got %q and %v, want %q", n.failureSummary(), err, want)
		}
	}
}

func TestTheQueryEndpoint(t *testing.T) {
	t.Parallel()
	w, _ := start(t, Config{Rules: load(t, "{alert: Soon, expr: broken == 0, for: 1h}")})
	w.Fault()
	defer w.Finish(t.Context())
	now := time.Now().Unix()
	for path, want := range map[string]string{
		"query?query=up": `200 {"status":"success","data":{"resultType":"vector",` +
			`"result":[{"metric":{"__name__":"up","instance":"one","job":"app"},"value":[`,
		"query?query=nothing": `"result":[]`,
		"query?query=" + url.QueryEscape("rate(broken[5m])") + fmt.Sprint("&time=", now+5): `,"0"]`,
		"query?query=sum(": `400 {"status":"error","errorType":"bad_data"`,
		fmt.Sprintf("query_range?query=up&start=%d&end=%d&step=0.5", now-5, now): `"resultType":"matrix","result":[{"metric"`,
		"query_range?query=up&start=0&end=1e9&step=1s":                           "at most 11000 steps",
		"alerts":                    `"state":"pending"`,
		"label/job/values":          `["app"]`,
		"labels":                    `"instance"`,
		"series?match%5B%5D=broken": `[{"__name__":"broken","instance":"one","job":"app"}]`,
	} {
		response, err := http.Get(w.url + "/api/v1/" + path)
		if err != nil {
			t.Fatal(err)
		}
		body, _ := io.ReadAll(response.Body)
		response.Body.Close()
		if got := fmt.Sprintf("%d %s", response.StatusCode, body); !strings.Contains(got, want) {
			t.Errorf("%s\n got: %s\nwant: %s", path, got, want)
		}
	}
}
