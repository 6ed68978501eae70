package alerts

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/prometheus/promql"
	"github.com/prometheus/prometheus/promql/parser"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

// explainer says why a rule did not fire. It is used with the Watch's lock held.
type explainer struct {
	*Watch
	now snapshot
	// rule is the one whose expression is being read.
	rule *Rule
	// entered has the rules that have been gone into, with what was found there. Rules can read each other in a ring.
	entered map[*Rule]string
}

func (w *Watch) explainer() explainer {
	return explainer{Watch: w, now: *w.latest.Load(), entered: map[*Rule]string{}}
}

func (x explainer) in(rule *Rule) explainer {
	x.rule, x.now.clock = rule, x.now.clock.of(rule)
	return x
}

// silence explains a rule whose silence can be trusted.
func (x explainer) silence(ctx context.Context, e *evaluator) string {
	x = x.in(e.Rule)
	if e.err != nil {
		return "its expression fails: " + e.err.Error()
	}
	for _, one := range e.active {
		if one.beforeFault {
			return "its condition already held before the fault, so it says nothing about this incident"
		}
	}
	if e.everPending {
		return fmt.Sprintf(`its condition held for at most %s at a time, and "for: %s" needs %s in a run`,
			e.longestPending.Round(100*time.Millisecond), e.For, x.now.clock.shorten(e.holdFor()))
	}
	return x.empty(ctx, e.expr)
}

// empty finds the innermost part of an expression that makes it give nothing.
func (x explainer) empty(ctx context.Context, expr parser.Expr) string {
	switch e := expr.(type) {
	case *parser.VectorSelector:
		return x.selector(ctx, e)
	case *parser.BinaryExpr:
		return x.binary(ctx, e)
	case *parser.Call:
		if strings.HasPrefix(e.Func.Name, "absent") {
			return quote(e.Args[0]) + " is not absent"
		}
	}
	for child := range parser.ChildrenIter(expr) {
		inner, ok := child.(parser.Expr)
		if ok && x.isEmpty(ctx, inner) {
			return x.empty(ctx, inner)
		}
	}
	return quote(expr) + " gave no series"
}

func (x explainer) isEmpty(ctx context.Context, expr parser.Expr) bool {
	query := expr.String()
	if expr.Type() == parser.ValueTypeMatrix {
		query = "last_over_time(" + query + ")"
	}
	samples, err := x.now.query(ctx, query)
	return err == nil && len(samples) == 0
}

func (x explainer) binary(ctx context.Context, e *parser.BinaryExpr) string {
	switch {
	case e.Op == parser.LOR:
		return x.empty(ctx, e.LHS) + ", and " + x.empty(ctx, e.RHS)
	case x.isEmpty(ctx, e.LHS):
		return x.empty(ctx, e.LHS)
	case e.Op == parser.LUNLESS:
		return "every series was ruled out by " + quote(e.RHS)
	case x.isEmpty(ctx, e.RHS):
		return x.empty(ctx, e.RHS)
	}
	if e.Op.IsComparisonOperator() {
		comparison, ok := x.comparison(ctx, e)
		if ok {
			return comparison
		}
	}
	return fmt.Sprintf("no series of %s has the same labels as one of %s", quote(e.LHS), quote(e.RHS))
}

// comparison gives the value that came nearest to the threshold.
func (x explainer) comparison(ctx context.Context, e *parser.BinaryExpr) (string, bool) {
	difference := *e
	difference.Op = parser.SUB
	difference.LHS = &parser.ParenExpr{Expr: e.LHS}
	difference.RHS = &parser.ParenExpr{Expr: e.RHS}
	gaps, err := x.now.query(ctx, difference.String())
	if err != nil || len(gaps) == 0 {
		return "", false
	}
	gap := slices.MinFunc(gaps, func(a, b promql.Sample) int { return cmp.Compare(distance(a.F), distance(b.F)) }).F
	if math.IsNaN(gap) {
		return quote(e) + " compares a value that is not a number, as when 0 is divided by 0", true
	}
	if e.RHS.Type() == parser.ValueTypeScalar {
		threshold, err := x.now.query(ctx, e.RHS.String())
		if err == nil {
			return fmt.Sprintf("%s was %.6g, and has to be %s %.6g", quote(e.LHS), threshold[0].F+gap, e.Op, threshold[0].F), true
		}
	}
	return fmt.Sprintf("%s has to be %s %s, and their nearest difference was %.6g", quote(e.LHS), e.Op, quote(e.RHS), gap), true
}

func distance(gap float64) float64 {
	if math.IsNaN(gap) {
		return math.Inf(1)
	}
	return math.Abs(gap)
}

func (x explainer) selector(ctx context.Context, e *parser.VectorSelector) string {
	name := metricName(e.LabelMatchers)
	for _, recording := range x.metrics.rules.recording(name) {
		if _, seen := x.entered[recording]; !seen && x.in(recording).isEmpty(ctx, recording.expr) {
			x.entered[recording] = ""
			return fmt.Sprintf("nothing was recorded as %s, because %s", name, x.in(recording).empty(ctx, recording.expr))
		}
	}
	if name != "" && !x.now.store.has(name) {
		return "no series matched " + quote(e) + ": the platform has this metric, and had nothing to count"
	}
	return "no series matched " + quote(e) + x.labelHint(e)
}

// labelHint describes the first label whose values the selector does not match.
func (x explainer) labelHint(e *parser.VectorSelector) string {
	name := metricName(e.LabelMatchers)
	for _, matcher := range e.LabelMatchers {
		values := x.now.store.labelValues(matcher.Name, named(name))
		switch {
		case !x.now.store.has(name) || matcher.Matches("") || slices.ContainsFunc(values, matcher.Matches):
		case len(values) == 0:
			return ": the metric has no label " + matcher.Name
		default:
			return fmt.Sprintf(": its values of %s are %s", matcher.Name, text.Some(values))
		}
	}
	return ""
}

func quote(expr parser.Expr) string { return text.Clip(expr.String(), 200) }
