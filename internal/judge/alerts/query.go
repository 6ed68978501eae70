package alerts

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/prometheus/prometheus/promql"
)

// Each query, whether a rule's or the remediation's, is bounded by these.
const (
	maxSamples   = 1_000_000
	queryTimeout = 5 * time.Second
)

func newEngine() *promql.Engine {
	return promql.NewEngine(promql.EngineOpts{
		MaxSamples: maxSamples, Timeout: queryTimeout, Parser: promQL, EnableAtModifier: true, EnableNegativeOffset: true,
		NoStepSubqueryIntervalFn: func(int64) int64 { return interval.Milliseconds() },
	})
}

// snapshot is the store as one round left it.
type snapshot struct {
	engine *promql.Engine
	store  *store
	clock  clock
	at     time.Time
	// starved is how much time the healthy system has lost to a busy machine so far.
	starved time.Duration
}

// executionError is a query that parsed and then failed.
type executionError struct{ error }

// query shortens a query as a user wrote it, and evaluates it.
func (s snapshot) query(ctx context.Context, query string) (promql.Vector, error) {
	short, err := s.clock.rewrite(query)
	if err != nil {
		return nil, err
	}
	return s.evaluate(ctx, short)
}

func (s snapshot) evaluate(ctx context.Context, short string) (promql.Vector, error) {
	query, err := s.engine.NewInstantQuery(ctx, s.store, s.options(), short, s.at)
	if err != nil {
		return nil, err
	}
	defer query.Close()
	result := query.Exec(ctx)
	if result.Err != nil {
		return nil, executionError{result.Err}
	}
	switch v := result.Value.(type) {
	case promql.Vector:
		return slices.Clone(v), nil
	case promql.Scalar:
		return promql.Vector{{T: v.T, F: v.V}}, nil
	}
	return nil, errors.New("the result is neither an instant vector nor a scalar")
}

// options keep the lookback short, since each live series has a sample in every round.
func (s snapshot) options() promql.QueryOpts {
	return promql.NewPrometheusQueryOpts(false, s.clock.paced(shortest))
}
