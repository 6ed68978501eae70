package alerts

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/model/textparse"
	"github.com/prometheus/prometheus/promql"

	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

const (
	scrapeTimeout = 5 * time.Second
	// patience is how long a round waits for a target that answered in time before. A late answer goes into a later round.
	patience       = 2 * time.Second
	maxScrapeBytes = 64 << 20
)

// scraper finds the platform's targets and reads their metrics into the store.
type scraper struct {
	jobs     []wire.ScrapeTarget
	external labels.Labels
	store    *store
	client   *http.Client
	// targets are keyed by their URL.
	targets map[string]*target
	fetches sync.WaitGroup
}

type target struct {
	labels labels.Labels
	// answer is not nil while a scrape is under way.
	answer chan scrape
	// slow is true if the last scrape failed, or missed its round.
	slow bool
	// known saves parsing the labels of a line that has been seen before.
	known        map[string]*series
	live, health []*series
}

type scrape struct {
	body []byte
	took time.Duration
	err  error
}

func newScraper(jobs []wire.ScrapeTarget, external labels.Labels, s *store) *scraper {
	// The transport uses no proxy, and compression would only cost time on loopback.
	transport := &http.Transport{DisableCompression: true, MaxIdleConnsPerHost: 32}
	return &scraper{jobs: jobs, external: external, store: s, client: &http.Client{Transport: transport}, targets: map[string]*target{}}
}

func (s *scraper) close() {
	s.fetches.Wait()
	s.client.CloseIdleConnections()
}

// round scrapes every target, and stores the samples under the time at which it began.
func (s *scraper) round(ctx context.Context, at time.Time) error {
	present, err := s.discover(ctx)
	if err != nil {
		return fmt.Errorf("list the scrape targets: %w", err)
	}
	for url, set := range present {
		if s.targets[url] == nil {
			s.targets[url] = &target{labels: set, known: map[string]*series{}}
		}
		s.begin(ctx, url, s.targets[url])
	}
	answers := s.collect(ctx)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	s.store.update(func() {
		s.store.beginRound(at)
		for t, answer := range answers {
			t.store(s.store, answer)
		}
		for url, t := range s.targets {
			if _, ok := present[url]; !ok {
				s.store.drop(t.live, t.health)
				delete(s.targets, url)
			}
		}
	})
	return nil
}

func (s *scraper) discover(ctx context.Context) (map[string]labels.Labels, error) {
	present := map[string]labels.Labels{}
	for _, job := range s.jobs {
		body, err := s.get(ctx, job.URL)
		if err != nil {
			return nil, fmt.Errorf("job %s: %w", job.Job, err)
		}
		var instances []wire.Instance
		if err := json.Unmarshal(body, &instances); err != nil {
			return nil, fmt.Errorf("decode the instances of job %s: %w", job.Job, err)
		}
		for _, instance := range instances {
			set := maps.Clone(instance.Labels)
			maps.DeleteFunc(set, func(name, _ string) bool { return strings.HasPrefix(name, model.ReservedLabelPrefix) })
			set[model.JobLabel] = job.Job
			for _, address := range instance.Targets {
				present["http://"+address+instance.Labels[model.MetricsPathLabel]] = withDefaults(labels.FromMap(set), s.external)
			}
		}
	}
	return present, nil
}

func (s *scraper) begin(ctx context.Context, url string, t *target) {
	if t.answer != nil {
		return
	}
	answer := make(chan scrape, 1)
	t.answer = answer
	s.fetches.Go(func() {
		began := time.Now()
		body, err := s.get(ctx, url)
		answer <- scrape{body, time.Since(began), err}
	})
}

// collect waits for the prompt targets, and takes from the slow ones what has arrived. So one that hangs delays only one round.
func (s *scraper) collect(ctx context.Context) map[*target]scrape {
	waiting, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	answers := map[*target]scrape{}
	for _, t := range s.targets {
		if t.slow || t.answer == nil {
			continue
		}
		select {
		case answers[t] = <-t.answer:
		case <-waiting.Done():
		}
	}
	for _, t := range s.targets {
		select {
		case answers[t] = <-t.answer:
		default:
		}
		answer, arrived := answers[t]
		t.slow = !arrived || answer.took > patience
		if arrived {
			t.answer = nil
		}
	}
	return answers
}

func (s *scraper) get(ctx context.Context, url string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, scrapeTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	response, err := s.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, errors.New(response.Status)
	}
	return io.ReadAll(http.MaxBytesReader(nil, response.Body, maxScrapeBytes))
}

// store writes a scrape's samples, and the series that Prometheus adds to each scrape.
func (t *target) store(s *store, answer scrape) {
	earlier := t.live
	t.live = make([]*series, 0, len(earlier))
	err := answer.err
	if err == nil {
		err = t.parse(s, answer.body)
	}
	s.expire(earlier)
	up := 1.0
	if err != nil {
		up = 0
		s.drop(t.live)
		t.live = nil
	}
	sample := func(name string, v float64) promql.Sample {
		return promql.Sample{Metric: labels.NewBuilder(t.labels).Set(model.MetricNameLabel, name).Labels(), F: v}
	}
	t.health = s.replace(t.health, promql.Vector{
		sample("up", up), sample("scrape_duration_seconds", answer.took.Seconds()), sample("scrape_samples_scraped", float64(len(t.live))),
	})
}

func (t *target) parse(s *store, body []byte) error {
	lines := textparse.NewPromParser(body, labels.NewSymbolTable(), false)
	for {
		entry, err := lines.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if entry != textparse.EntrySeries {
			continue
		}
		line, _, v := lines.Series()
		one, seen := t.known[string(line)]
		if !seen {
			var own labels.Labels
			lines.Labels(&own)
			// A series' own labels come first, as with honor_labels.
			one = s.series(withDefaults(own, t.labels))
			t.known[string(line)] = one
		}
		if one != nil {
			s.set(one, v)
			t.live = append(t.live, one)
		}
	}
}
