package step

import (
	"context"
	"fmt"
	"maps"
	"path"
	"strings"
	"sync"

	"github.com/google/cel-go/cel"
	celast "github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	celtypes "github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

// explainer says why an expression is false, by evaluating its parts one by one.
type explainer struct {
	source string
	// hideValues names the objects and shows nothing of what they hold.
	hideValues bool

	// mu guards the rest, which is made at the first failure.
	mu sync.Mutex
	// tree has its macros unexpanded, so that each part can be turned back into the text that its author wrote.
	tree     *celast.AST
	programs map[int64]cel.Program
}

var envWithoutMacros = sync.OnceValues(func() (*cel.Env, error) { return cel.NewEnv(cel.OptionalTypes(), cel.ClearMacros()) })

// explain gives the values and objects that made the expression false, in brackets after a space. It is empty if it cannot tell.
func (x *explainer) explain(ctx context.Context, read variables) string {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.tree == nil {
		env, err := envWithoutMacros()
		if err != nil {
			return ""
		}
		parsed, issues := env.Parse(x.source)
		if issues.Err() != nil {
			return ""
		}
		x.tree = parsed.NativeRep()
		x.programs = map[int64]cel.Program{}
	}
	facts := x.facts(ctx, x.tree.Expr(), read)
	if len(facts) == 0 {
		return ""
	}
	return " (" + text.Clip(strings.Join(facts, "; "), 600) + ")"
}

func (x *explainer) text(e celast.Expr) string {
	source, _ := cel.ExprToString(e, x.tree.SourceInfo())
	return source
}

// value is nil if the part cannot be evaluated by itself.
func (x *explainer) value(ctx context.Context, e celast.Expr, read variables) ref.Val {
	program, known := x.programs[e.ID()]
	if !known {
		program = uncheckedProgram(x.text(e))
		x.programs[e.ID()] = program
	}
	if program == nil {
		return nil
	}
	value, _, err := program.ContextEval(ctx, read)
	if err != nil {
		return nil
	}
	return value
}

// uncheckedProgram needs no declarations, so it can refer to the variables of the loops around it. It is nil on an error.
func uncheckedProgram(source string) cel.Program {
	env, err := baseEnv()
	if err != nil {
		return nil
	}
	parsed, issues := env.Parse(source)
	if issues.Err() != nil {
		return nil
	}
	program, err := env.Program(parsed, programLimits()...)
	if err != nil {
		return nil
	}
	return program
}

// facts explain why a condition has the value that it has.
func (x *explainer) facts(ctx context.Context, e celast.Expr, read variables) []string {
	if e.Kind() != celast.CallKind {
		return x.values(ctx, read, e)
	}
	call := e.AsCall()
	switch call.FunctionName() {
	case operators.LogicalNot:
		return x.facts(ctx, call.Args()[0], read)
	case operators.LogicalAnd, operators.LogicalOr:
		whole := x.value(ctx, e, read)
		var facts []string
		for _, operand := range call.Args() {
			if x.value(ctx, operand, read) == whole {
				facts = append(facts, x.facts(ctx, operand, read)...)
			}
		}
		return facts
	case operators.All, operators.Exists, operators.ExistsOne:
		return x.itemFacts(ctx, e, read)
	case operators.Has, operators.Conditional, operators.Index, "orValue", "ready":
		return x.values(ctx, read, e)
	}
	if call.IsMemberFunction() {
		return x.values(ctx, read, call.Target())
	}
	return x.values(ctx, read, call.Args()...)
}

// itemFacts names the items that decided an all or an exists, with the facts of each.
func (x *explainer) itemFacts(ctx context.Context, e celast.Expr, read variables) []string {
	const few = 3
	call := e.AsCall()
	collection, iterable := x.value(ctx, call.Target(), read).(traits.Iterable)
	if !iterable {
		return nil
	}
	items := itemsOf(collection)
	if len(items) == 0 {
		return []string{x.text(call.Target()) + " is empty"}
	}
	whole := x.value(ctx, e, read)
	variable, condition := call.Args()[0].AsIdent(), call.Args()[1]
	inner := maps.Clone(read)
	var facts []string
	deciding := 0
	for _, item := range items {
		inner[variable] = item
		if x.value(ctx, condition, inner) != whole {
			continue
		}
		deciding++
		if deciding > few {
			continue
		}
		fact := strings.Join(x.facts(ctx, condition, inner), ", ")
		if name := objectName(item); name != "" {
			fact = strings.TrimSuffix(name+": "+fact, ": ")
		}
		facts = append(facts, fact)
	}
	if deciding > few {
		facts = append(facts, fmt.Sprintf("and %d more", deciding-few))
	}
	return facts
}

// values shows each part that is not a constant, as "PART is VALUE".
func (x *explainer) values(ctx context.Context, read variables, parts ...celast.Expr) []string {
	var facts []string
	for _, part := range parts {
		if x.hideValues || !refersToVariable(part) {
			continue
		}
		value := x.value(ctx, part, read)
		if value == nil {
			continue
		}
		fact := text.Clip(x.text(part), 200) + " is " + show(value)
		// A count says more with the objects that were counted.
		if part.Kind() == celast.CallKind && part.AsCall().FunctionName() == "size" && part.AsCall().IsMemberFunction() {
			counted, isList := x.value(ctx, part.AsCall().Target(), read).(traits.Lister)
			if isList && counted.Size() != celtypes.IntZero {
				fact += ": " + show(counted)
			}
		}
		facts = append(facts, fact)
	}
	return facts
}

func refersToVariable(e celast.Expr) (refers bool) {
	celast.PreOrderVisit(e, celast.NewExprVisitor(func(part celast.Expr) { refers = refers || part.Kind() == celast.IdentKind }))
	return refers
}

// objectName is the kind and name of a Kubernetes object, and empty for any other value.
func objectName(value ref.Val) string {
	fields, _ := value.Value().(map[string]any)
	obj := unstructured.Unstructured{Object: fields}
	if obj.GetName() == "" {
		return ""
	}
	return strings.TrimSpace(obj.GetKind() + " " + path.Join(obj.GetNamespace(), obj.GetName()))
}

func show(value ref.Val) string {
	if name := objectName(value); name != "" {
		return name
	}
	list, isList := value.(traits.Lister)
	if !isList {
		return text.Clip(celtypes.Format(value), 120)
	}
	var shown []string
	for _, item := range itemsOf(list) {
		shown = append(shown, show(item))
	}
	return "[" + text.Some(shown) + "]"
}
