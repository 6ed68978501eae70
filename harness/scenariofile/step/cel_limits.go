package step

import (
	"fmt"
	"maps"
	"strings"

	"github.com/google/cel-go/cel"
	celast "github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	celtypes "github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
)

// The limits of CEL are far above real use.
const (
	// maxExpression is in characters. The time to check an expression grows faster than its length.
	maxExpression = 4096
	// maxGrowth bounds how many copies of its input an expression can build. See growth.
	maxGrowth = 4096
	// maxCost is in CEL's own units: one for each operation, and here also one for every bytesPerCost that it builds.
	maxCost      = 5_000_000
	bytesPerCost = 16
	// maxString is the longest string that one call may build.
	maxString = 16 << 20
)

func programLimits() []cel.ProgramOption {
	return []cel.ProgramOption{cel.InterruptCheckFrequency(100), cel.CostTracking(allocationCost{}), cel.CostLimit(maxCost)}
}

// allocationCost charges for the strings that are built. CEL does not when their type is dyn, as that of every object's field is.
type allocationCost struct{}

func (allocationCost) CallCost(_, _ string, _ []ref.Val, result ref.Val) *uint64 {
	switch built := result.(type) {
	case celtypes.String:
		return new(uint64(1 + len(built)/bytesPerCost))
	case celtypes.Bytes:
		return new(uint64(1 + len(built)/bytesPerCost))
	}
	return nil
}

// envLimits also replaces the functions whose result can be the product of their arguments' sizes.
// A cost is charged after the call, which for these is too late.
func envLimits() []cel.EnvOption {
	str, list := cel.StringType, cel.ListType(cel.StringType)
	return []cel.EnvOption{
		cel.ParserExpressionSizeLimit(maxExpression),
		cel.Function("replace",
			cel.MemberOverload("string_replace_string_string", []*cel.Type{str, str, str}, str, cel.FunctionBinding(boundedReplace)),
			cel.MemberOverload("string_replace_string_string_int", []*cel.Type{str, str, str, cel.IntType}, str,
				cel.FunctionBinding(boundedReplace))),
		cel.Function("join",
			cel.MemberOverload("list_join", []*cel.Type{list}, str,
				cel.UnaryBinding(func(items ref.Val) ref.Val { return boundedJoin(items, celtypes.String("")) })),
			cel.MemberOverload("list_join_string", []*cel.Type{list, str}, str, cel.BinaryBinding(boundedJoin))),
	}
}

func tooLong(function string) ref.Val {
	return celtypes.NewErr("%s would build a string of more than %d MiB", function, maxString>>20)
}

func boundedReplace(arguments ...ref.Val) ref.Val {
	whole := string(arguments[0].(celtypes.String))
	old := string(arguments[1].(celtypes.String))
	replacement := string(arguments[2].(celtypes.String))
	count := strings.Count(whole, old)
	if len(arguments) > 3 && arguments[3].(celtypes.Int) >= 0 {
		count = min(count, int(arguments[3].(celtypes.Int)))
	}
	if len(whole)+count*len(replacement) > maxString {
		return tooLong("replace")
	}
	return celtypes.String(strings.Replace(whole, old, replacement, count))
}

func boundedJoin(list, separator ref.Val) ref.Val {
	between := string(separator.(celtypes.String))
	var parts []string
	length := 0
	for _, item := range itemsOf(list.(traits.Lister)) {
		part, isString := item.(celtypes.String)
		if !isString {
			return celtypes.NewErr("join needs strings, and the list has a %s", item.Type().TypeName())
		}
		length += len(part) + len(between)
		if length > maxString {
			return tooLong("join")
		}
		parts = append(parts, string(part))
	}
	return celtypes.String(strings.Join(parts, between))
}

func itemsOf(collection traits.Iterable) []ref.Val {
	var items []ref.Val
	for iterator := collection.Iterator(); iterator.HasNext() == celtypes.True; {
		items = append(items, iterator.Next())
	}
	return items
}

// checkGrowth runs before the type checker, which cannot be interrupted, and whose work doubles with each map(s, {s: s}).
func checkGrowth(parsed *cel.Ast) error {
	if growth(celast.NavigateAST(parsed.NativeRep()), map[string]int{}) > maxGrowth {
		return fmt.Errorf("cel would build more than %d copies of a value, by repeating it in nested lists, maps or sums", maxGrowth)
	}
	return nil
}

// growth is how many copies of a variable or a constant the expression's value, or any value on the way to it, can hold.
// bound has that count for the variables of the loops around it. The count stops above maxGrowth.
func growth(e celast.Expr, bound map[string]int) int {
	switch e.Kind() {
	case celast.IdentKind:
		return max(bound[e.AsIdent()], 1)
	case celast.ComprehensionKind:
		return loopGrowth(e.AsComprehension(), bound)
	}
	adds := e.Kind() != celast.CallKind || e.AsCall().FunctionName() == operators.Add
	total := 0
	// Every part of an expression that can be navigated can be too.
	for _, part := range e.(celast.NavigableExpr).Children() {
		if adds {
			total += growth(part, bound)
		} else {
			total = max(total, growth(part, bound))
		}
	}
	return min(max(total, 1), maxGrowth+1)
}

func loopGrowth(loop celast.ComprehensionExpr, bound map[string]int) int {
	source := growth(loop.IterRange(), bound)
	inner := maps.Clone(bound)
	inner[loop.IterVar()] = source
	inner[loop.AccuVar()] = growth(loop.AccuInit(), bound)
	step := growth(loop.LoopStep(), inner)
	inner[loop.AccuVar()] = step
	return max(source, step, growth(loop.Result(), inner))
}
