package alerts

import (
	"fmt"
	"math"
	"time"

	"github.com/prometheus/prometheus/promql/parser"
)

const (
	// interval is the time between two rounds of scraping and evaluation. productionInterval is kube-prometheus's.
	interval           = 500 * time.Millisecond
	productionInterval = 30 * time.Second
	// Every timer of a rule ends up between these two.
	shortest = 2 * time.Second
	longest  = 10 * time.Second
)

// clock shortens a rule's timers. Its value multiplies the results, for a slow backend or a busy machine.
type clock int

func (c clock) paced(d time.Duration) time.Duration { return d * time.Duration(c) }

// shorten makes a minute 2 seconds, and adds a second for each doubling. No single factor would do: one that fits
// an hour into a run would make a minute shorter than a pod's start.
func (c clock) shorten(d time.Duration) time.Duration {
	if d < 0 {
		return -c.shorten(-d)
	}
	if d <= shortest {
		return d
	}
	seconds := 2 + math.Log2(d.Minutes())
	short := time.Duration(seconds * float64(time.Second)).Round(100 * time.Millisecond)
	return min(d, c.paced(min(max(short, shortest), longest)))
}

// window is shorten for a range, which always has to hold several samples.
func (c clock) window(d time.Duration) time.Duration { return max(c.shorten(d), c.paced(shortest)) }

// rewrite returns the query with its ranges and offsets shortened. Samples keep their real times, so rates stay right.
func (c clock) rewrite(query string) (string, error) {
	expr, err := promQL.ParseExpr(query)
	if err != nil {
		return "", err
	}
	r := rewriter{clock: c}
	return r.expr(expr).String(), r.err
}

type rewriter struct {
	clock
	err error
}

func (r *rewriter) expr(expr parser.Expr) parser.Expr {
	switch e := expr.(type) {
	case *parser.AggregateExpr:
		e.Expr = r.expr(e.Expr)
		e.Param = r.expr(e.Param)
	case *parser.BinaryExpr:
		e.LHS = r.expr(e.LHS)
		e.RHS = r.expr(e.RHS)
	case *parser.ParenExpr:
		e.Expr = r.expr(e.Expr)
	case *parser.UnaryExpr:
		e.Expr = r.expr(e.Expr)
	case *parser.VectorSelector:
		e.OriginalOffset = r.shorten(e.OriginalOffset)
	case *parser.MatrixSelector:
		e.VectorSelector = r.expr(e.VectorSelector)
		e.Range = r.window(e.Range)
	case *parser.SubqueryExpr:
		e.Expr = r.expr(e.Expr)
		e.Range = r.window(e.Range)
		e.Step = r.paced(interval)
		e.OriginalOffset = r.shorten(e.OriginalOffset)
	case *parser.Call:
		return r.call(e)
	}
	return expr
}

// maxQueryBytes stops the growth of nested calls of increase, each of which is written out three times.
const maxQueryBytes = 256 << 10

// call also corrects the functions whose result grows with the length of their window.
func (r *rewriter) call(call *parser.Call) parser.Expr {
	var length, step time.Duration
	if len(call.Args) > 0 {
		length, step = windowOf(call.Args[0])
	}
	for i, arg := range call.Args {
		call.Args[i] = r.expr(arg)
	}
	if length == 0 || r.err != nil {
		return call
	}
	factor := float64(length) / float64(r.window(length))
	var corrected string
	switch call.Func.Name {
	case "increase", "delta":
		// What keeps changing is taken to go on for the whole of the production window. A single step is counted once.
		corrected = fmt.Sprintf("(%[1]s * %[2]g and changes(%[3]s) > 1 or %[1]s)", call, factor, call.Args[0])
	case "sum_over_time", "count_over_time":
		corrected = fmt.Sprintf("(%s * %g)", call, factor*float64(r.paced(interval))/float64(step))
	case "predict_linear":
		// A few seconds say nothing of the next hours, so the horizon shrinks with the window.
		corrected = fmt.Sprintf("predict_linear(%s, (%s) / %g)", call.Args[0], call.Args[1], factor)
	default:
		return call
	}
	if len(corrected) > maxQueryBytes {
		r.err = fmt.Errorf("the calls of %s are nested too deeply", call.Func.Name)
		return call
	}
	expr, err := promQL.ParseExpr(corrected)
	if err != nil {
		r.err = fmt.Errorf("shorten the window of %s: %w", call.Func.Name, err)
		return call
	}
	return expr
}

// windowOf gives a range's length and the time between its samples, both as in production. They are 0 for any other node.
func windowOf(node parser.Node) (length, step time.Duration) {
	switch n := node.(type) {
	case *parser.ParenExpr:
		return windowOf(n.Expr)
	case *parser.MatrixSelector:
		return n.Range, productionInterval
	case *parser.SubqueryExpr:
		if n.Step == 0 {
			return n.Range, productionInterval
		}
		return n.Range, n.Step
	}
	return 0, 0
}
