package alerts

import (
	"slices"
	"strings"
	"time"

	"github.com/prometheus/prometheus/promql/parser"
)

// input is a selector that a rule reads, itself or through recording rules, with what surrounds it.
type input struct {
	selector        *parser.VectorSelector
	ranges, offsets timers
	// negated is true inside absent, and on the right of unless.
	negated bool
	// recent is true inside an upper bound on an age, such as time() - started < 600.
	recent bool
}

func (in input) metric() string { return metricName(in.selector.LabelMatchers) }

// lookback adds up to the age of the oldest sample that the input reads.
func (in input) lookback() timers { return slices.Concat(in.offsets, in.ranges) }

// inputs lists what a part of a rule's expression reads.
func (rules Rules) inputs(rule *Rule, expr parser.Expr) (found []input) {
	// Recording rules can read each other in a ring.
	entered := map[*Rule]bool{rule: true}
	var walk func(rule *Rule, node parser.Node, in input)
	walk = func(rule *Rule, node parser.Node, in input) {
		switch n := node.(type) {
		case *parser.Call:
			in.negated = in.negated || strings.HasPrefix(n.Func.Name, "absent")
		case *parser.BinaryExpr:
			in.recent = in.recent || (n.Op == parser.LSS || n.Op == parser.LTE) && ageOf(n.LHS) != nil
			walk(rule, n.LHS, in)
			in.negated = in.negated || n.Op == parser.LUNLESS
			walk(rule, n.RHS, in)
			return
		case *parser.MatrixSelector:
			in.ranges = in.ranges.with(rule, n.Range)
		case *parser.SubqueryExpr:
			in.ranges, in.offsets = in.ranges.with(rule, n.Range), in.offsets.with(rule, n.OriginalOffset)
		case *parser.VectorSelector:
			in.selector, in.offsets = n, in.offsets.with(rule, n.OriginalOffset)
			found = append(found, in)
			for _, recording := range rules.recording(in.metric()) {
				if !entered[recording] {
					entered[recording] = true
					walk(recording, recording.expr, in)
				}
			}
		}
		for child := range parser.ChildrenIter(node) {
			walk(rule, child, in)
		}
	}
	walk(rule, expr, input{})
	return found
}

// ageOf returns x if the expression is time() - x, and x is a series.
func ageOf(expr parser.Expr) parser.Expr {
	switch e := expr.(type) {
	case *parser.ParenExpr:
		return ageOf(e.Expr)
	case *parser.BinaryExpr:
		if e.Op == parser.SUB && e.LHS.String() == "time()" && e.RHS.Type() == parser.ValueTypeVector {
			return e.RHS
		}
	}
	return nil
}

// recording lists the rules that record a metric.
func (rules Rules) recording(name string) (found Rules) {
	for _, rule := range rules {
		if name != "" && rule.Record == name {
			found = append(found, rule)
		}
	}
	return found
}

// lookback is how far back the inputs read, in production and in a run at normal pace.
func lookback(inputs []input) (production, short time.Duration) {
	for _, in := range inputs {
		production, short = max(production, in.lookback().production()), max(short, in.lookback().short())
	}
	return production, short
}
