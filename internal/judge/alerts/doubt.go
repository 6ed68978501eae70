package alerts

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/promql/parser"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

// unreliable says why a rule's firing would say nothing about production. Such an alert is neither counted nor sent.
func (w *Watch) unreliable(e *evaluator) string {
	negated := slices.DeleteFunc(slices.Clone(e.inputs), func(in input) bool { return !in.negated })
	absent := w.metrics.running().missing(negated)
	switch {
	case e.misordered:
		return `its windows and its "for" cannot be shortened to fit a run and keep their order`
	case len(absent) > 0:
		return "it is true for lack of " + text.Some(absent) + ", which this run does not have"
	case w.faultAt.IsZero() && slices.ContainsFunc(e.inputs, func(in input) bool { return in.recent }):
		return "it looks for something recent, and everything on the platform has just started"
	}
	return ""
}

// cannotTell says why a rule that has not fired might fire in production. It is empty if the rule's silence can be trusted.
func (w *Watch) cannotTell(ctx context.Context, e *evaluator) string {
	window, _ := lookback(e.inputs)
	broken := !w.faultAt.IsZero()
	switch {
	case e.discarded != "":
		return e.discarded
	case (e.misordered || len(e.active) > 0) && w.unreliable(e) != "":
		return w.unreliable(e)
	case w.metrics.store.full:
		return "the run had more series than can be stored"
	case broken && w.pending(e, w.latest.Load().at):
		return "its condition began to hold only as the run ended"
	case broken && e.everPending && window > 0:
		return fmt.Sprintf("its condition held and then cleared, and a run is too short to show whether the cause recurs within %s",
			model.Duration(window))
	}
	return w.explainer().ruleDoubt(ctx, e.Rule)
}

func (x explainer) ruleDoubt(ctx context.Context, rule *Rule) string {
	doubt, seen := x.entered[rule]
	if seen {
		return doubt
	}
	x.entered[rule] = ""
	e := x.evaluators[slices.IndexFunc(x.evaluators, func(e *evaluator) bool { return e.Rule == rule })]
	if _, failed := errors.AsType[executionError](e.err); failed {
		doubt = fmt.Sprintf("the expression of %s fails: %v", rule.name(), e.err)
	} else {
		doubt = x.in(rule).doubt(ctx, rule.expr)
	}
	x.entered[rule] = doubt
	return doubt
}

// doubt says why a part of an expression might give something else in production.
func (x explainer) doubt(ctx context.Context, expr parser.Expr) string {
	switch e := expr.(type) {
	case *parser.BinaryExpr:
		return x.binaryDoubt(ctx, e)
	case *parser.VectorSelector:
		return x.selectorDoubt(ctx, e)
	}
	for child := range parser.ChildrenIter(expr) {
		if doubt := x.doubt(ctx, child.(parser.Expr)); doubt != "" {
			return doubt
		}
	}
	if call, ok := expr.(*parser.Call); ok {
		return x.callDoubt(ctx, call)
	}
	if subquery, ok := expr.(*parser.SubqueryExpr); ok && (subquery.OriginalOffset != 0 || subquery.Timestamp != nil) {
		return quote(expr) + " reads another time, and a run has no such history"
	}
	if length, _ := windowOf(expr); length >= longestDistinct && !x.isEmpty(ctx, expr) {
		return quote(expr) + " needs more history than a run has"
	}
	return ""
}

func (x explainer) selectorDoubt(ctx context.Context, e *parser.VectorSelector) string {
	name, lacking := metricName(e.LabelMatchers), x.metrics.lacks(e)
	switch lacking {
	case "":
	case name:
		return fmt.Sprintf("the platform does not have it: %v", text.Unknown("metric", name, x.metrics.names()))
	default:
		return "the platform does not have " + lacking + x.labelHint(e)
	}
	for _, recording := range x.metrics.rules.recording(name) {
		if doubt := x.ruleDoubt(ctx, recording); doubt != "" {
			return fmt.Sprintf("it reads %s, and %s", name, doubt)
		}
	}
	if (e.OriginalOffset != 0 || e.Timestamp != nil) && len(x.metrics.store.labelValues(model.MetricNameLabel, e.LabelMatchers...)) > 0 {
		return quote(e) + " reads another time, and a run has no such history"
	}
	return ""
}

