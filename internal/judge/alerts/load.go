package alerts

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/rulefmt"
	"github.com/prometheus/prometheus/promql/parser"
	"go.yaml.in/yaml/v3"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

const (
	maxFileBytes = 4 << 20
	// maxRules also bounds what a file can make of itself with aliases.
	maxRules = 5000
)

var promQL = parser.NewParser(parser.Options{})

var (
	// The Prometheus Operator adds partial_response_strategy, which only Thanos reads.
	groupKeys = []string{"name", "interval", "query_offset", "limit", "rules", "labels", "partial_response_strategy"}
	ruleKeys  = []string{"alert", "record", "expr", "for", "keep_firing_for", "labels", "annotations"}
)

// Rules are alerting and recording rules, in the order of their files. Runs can share them.
type Rules []*Rule

// Rule is one rule, with its group's labels added to its own.
type Rule struct {
	rulefmt.Rule
	// place is FILE:LINE.
	place string
	// limit is the most series that the rule may give, or 0.
	limit int
	// queryOffset is how far its group's evaluations lag in production.
	queryOffset time.Duration
	expr        parser.Expr
	inputs      []input
	// lengthened is what keepOrder has added to each shortened timer, and misordered is true if that was not enough.
	lengthened map[time.Duration]time.Duration
	misordered bool
}

// name is the alert's name, or that of the recorded metric.
func (r *Rule) name() string { return r.Alert + r.Record }

func (r *Rule) holdFor() time.Duration { return time.Duration(r.For) }

// Load reads Prometheus rule files and PrometheusRule manifests. Its errors begin with the file and the line.
func Load(paths ...string) (Rules, error) {
	var rules Rules
	for _, path := range paths {
		data, err := text.ReadFile(path, maxFileBytes)
		if err != nil {
			return nil, err
		}
		file := ruleFile{path: path}
		if err := file.read(data); err != nil {
			return nil, err
		}
		rules = append(rules, file.rules...)
	}
	for _, rule := range rules {
		rule.inputs = rules.inputs(rule, rule.expr)
		if rule.Alert != "" {
			rule.keepOrder()
		}
	}
	// Alerts can share a recording rule, so a later one may have undone the order of an earlier one.
	for _, rule := range rules {
		_, by := rule.tooShort()
		rule.misordered = rule.Alert != "" && by > 0
	}
	return rules, nil
}

// Alerts lists the names of the alerting rules, each once.
func (rules Rules) Alerts() []string {
	var names []string
	for _, rule := range rules {
		if rule.Alert != "" && !slices.Contains(names, rule.Alert) {
			names = append(names, rule.Alert)
		}
	}
	return names
}

// ruleFile walks the YAML itself, since rulefmt.Parse takes only one document with the groups at its top.
type ruleFile struct {
	path  string
	rules Rules
}

func (f *ruleFile) read(data []byte) error {
	documents := yaml.NewDecoder(bytes.NewReader(data))
	for {
		var document yaml.Node
		err := documents.Decode(&document)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return f.yamlError(1, err)
		}
		if err := f.document(document.Content[0]); err != nil {
			return err
		}
	}
	if len(f.rules) == 0 {
		return fmt.Errorf("%s:1: no rules were found; expected a Prometheus rule file or a PrometheusRule", f.path)
	}
	return nil
}

func (f *ruleFile) document(node *yaml.Node) error {
	if node.Tag == "!!null" {
		return nil
	}
	notRules := f.errorf(node, "expected a Prometheus rule file, which begins with groups, or a PrometheusRule")
	if node.Kind != yaml.MappingNode {
		return notRules
	}
	var top struct {
		Kind         string
		Groups, Spec yaml.Node
		Items        []yaml.Node
	}
	if err := node.Decode(&top); err != nil {
		return f.yamlError(node.Line, err)
	}
	switch top.Kind {
	case "":
		if top.Groups.IsZero() {
			return notRules
		}
		return f.groups(&top.Groups)
	case "PrometheusRule":
		var spec struct{ Groups yaml.Node }
		if err := f.decode(&top.Spec, &spec, []string{"groups"}); err != nil {
			return err
		}
		return f.groups(&spec.Groups)
	case "List", "PrometheusRuleList":
		for _, item := range top.Items {
			if err := f.document(&item); err != nil {
				return err
			}
		}
	}
	// A rendered chart has other kinds of object beside its rules.
	return nil
}

