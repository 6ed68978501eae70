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
	// Every timer of a rule ends up between these two, unless it is lengthened to keep its place in the order.
	shortest = 2 * time.Second
	longest  = 10 * time.Second
	// longestDistinct is where shortening stops telling one length from another.
	longestDistinct = 5 * time.Hour
)

// clock shortens timers.
type clock struct {
	// pace multiplies the results, for a slow backend or a busy machine.
	pace       int
	lengthened map[time.Duration]time.Duration
}

// of is the clock for one rule's timers.
func (c clock) of(rule *Rule) clock { return clock{c.pace, rule.lengthened} }

func (c clock) paced(d time.Duration) time.Duration { return d * time.Duration(c.pace) }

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
	return min(d, c.paced(min(max(short, shortest), longest)+c.lengthened[d]))
}

// window is shorten for a range, which always has to hold several samples.
func (c clock) window(d time.Duration) time.Duration { return max(c.shorten(d), c.paced(shortest)) }

// rewrite returns the query with its ranges and offsets shortened. Samples keep their real times, so rates stay right.
func (c clock) rewrite(query string) (string, error) {
	expr, err := promQL.ParseExpr(query)
	if err != nil {
		return "", err
	}
	expr, err = c.rewriteExpr(expr)
	if err != nil {
		return "", err
	}
	return expr.String(), nil
}

func (c clock) rewriteExpr(expr parser.Expr) (parser.Expr, error) {
	var children []*parser.Expr
	var length, step time.Duration
	switch e := expr.(type) {
	case *parser.AggregateExpr:
		children = append(children, &e.Expr, &e.Param)
	case *parser.BinaryExpr:
		children = append(children, &e.LHS, &e.RHS)
	case *parser.ParenExpr:
		children = append(children, &e.Expr)
	case *parser.UnaryExpr:
		children = append(children, &e.Expr)
	case *parser.VectorSelector:
		e.OriginalOffset = c.shorten(e.OriginalOffset)
	case *parser.MatrixSelector:
		children = append(children, &e.VectorSelector)
		e.Range = c.window(e.Range)
	case *parser.SubqueryExpr:
		children = append(children, &e.Expr)
		e.Range, e.Step, e.OriginalOffset = c.window(e.Range), c.paced(interval), c.shorten(e.OriginalOffset)
	case *parser.Call:
		for i := range e.Args {
			children = append(children, &e.Args[i])
		}
		if len(e.Args) > 0 {
			length, step = windowOf(e.Args[0])
		}
	}
	for _, child := range children {
		var err error
		if *child, err = c.rewriteExpr(*child); err != nil {
			return nil, err
		}
	}
	if length == 0 {
		return expr, nil
	}
	return c.rescale(expr.(*parser.Call), length, step)
}

// maxQueryBytes stops the growth of nested calls of increase, each of which is written out three times.
const maxQueryBytes = 256 << 10

// rescale corrects the functions whose result grows with the length of their window.
func (c clock) rescale(call *parser.Call, length, step time.Duration) (parser.Expr, error) {
	factor := float64(length) / float64(c.window(length))
	var corrected string
	switch call.Func.Name {
	case "increase", "delta":
		// What keeps changing is taken to go on for the whole of the production window. A single step is counted once.
		corrected = fmt.Sprintf("(%[1]s * %[2]g and changes(%[3]s) > 1 or %[1]s)", call, factor, call.Args[0])
	case "sum_over_time", "count_over_time":
		corrected = fmt.Sprintf("(%s * %g)", call, factor*float64(c.paced(interval))/float64(step))
	case "predict_linear":
		// A few seconds say nothing of the next hours, so the horizon shrinks with the window.
		corrected = fmt.Sprintf("predict_linear(%s, (%s) / %g)", call.Args[0], call.Args[1], factor)
	default:
		return call, nil
	}
	if len(corrected) > maxQueryBytes {
		return nil, fmt.Errorf("the calls of %s are nested too deeply", call.Func.Name)
	}
	return promQL.ParseExpr(corrected)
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