func (x explainer) binaryDoubt(ctx context.Context, e *parser.BinaryExpr) string {
	left, right := x.doubt(ctx, e.LHS), x.doubt(ctx, e.RHS)
	stamp := ageOf(e)
	switch {
	// A side that is surely empty decides, whatever the other would give.
	case left == "" && e.Op != parser.LOR && x.isEmpty(ctx, e.LHS):
		return ""
	case right == "" && e.Op != parser.LOR && e.Op != parser.LUNLESS && x.isEmpty(ctx, e.RHS):
		return ""
	case stamp != nil && right != "":
		return right
	case stamp != nil && x.isRenewed(ctx, stamp):
		return ""
	case stamp != nil:
		return quote(e) + " is an age, which grows by only seconds in a run"
	case left != "":
		return left
	case right == "" && !e.Op.IsSetOperator() && x.comparesWindows(e):
		return quote(e) + " compares two windows of one metric, and shortening changes their ratio"
	}
	return right
}

// isRenewed reports whether every series of a timestamp keeps changing, as a lease's does, so that its age stays small.
func (x explainer) isRenewed(ctx context.Context, stamp parser.Expr) bool {
	still, err := x.now.query(ctx, fmt.Sprintf("changes((%s)[5m:]) == 0", stamp))
	return err == nil && len(still) == 0
}

func (x explainer) comparesWindows(e *parser.BinaryExpr) bool {
	right := x.metrics.rules.inputs(x.rule, e.RHS)
	return slices.ContainsFunc(x.metrics.rules.inputs(x.rule, e.LHS), func(a input) bool {
		return slices.ContainsFunc(right, func(b input) bool {
			return a.metric() == b.metric() && a.ranges.production() != b.ranges.production()
		})
	})
}

func (x explainer) callDoubt(ctx context.Context, call *parser.Call) string {
	if len(call.Args) == 0 {
		if call.Func.Name == "pi" {
			return ""
		}
		return quote(call) + " depends on the clock, and a run lasts only seconds"
	}
	var uncertain bool
	switch call.Func.Name {
	case "predict_linear", "changes":
		uncertain = x.mostSinceFault(ctx, "changes", call.Args[0]) > 0
	case "resets":
		uncertain = x.mostSinceFault(ctx, "resets", call.Args[0]) > 0
	case "increase", "delta":
		// What changes more often has been scaled up to the rule's own window.
		uncertain = x.mostSinceFault(ctx, "changes", call.Args[0]) == 1
	case "sum_over_time", "count_over_time":
		length, _ := windowOf(call.Args[0])
		uncertain = x.now.at.Sub(x.startedAt) < x.now.clock.window(length) && !x.isEmpty(ctx, call)
	}
	if uncertain {
		return quote(call) + " depends on how the series goes on for the whole of its window, which a run is too short to show"
	}
	return ""
}

// mostSinceFault is the most that changes or resets has counted in one shortened window. A failed query counts one.
func (x explainer) mostSinceFault(ctx context.Context, function string, window parser.Expr) float64 {
	if x.faultAt.IsZero() {
		return 0
	}
	short, err := x.now.clock.rewrite(fmt.Sprintf("%s(%s)", function, window))
	if err != nil {
		return 1
	}
	elapsed := model.Duration(max(x.now.at.Sub(x.faultAt), interval).Round(time.Millisecond))
	most, err := x.now.evaluate(ctx, fmt.Sprintf("max(max_over_time(%s[%s:])) or vector(0)", short, elapsed))
	if err != nil {
		return 1
	}
	return most[0].F
}
