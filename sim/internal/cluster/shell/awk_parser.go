package shell

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
)

type awkProgram struct{ begin, main, last []func() }

// awkExpression has set if it can be assigned to, and pattern if it is written /like this/.
type awkExpression struct {
	get     func() awkValue
	set     func(awkValue)
	pattern *regexp.Regexp
}

// awkParser reads a program, which loses its beginning as it goes. Once it has failed, it has no more text.
type awkParser struct {
	state  *awkState
	text   string
	failed bool
	// printing is true where > would redirect the output.
	printing bool
}

var (
	awkEscapes  = strings.NewReplacer(`\\`, `\`, `\n`, "\n", `\t`, "\t", `\"`, `"`, `\/`, "/")
	awkToken    = regexp.MustCompile(`^(?:[A-Za-z_]\w*|\d+\.?\d*|"(?:[^"\\]|\\.)*"|&&|\|\||\+\+|--|!~|[-+*/%=!<>]=|(?s:.))`)
	awkName     = regexp.MustCompile(`^[A-Za-z_]`)
	awkOperand  = regexp.MustCompile(`^[\w"$(]`)
	awkRegexp   = regexp.MustCompile(`^((?:[^/\\]|\\.)*)/`)
	awkReserved = strings.Fields("break continue delete do else for func function getline in return while ARGV ENVIRON FILENAME FNR RS")
	// awkLevels are the binary operators, loosest first. The empty one joins text.
	awkLevels = [][]string{{"||"}, {"&&"}, {"~", "!~"}, {"<", "<=", "==", "!=", ">=", ">"}, {""}, {"+", "-"}, {"*", "/", "%"}}
)

func parseAwk(state *awkState, source string) (program awkProgram, ok bool) {
	p := &awkParser{state: state, text: source}
	for p.skipSeparators(); p.peek() != ""; p.skipSeparators() {
		switch {
		case p.accept("BEGIN"):
			program.begin = append(program.begin, p.statement())
		case p.accept("END"):
			program.last = append(program.last, p.statement())
		case p.peek() == "{":
			program.main = append(program.main, p.statement())
		default:
			program.main = append(program.main, p.rule())
		}
	}
	return program, !p.failed
}

func (p *awkParser) peek() string {
	p.text = strings.TrimLeft(p.text, " \t")
	return awkToken.FindString(p.text)
}

func (p *awkParser) next() string {
	token := p.peek()
	p.text = p.text[len(token):]
	return token
}

func (p *awkParser) accept(token string) bool { return p.peek() == token && p.next() == token }

func (p *awkParser) require(holds bool) {
	if !holds {
		p.failed, p.text = true, ""
	}
}

func (p *awkParser) skipSeparators() { p.text = strings.TrimLeft(p.text, " \t\n;") }

func (p *awkParser) atEndOfStatement() bool {
	return slices.Contains([]string{"", ";", "\n", "}"}, p.peek())
}

func (p *awkParser) rule() func() {
	condition, action := p.expression(), func() { p.state.print(nil) }
	if p.peek() == "{" {
		action = p.statement()
	}
	return func() {
		if condition.get().isTrue() {
			action()
		}
	}
}

func (p *awkParser) statement() func() {
	s := p.state
	p.skipSeparators()
	switch {
	case p.accept("{"):
		var body []func()
		for p.skipSeparators(); p.peek() != "" && p.peek() != "}"; p.skipSeparators() {
			body = append(body, p.statement())
		}
		p.require(p.accept("}"))
		return func() { s.run(body) }
	case p.accept("if"):
		return p.conditional()
	case p.accept("next"):
		return func() { s.skipping = true }
	case p.accept("exit"):
		status := p.arguments()
		return func() {
			s.end = true
			for _, value := range status() {
				s.status = Exit(value.number())
			}
		}
	case p.accept("print"):
		values := p.arguments()
		return func() { s.print(values()) }
	case p.accept("printf"):
		p.require(!p.atEndOfStatement())
		values := p.arguments()
		return func() { fmt.Fprint(s.Stdout, awkFormat(values())) }
	}
	effect := p.expression()
	p.require(p.atEndOfStatement())
	return func() { effect.get() }
}

func (p *awkParser) conditional() func() {
	p.require(p.accept("("))
	condition := p.expression()
	p.require(p.accept(")"))
	then, otherwise := p.statement(), func() {}
	p.skipSeparators()
	if p.accept("else") {
		otherwise = p.statement()
	}
	return func() {
		if condition.get().isTrue() {
			then()
		} else {
			otherwise()
		}
	}
}

// arguments reads the rest of a statement, which may be a list in parentheses.
func (p *awkParser) arguments() func() []awkValue {
	if attempt := *p; attempt.accept("(") {
		list := attempt.list()
		if attempt.accept(")") && attempt.atEndOfStatement() {
			*p = attempt
			return evaluated(list)
		}
	}
	if p.atEndOfStatement() {
		return evaluated(nil)
	}
	p.printing = true
	list := p.list()
	p.printing = false
	p.require(p.atEndOfStatement())
	return evaluated(list)
}

func (p *awkParser) list() []awkExpression {
	list := []awkExpression{p.expression()}
	for p.accept(",") {
		list = append(list, p.expression())
	}
	return list
}

