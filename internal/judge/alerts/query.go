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

// moment is the store as one round left it.
type moment struct {
	engine *promql.Engine
	store  *store
	clock  clock
	at     time.Time
	// starved is how much time the healthy system has lost to a busy machine so far.
	starved time.Duration
}

// query shortens a query as a user wrote it, and evaluates it.
func (m moment) query(ctx context.Context, query string) (promql.Vector, error) {
	short, err := m.clock.rewrite(query)
	if err != nil {
		return nil, err
	}
	return m.evaluate(ctx, short)
}

func (m moment) evaluate(ctx context.Context, short string) (promql.Vector, error) {
	query, err := m.engine.NewInstantQuery(ctx, m.store, m.options(), short, m.at)
	if err != nil {
		return nil, err
	}
	defer query.Close()
	result := query.Exec(ctx)
	if result.Err != nil {
		return nil, result.Err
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
func (m moment) options() promql.QueryOpts {
	return promql.NewPrometheusQueryOpts(false, m.clock.paced(shortest))
}
