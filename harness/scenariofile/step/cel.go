package step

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
	celtypes "github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/ext"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/harness/kit"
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

func init() {
	declare(definition[string]{
		key: "cel", group: general, output: true, judges: always[string],
		doc: "Evaluates an expression over the objects under get. It must be true, and otherwise says what false means. " +
			"With shows, or as the fault's last step, it can give a string, which is the output.",
		example: "get: [{kind: Pod, namespace: shop}]\ncel: objects.exists(p, ready(p))\notherwise: the shop has no ready pod",
		compile: assertion,
	})
}

// variables are what an expression can refer to. CEL takes objects of every shape, as JSON has them.
type variables = map[string]any

var baseEnv = sync.OnceValues(func() (*cel.Env, error) {
	options := []cel.EnvOption{
		ext.Strings(), cel.OptionalTypes(), cel.CrossTypeNumericComparisons(true), cel.Variable("now", cel.TimestampType),
		cel.Function("ready", cel.Overload("ready_pod", []*cel.Type{cel.DynType}, cel.BoolType, cel.UnaryBinding(ready))),
	}
	return cel.NewEnv(append(options, envLimits()...)...)
})

// ready is the function of that name in an expression.
func ready(value ref.Val) ref.Val {
	fields, isObject := value.Value().(map[string]any)
	var pod corev1.Pod
	if !isObject || fields["kind"] != "Pod" || runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &pod) != nil {
		return celtypes.NewErr("ready needs a Pod")
	}
	return celtypes.Bool(isReady(&pod))
}

func envFor(queries []Query) (*cel.Env, error) {
	var declarations []cel.EnvOption
	for i, q := range queries {
		if slices.ContainsFunc(queries[:i], func(other Query) bool { return other.variable() == q.variable() }) {
			return nil, fmt.Errorf("two items of get are read into %s; name one with as", q.variable())
		}
		kind := cel.MapType(cel.StringType, cel.DynType)
		if q.Name == "" {
			kind = cel.ListType(kind)
		}
		declarations = append(declarations, cel.Variable(q.variable(), kind))
	}
	env, err := baseEnv()
	if err != nil {
		return nil, err
	}
	return env.Extend(declarations...)
}

func firstIssue(issues *cel.Issues) error {
	first := issues.Errors()[0]
	column, line := first.Location.Column()+1, max(first.Location.Line(), 1)
	return fmt.Errorf("in cel, at column %d of its line %d: %s", column, line, text.Clip(first.Message, 300))
}

func compileCEL(source string, queries []Query, results []*cel.Type) (cel.Program, error) {
	env, err := envFor(queries)
	if err != nil {
		return nil, err
	}
	parsed, issues := env.Parse(source)
	if issues.Err() != nil {
		return nil, firstIssue(issues)
	}
	if err := checkGrowth(parsed); err != nil {
		return nil, err
	}
	checked, issues := env.Check(parsed)
	if issues.Err() != nil {
		return nil, firstIssue(issues)
	}
	if !slices.ContainsFunc(append([]*cel.Type{cel.DynType}, results...), checked.OutputType().IsExactType) {
		return nil, fmt.Errorf("cel gives %s, where %s is needed", checked.OutputType(), results[0])
	}
	return env.Program(checked, programLimits()...)
}

// expression reads its objects, and returns them with its value.
type expression func(context.Context, *harness.Platform) (ref.Val, variables, error)

func (c *Compiler) expression(at strictyaml.Place, source string, queries []Query, results ...*cel.Type) expression {
	c.Require(at, len(queries) > 0, "cel needs get, or it would always give the same")
	if c.Err != nil {
		return nil
	}
	program, err := compileCEL(source, queries, results)
	c.Refuse(at, err)
	readers := make([]reader, len(queries))
	for i, q := range queries {
		readers[i] = c.reader(q.Objects)
	}
	return func(ctx context.Context, p *harness.Platform) (ref.Val, variables, error) {
		read := variables{"now": time.Now()}
		for i, q := range queries {
			objects, err := readers[i](ctx, p)
			if err != nil {
				return nil, nil, err
			}
			read[q.variable()] = q.value(objects)
		}
		value, _, err := program.ContextEval(ctx, read)
		if err != nil {
			return nil, nil, at.Errorf("cel: %w", err)
		}
		return value, read, nil
	}
}

func (q Query) value(objects []unstructured.Unstructured) any {
	if q.Name != "" {
		return objects[0].Object
	}
	list := make([]map[string]any, len(objects))
	for i, obj := range objects {
		list[i] = obj.Object
	}
	return list
}

// assertion takes a string only where something looks at it. Elsewhere it could never fail.
func assertion(c *Compiler, s Step, source string) Action {
	results := []*cel.Type{cel.BoolType}
	if len(s.Shows) > 0 {
		results = []*cel.Type{cel.StringType}
	} else if s.Place == c.SubjectAt {
		results = append(results, cel.StringType)
	}
	evaluate := c.expression(s.Place, source, s.Get, results...)
	readsSecrets := slices.ContainsFunc(s.Get, func(q Query) bool { return q.Kind == "Secret" })
	why := &explainer{source: source, hideValues: readsSecrets}
	sentence := cmp.Or(string(s.Otherwise), "the condition is not met")
	falsehood := strings.Join(strings.Fields(source), " ") + " is false"
	return func(ctx context.Context, p *harness.Platform) (string, error) {
		value, read, err := evaluate(ctx, p)
		if err != nil {
			return "", err
		}
		got := value.Type().TypeName()
		if !slices.ContainsFunc(results, func(t *cel.Type) bool { return t.TypeName() == got }) {
			return "", s.Errorf("cel gave %s, where %s is needed", got, results[0])
		}
		if value == celtypes.False {
			return "", kit.Damage(text.WithDetail(sentence, falsehood+why.explain(ctx, read)))
		}
		output, _ := value.(celtypes.String)
		return string(output), nil
	}
}

// Number compiles an expression that gives a number, for a gauge.
func (c *Compiler) Number(at strictyaml.Place, source string, queries []Query) func(context.Context, *harness.Platform) (float64, error) {
	evaluate := c.expression(at, source, queries, cel.IntType, cel.DoubleType)
	return func(ctx context.Context, p *harness.Platform) (float64, error) {
		value, _, err := evaluate(ctx, p)
		if err != nil {
			return 0, err
		}
		number, ok := value.ConvertToType(celtypes.DoubleType).(celtypes.Double)
		if !ok || math.IsNaN(float64(number)) || math.IsInf(float64(number), 0) {
			return 0, at.Errorf("cel gave no number")
		}
		return float64(number), nil
	}
}