func evaluated(list []awkExpression) func() []awkValue {
	return func() (values []awkValue) {
		for _, expression := range list {
			values = append(values, expression.get())
		}
		return values
	}
}

func computed(get func() awkValue) awkExpression { return awkExpression{get: get} }

func (p *awkParser) expression() awkExpression {
	left := p.binary(0)
	if p.accept("?") {
		then := p.expression()
		p.require(p.accept(":"))
		otherwise := p.expression()
		return computed(func() awkValue {
			if left.get().isTrue() {
				return then.get()
			}
			return otherwise.get()
		})
	}
	if !slices.Contains([]string{"=", "+=", "-=", "*=", "/=", "%="}, p.peek()) {
		return left
	}
	operator, right := strings.TrimSuffix(p.next(), "="), p.expression()
	if operator != "" {
		right = p.combine(operator, left, right)
	}
	p.require(left.set != nil)
	return computed(func() awkValue {
		left.set(right.get())
		return left.get()
	})
}

func (p *awkParser) binary(level int) awkExpression {
	if level == len(awkLevels) {
		return p.unary()
	}
	left := p.binary(level + 1)
	for {
		switch operator := p.peek(); {
		case awkLevels[level][0] == "" && awkOperand.MatchString(operator):
			left = p.combine("", left, p.binary(level+1))
		case operator == "" || operator == ">" && p.printing || !slices.Contains(awkLevels[level], operator):
			return left
		default:
			left = p.combine(p.next(), left, p.binary(level+1))
		}
	}
}

func (p *awkParser) combine(operator string, left, right awkExpression) awkExpression {
	s := p.state
	return computed(func() awkValue {
		a := left.get()
		switch operator {
		case "||":
			return awkBool(a.isTrue() || right.get().isTrue())
		case "&&":
			return awkBool(a.isTrue() && right.get().isTrue())
		case "~", "!~":
			pattern := right.pattern
			if pattern == nil {
				pattern = s.pattern(right.get().text)
			}
			return awkBool(pattern.MatchString(a.text) == (operator == "~"))
		}
		return operate(operator, a, right.get())
	})
}

func operate(operator string, a, b awkValue) awkValue {
	x, y := a.number(), b.number()
	switch operator {
	case "":
		return awkValue{a.output() + b.output(), true}
	case "+":
		return awkNumber(x + y)
	case "-":
		return awkNumber(x - y)
	case "*":
		return awkNumber(x * y)
	case "/":
		return awkNumber(x / y)
	case "%":
		return awkNumber(math.Mod(x, y))
	}
	order := strings.Compare(a.text, b.text)
	if a.isNumber() && b.isNumber() {
		order = cmp.Compare(x, y)
	}
	if operator == "!=" {
		return awkBool(order != 0)
	}
	// Each of the other comparisons holds if it has the sign of the order.
	return awkBool(strings.Contains(operator, []string{"<", "=", ">"}[order+1]))
}

func (p *awkParser) unary() awkExpression {
	switch {
	case p.accept("!"):
		inner := p.unary()
		return computed(func() awkValue { return awkBool(!inner.get().isTrue()) })
	case p.accept("-"):
		inner := p.unary()
		return computed(func() awkValue { return awkNumber(-inner.get().number()) })
	}
	operand := p.primary()
	if operand.set == nil || p.peek() != "++" && p.peek() != "--" {
		return operand
	}
	operator := p.next()[:1]
	return computed(func() awkValue {
		old := awkNumber(operand.get().number())
		operand.set(operate(operator, old, awkNumber(1)))
		return old
	})
}

func (p *awkParser) primary() awkExpression {
	s, token := p.state, p.next()
	switch {
	case token == "$":
		index := p.primary()
		return awkExpression{
			get: func() awkValue { return s.field(int(index.get().number())) },
			set: func(value awkValue) { s.setField(int(index.get().number()), value) },
		}
	case token == "(":
		printing := p.printing
		p.printing = false
		inner := p.expression()
		p.printing = printing
		p.require(p.accept(")"))
		return computed(inner.get)
	case token == "/" || token == "/=":
		written := awkRegexp.FindString(token[1:] + p.text)
		p.text = p.text[max(len(written)-len(token)+1, 0):]
		p.require(written != "")
		pattern := s.pattern(strings.TrimSuffix(written, "/"))
		return awkExpression{get: func() awkValue { return awkBool(pattern.MatchString(s.fields[0])) }, pattern: pattern}
	case len(token) > 1 && token[0] == '"':
		return computed(func() awkValue { return awkValue{awkEscapes.Replace(token[1 : len(token)-1]), true} })
	case awkName.MatchString(token):
		return p.named(token)
	}
	p.require(leadingNumber.MatchString(token))
	return computed(func() awkValue { return awkNumber(number(token)) })
}

// named is a variable or a call.
func (p *awkParser) named(name string) awkExpression {
	s := p.state
	function, isFunction := awkFunctions[name]
	if !isFunction {
		p.require(!slices.Contains(awkReserved, name) && !strings.HasPrefix(p.text, "("))
		return awkExpression{get: func() awkValue { return s.variables[name] }, set: func(value awkValue) { s.variables[name] = value }}
	}
	p.require(p.accept("("))
	list := p.list()
	p.require(p.accept(")") && len(list) >= function.arguments)
	return computed(func() awkValue { return function.call(evaluated(list)()) })
}
