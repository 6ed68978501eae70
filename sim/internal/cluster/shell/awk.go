package shell

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

func init() { register(map[string]Command{"awk": awk}) }

// awkState is a running program. It has the awk of one-line filters: patterns, fields, variables, if, print and printf.
// Arrays, loops and most functions are reported as not modelled.
type awkState struct {
	*Call
	variables map[string]awkValue
	// fields has the whole line first.
	fields        []string
	skipping, end bool
	status        Exit
}

// awkValue is text, which may also be a number.
type awkValue struct {
	text string
	// quoted text is compared as text, even if it looks like a number.
	quoted bool
}

func awkNumber(n float64) awkValue {
	if n == float64(int64(n)) {
		return awkValue{text: strconv.FormatInt(int64(n), 10)}
	}
	return awkValue{text: strconv.FormatFloat(n, 'f', -1, 64)}
}

func awkBool(holds bool) awkValue {
	if holds {
		return awkNumber(1)
	}
	return awkNumber(0)
}

func (v awkValue) number() float64 { return number(v.text) }

func (v awkValue) isNumber() bool {
	_, err := strconv.ParseFloat(strings.TrimSpace(v.text), 64)
	return !v.quoted && (err == nil || v.text == "")
}

func (v awkValue) isTrue() bool {
	if v.isNumber() {
		return v.number() != 0
	}
	return v.text != ""
}

// output rounds a fraction as OFMT does.
func (v awkValue) output() string {
	const longestUnrounded = 10
	if v.isNumber() && strings.Contains(v.text, ".") && len(v.text) > longestUnrounded {
		return strconv.FormatFloat(v.number(), 'g', 6, 64)
	}
	return v.text
}

func awk(ctx context.Context, c *Call) error {
	if i := slices.Index(c.Args, "-F="); i >= 0 {
		c.Args[i] = "-F==" // pflag takes the first equals sign for its own.
	}
	o := c.Options()
	separator, assignments := o.String("-F", " "), o.List("-v")
	o.Lacks("-f")
	o.StopAtOperand()
	operands, err := o.Parse()
	if err != nil {
		return err
	}
	if len(operands) == 0 {
		return errors.New("usage: awk [-F SEPARATOR] [-v NAME=VALUE] PROGRAM [FILE...]")
	}
	s := &awkState{Call: c, fields: []string{""}, variables: map[string]awkValue{
		"FS": {text: awkEscapes.Replace(*separator)}, "OFS": {text: " "}, "ORS": {text: "\n"},
	}}
	for _, assignment := range *assignments {
		name, value, _ := strings.Cut(assignment, "=")
		s.variables[name] = awkValue{text: awkEscapes.Replace(value)}
	}
	program, ok := parseAwk(s, operands[0])
	if !ok {
		return c.NotModelled("this awk program (only patterns, fields, variables, if, print and printf are)")
	}
	s.run(program.begin)
	if !s.end && len(program.main)+len(program.last) > 0 {
		err = c.each(orStdin(operands[1:]), func(name string) error {
			return c.eachLine(name, func(line string) error { return s.read(ctx, line, program.main) })
		})
	}
	s.end = false
	s.run(program.last)
	if err != nil {
		return err
	}
	return s.status
}

func (s *awkState) read(ctx context.Context, line string, rules []func()) error {
	if s.end {
		return errEnough
	}
	s.variables["NR"] = awkNumber(s.variables["NR"].number() + 1)
	s.split(strings.TrimSuffix(line, "\n"))
	s.run(rules)
	s.skipping = false
	return ctx.Err()
}

func (s *awkState) run(statements []func()) {
	for _, statement := range statements {
		if !s.skipping && !s.end {
			statement()
		}
	}
}

func (s *awkState) split(line string) {
	var fields []string
	switch separator := s.variables["FS"].text; {
	case separator == " " || line == "":
		fields = strings.Fields(line)
	case len(separator) == 1:
		fields = strings.Split(line, separator)
	default:
		fields = s.pattern(separator).Split(line, -1)
	}
	s.fields = append([]string{line}, fields...)
	s.variables["NF"] = awkNumber(float64(len(fields)))
}

// pattern ends the program if a regular expression is invalid.
func (s *awkState) pattern(source string) *regexp.Regexp {
	compiled, err := s.compile(source)
	if err != nil {
		s.end, s.status = true, statusUsage
		return regexp.MustCompile(`\b\B`)
	}
	return compiled
}

func (s *awkState) field(index int) awkValue {
	if index < 0 || index >= len(s.fields) {
		return awkValue{quoted: true}
	}
	return awkValue{text: s.fields[index]}
}

func (s *awkState) setField(index int, value awkValue) {
	const mostFields = 1 << 15
	if index <= 0 || index > mostFields {
		s.split(value.text)
		return
	}
	s.fields = append(s.fields, make([]string, max(index+1-len(s.fields), 0))...)
	s.fields[index] = value.text
	s.fields[0] = strings.Join(s.fields[1:], s.variables["OFS"].text)
}

func (s *awkState) print(values []awkValue) {
	texts := []string{s.fields[0]}
	if len(values) > 0 {
		texts = nil
	}
	for _, value := range values {
		texts = append(texts, value.output())
	}
	_, err := fmt.Fprint(s.Stdout, strings.Join(texts, s.variables["OFS"].text), s.variables["ORS"].text)
	s.end = s.end || err != nil
}

var awkVerb = regexp.MustCompile(`%[-+ 0#]*\d*(\.\d+)?[%dieEfgsxo]`)

func awkFormat(values []awkValue) string {
	rest := values[1:]
	return awkVerb.ReplaceAllStringFunc(values[0].text, func(verb string) string {
		if strings.HasSuffix(verb, "%") {
			return "%"
		}
		var value awkValue
		if len(rest) > 0 {
			value, rest = rest[0], rest[1:]
		}
		switch verb[len(verb)-1] {
		case 's':
			return fmt.Sprintf(verb, value.text)
		case 'd', 'i', 'x', 'o':
			return fmt.Sprintf(strings.Replace(verb, "i", "d", 1), int64(value.number()))
		}
		return fmt.Sprintf(verb, value.number())
	})
}

// awkFunction is a function that changes none of its arguments.
type awkFunction struct {
	arguments int
	call      func([]awkValue) awkValue
}

var awkFunctions = map[string]awkFunction{
	"length":  {1, func(v []awkValue) awkValue { return awkNumber(float64(len(v[0].text))) }},
	"int":     {1, func(v []awkValue) awkValue { return awkNumber(float64(int64(v[0].number()))) }},
	"tolower": {1, func(v []awkValue) awkValue { return awkValue{strings.ToLower(v[0].text), true} }},
	"toupper": {1, func(v []awkValue) awkValue { return awkValue{strings.ToUpper(v[0].text), true} }},
	"sprintf": {1, func(v []awkValue) awkValue { return awkValue{awkFormat(v), true} }},
	"index":   {2, func(v []awkValue) awkValue { return awkNumber(float64(strings.Index(v[0].text, v[1].text) + 1)) }},
	"substr": {2, func(v []awkValue) awkValue {
		rest := v[0].text[min(max(int(v[1].number())-1, 0), len(v[0].text)):]
		if len(v) > 2 {
			rest = rest[:min(max(int(v[2].number()), 0), len(rest))]
		}
		return awkValue{rest, true}
	}},
}
