package scenariofile

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/ext"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/kit"
	"github.com/relapse-harness/relapse/internal/plumbing/strictyaml"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

// Query reads objects for CEL.
type Query struct {
	Objects
	// As is the variable: by default object for one that is named, and objects for a list.
	As string `json:"as,omitempty"`
}

func (q Query) variable() string {
	if q.Name != "" {
		return cmp.Or(q.As, "object")
	}
	return cmp.Or(q.As, "objects")
}

// maxExpression is far above real use. The time to check an expression grows faster than its length.
const maxExpression = 4096

var baseEnv = sync.OnceValues(func() (*cel.Env, error) {
	return cel.NewEnv(ext.Strings(), cel.OptionalTypes(), cel.CrossTypeNumericComparisons(true),
		cel.ParserExpressionSizeLimit(maxExpression), cel.Variable("now", cel.TimestampType))
})

func compileCEL(source string, queries []Query, results []*cel.Type) (cel.Program, error) {
	var variables []cel.EnvOption
	for i, q := range queries {
		if slices.ContainsFunc(queries[:i], func(other Query) bool { return other.variable() == q.variable() }) {
			return nil, fmt.Errorf("two items of get are read into %s; name one with as", q.variable())
		}
		kind := cel.MapType(cel.StringType, cel.DynType)
		if q.Name == "" {
			kind = cel.ListType(kind)
		}
		variables = append(variables, cel.Variable(q.variable(), kind))
	}
	env, err := baseEnv()
	if err == nil {
		env, err = env.Extend(variables...)
	}
	if err != nil {
		return nil, err
	}
	ast, issues := env.Compile(source)
	if issues.Err() != nil {
		first := issues.Errors()[0]
		return nil, fmt.Errorf("in cel, at column %d of its line %d: %s", first.Location.Column()+1, max(first.Location.Line(), 1), text.Clip(first.Message, 300))
	}
	if !slices.ContainsFunc(append([]*cel.Type{cel.DynType}, results...), ast.OutputType().IsExactType) {
		return nil, fmt.Errorf("cel gives %s, where %s is needed", ast.OutputType(), results[0])
	}
	return env.Program(ast, cel.InterruptCheckFrequency(100))
}

type expression func(context.Context, *harness.Platform) (ref.Val, error)

func (c *compiler) expression(at strictyaml.Place, source string, queries []Query, results ...*cel.Type) expression {
	c.require(at, len(queries) > 0, "cel needs get, or it would always give the same")
	if c.err != nil {
		return nil
	}
	program, err := compileCEL(source, queries, results)
	c.refuse(at, err)
	readers := make([]reader, len(queries))
	for i, q := range queries {
		readers[i] = c.reader(q.Objects)
	}
	return func(ctx context.Context, p *harness.Platform) (ref.Val, error) {
		// CEL takes objects of every shape, as JSON has them.
		variables := map[string]any{"now": time.Now()}
		for i, q := range queries {
			objects, err := readers[i](ctx, p)
			if err != nil {
				return nil, err
			}
			list := make([]map[string]any, len(objects))
			for j, obj := range objects {
				list[j] = obj.Object
			}
			if variables[q.variable()] = list; q.Name != "" {
				variables[q.variable()] = list[0]
			}
		}
		value, _, err := program.ContextEval(ctx, variables)
		if err != nil {
			return nil, at.Errorf("cel: %w", err)
		}
		return value, nil
	}
}

// assertion takes a string only where something looks at it. Elsewhere it could never fail.
func (c *compiler) assertion(s Step) action {
	results := []*cel.Type{cel.BoolType}
	if len(s.Shows) > 0 {
		results = []*cel.Type{cel.StringType}
	} else if s.Place == c.Fault[len(c.Fault)-1].Place {
		results = append(results, cel.StringType)
	}
	evaluate := c.expression(s.Place, s.CEL, s.Get, results...)
	return func(ctx context.Context, p *harness.Platform) (string, error) {
		value, err := evaluate(ctx, p)
		switch {
		case err != nil:
			return "", err
		case !slices.ContainsFunc(results, func(t *cel.Type) bool { return t.TypeName() == value.Type().TypeName() }):
			return "", s.Errorf("cel gave %s, where %s is needed", value.Type().TypeName(), results[0])
		case value == types.False:
			return "", kit.Damage(cmp.Or(string(s.Otherwise), strings.Join(strings.Fields(s.CEL), " ")+" is false"))
		}
		output, _ := value.(types.String)
		return string(output), nil
	}
}

func (c *compiler) number(g Gauge) func(context.Context, *harness.Platform) (float64, error) {
	evaluate := c.expression(g.Place, g.CEL, g.Get, cel.IntType, cel.DoubleType)
	return func(ctx context.Context, p *harness.Platform) (float64, error) {
		value, err := evaluate(ctx, p)
		if err != nil {
			return 0, err
		}
		number, ok := value.ConvertToType(types.DoubleType).(types.Double)
		if !ok || math.IsNaN(float64(number)) || math.IsInf(float64(number), 0) {
			return 0, g.Errorf("cel gave no number")
		}
		return float64(number), nil
	}
}