func (f *ruleFile) groups(list *yaml.Node) error {
	var nodes []yaml.Node
	if err := list.Decode(&nodes); err != nil {
		return f.yamlError(list.Line, err)
	}
	names := map[string]bool{}
	for _, node := range nodes {
		var group struct {
			Name        string
			QueryOffset model.Duration `yaml:"query_offset"`
			Limit       int
			Labels      map[string]string
			Rules       []yaml.Node
		}
		if err := f.decode(&node, &group, groupKeys); err != nil {
			return err
		}
		switch {
		case group.Name == "":
			return f.errorf(&node, "a group needs a name")
		case names[group.Name]:
			return f.errorf(&node, "there are two groups named %q", group.Name)
		case len(f.rules)+len(group.Rules) > maxRules:
			return f.errorf(&node, "the file has more than %d rules", maxRules)
		}
		names[group.Name] = true
		for _, ruleNode := range group.Rules {
			rule, err := f.rule(&ruleNode, group.Labels)
			if err != nil {
				return err
			}
			rule.limit, rule.queryOffset = group.Limit, time.Duration(group.QueryOffset)
			f.rules = append(f.rules, rule)
		}
	}
	return nil
}

func (f *ruleFile) rule(node *yaml.Node, groupLabels map[string]string) (*Rule, error) {
	rule := &Rule{place: fmt.Sprintf("%s:%d", f.path, node.Line), lengthened: map[time.Duration]time.Duration{}}
	var fields rulefmt.RuleNode
	if err := f.decode(node, &rule.Rule, ruleKeys); err != nil {
		return rule, err
	}
	if err := node.Decode(&fields); err != nil {
		return rule, f.yamlError(node.Line, err)
	}
	all := map[string]string{}
	maps.Copy(all, groupLabels)
	maps.Copy(all, rule.Labels)
	rule.Labels = all
	if rule.Expr == "" {
		return rule, f.errorf(node, "rule %q needs an expr", rule.name())
	}
	expr, err := promQL.ParseExpr(rule.Expr)
	if err != nil {
		return rule, f.errorf(&fields.Expr, "rule %q: the expression does not parse: %v", rule.name(), err)
	}
	if expr.Type() != parser.ValueTypeVector && expr.Type() != parser.ValueTypeScalar {
		return rule, f.errorf(&fields.Expr, "rule %q: the expression gives a %s, and a rule needs an instant vector",
			rule.name(), parser.DocumentedType(expr.Type()))
	}
	rule.expr = expr
	problems := rule.Validate(fields, model.UTF8Validation, promQL)
	if len(problems) > 0 {
		return rule, f.errorf(node, "rule %q: %v", rule.name(), problems[0].Unwrap())
	}
	return rule, nil
}

// decode refuses unknown keys, as Prometheus does. A misspelt "for" would otherwise change when an alert fires.
func (f *ruleFile) decode(node *yaml.Node, into any, keys []string) error {
	var present map[string]yaml.Node
	if err := node.Decode(&present); err != nil {
		return f.errorf(node, "expected a mapping with each key at most once, of %s", strings.Join(keys, ", "))
	}
	for _, key := range slices.Sorted(maps.Keys(present)) {
		value := present[key]
		if !slices.Contains(keys, key) {
			return f.errorf(&value, "%v", text.Unknown("key", key, keys))
		}
		// A duration's own error has no line.
		if slices.Contains([]string{"for", "keep_firing_for", "interval", "query_offset"}, key) {
			if err := value.Decode(new(model.Duration)); err != nil {
				return f.yamlError(value.Line, err)
			}
		}
	}
	if err := node.Decode(into); err != nil {
		return f.yamlError(node.Line, err)
	}
	return nil
}

func (f *ruleFile) errorf(node *yaml.Node, format string, args ...any) error {
	return fmt.Errorf("%s:%d: %s", f.path, node.Line, fmt.Sprintf(format, args...))
}

// yamlError puts the parser's line number after the file's name. It takes the given line if the parser names none.
func (f *ruleFile) yamlError(line int, err error) error {
	message := strings.TrimPrefix(err.Error(), "yaml: ")
	mismatch, ok := errors.AsType[*yaml.TypeError](err)
	if ok {
		message = mismatch.Errors[0]
	}
	rest, numbered := strings.CutPrefix(message, "line ")
	if numbered {
		return fmt.Errorf("%s:%s", f.path, rest)
	}
	return fmt.Errorf("%s:%d: %s", f.path, line, message)
}
