package shell

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/itchyny/gojq"
)

func init() { register(map[string]Command{"jq": jq}) }

// jq's statuses, from https://jqlang.org/manual/#invoking-jq.
const (
	statusBadProgram = 3
	statusNoResult   = 4
	statusJQFailed   = 5
)

func jq(ctx context.Context, c *Call) error {
	names, values, err := takeVariables(c)
	if err != nil {
		return err
	}
	o := c.Options()
	raw, compact, judge := o.Bool("-r --raw-output"), o.Bool("-c --compact-output"), o.Bool("-e --exit-status")
	noInput, slurp := o.Bool("-n --null-input"), o.Bool("-s --slurp")
	o.Ignore("-C -M -S --monochrome-output --sort-keys")
	o.Lacks("-R -a -f -j --args --from-file --indent --join-output --raw-input --rawfile --slurpfile --stream --tab")
	operands, err := o.Parse()
	if err != nil {
		return err
	}
	if len(operands) == 0 {
		operands = []string{"."}
	}
	query, err := gojq.Parse(operands[0])
	if err != nil {
		return c.Fail(statusBadProgram, "error: %v", err)
	}
	program, err := gojq.Compile(query, gojq.WithVariables(names), gojq.WithEnvironLoader(func() []string { return c.Shell.Env }))
	if err != nil {
		return c.Fail(statusBadProgram, "error: %v", err)
	}
	inputs := []any{nil}
	if !*noInput {
		inputs, err = c.readJSON(operands[1:])
		if err != nil {
			return c.Fail(statusUsage, "error: %s", explain(err))
		}
	}
	if *slurp {
		inputs = []any{inputs}
	}
	var status Exit = statusNoResult
	for _, input := range inputs {
		results := program.RunWithContext(ctx, input, values...)
		for result, more := results.Next(); more; result, more = results.Next() {
			if err, failed := result.(error); failed {
				return c.Fail(statusJQFailed, "error: %v", err)
			}
			if err := c.printJSON(result, *raw, *compact); err != nil {
				return err
			}
			status = 0
			if result == nil || result == false {
				status = 1
			}
		}
	}
	if *judge {
		return status
	}
	return nil
}

// takeVariables removes --arg and --argjson from the arguments. Each has two values, which a flag parser cannot read.
func takeVariables(c *Call) (names []string, values []any, err error) {
	for {
		at := slices.IndexFunc(c.Args, func(arg string) bool { return arg == "--arg" || arg == "--argjson" })
		if at < 0 {
			return names, values, nil
		}
		if at+2 >= len(c.Args) {
			return nil, nil, fmt.Errorf("%s takes two parameters", c.Args[at])
		}
		var value any = c.Args[at+2]
		if c.Args[at] == "--argjson" && json.Unmarshal([]byte(c.Args[at+2]), &value) != nil {
			return nil, nil, errors.New("invalid JSON text passed to --argjson")
		}
		names, values = append(names, "$"+c.Args[at+1]), append(values, value)
		c.Args = slices.Delete(c.Args, at, at+3)
	}
}

func (c *Call) readJSON(names []string) ([]any, error) {
	values := []any{}
	for _, name := range orStdin(names) {
		data, err := c.ReadFile(name)
		if err != nil {
			return nil, err
		}
		decoder := json.NewDecoder(bytes.NewReader(data))
		decoder.UseNumber()
		for {
			var value any
			err := decoder.Decode(&value)
			if errors.Is(err, io.EOF) {
				break
			}
			if err != nil {
				return nil, err
			}
			values = append(values, value)
		}
	}
	return values, nil
}

func (c *Call) printJSON(value any, raw, compact bool) error {
	if text, ok := value.(string); ok && raw {
		return c.println(text)
	}
	encoded, err := gojq.Marshal(value)
	if err != nil || compact {
		return errors.Join(err, c.println(string(encoded)))
	}
	var indented bytes.Buffer
	if err := json.Indent(&indented, encoded, "", "  "); err != nil {
		return err
	}
	return c.println(indented.String())
}
