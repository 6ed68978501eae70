package shell

import (
	"errors"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

// Options reads a command's flags. Each is declared by its spellings, as in "-i --ignore-case".
type Options struct {
	call    *Call
	flags   *pflag.FlagSet
	lacking []string
}

// Options starts to declare the command's flags.
func (c *Call) Options() *Options {
	flags := pflag.NewFlagSet(c.Name, pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	return &Options{call: c, flags: flags, lacking: []string{"--help", "--version"}}
}

// declare calls add for each spelling. pflag wants a long name for every flag, so a letter gets one that nobody types.
func declare(spellings string, add func(long, short string)) {
	for spelling := range strings.FieldsSeq(spellings) {
		if long, ok := strings.CutPrefix(spelling, "--"); ok {
			add(long, "")
		} else {
			add("letter "+spelling[1:], spelling[1:])
		}
	}
}

// Bool declares a switch.
func (o *Options) Bool(spellings string) *bool {
	value := new(bool)
	declare(spellings, func(long, short string) { o.flags.BoolVarP(value, long, short, false, "") })
	return value
}

// String declares a flag with a value.
func (o *Options) String(spellings, fallback string) *string {
	value := new(string)
	declare(spellings, func(long, short string) { o.flags.StringVarP(value, long, short, fallback, "") })
	return value
}

// Int declares a flag with a number.
func (o *Options) Int(spellings string, fallback int) *int {
	value := new(int)
	declare(spellings, func(long, short string) { o.flags.IntVarP(value, long, short, fallback, "") })
	return value
}

// List declares a flag that can be repeated.
func (o *Options) List(spellings string) *[]string {
	values := new([]string)
	add := func(value string) error {
		*values = append(*values, value)
		return nil
	}
	declare(spellings, func(long, short string) { o.flags.FuncP(long, short, "", add) })
	return values
}

// Ignore declares switches that make no difference here. Each may have a value after an equals sign.
func (o *Options) Ignore(spellings string) {
	declare(spellings, func(long, short string) {
		o.flags.BoolFuncP(long, short, "", func(string) error { return nil })
	})
}

// Lacks names the flags that the real command has and this one has not. Any other unknown flag is the script's mistake.
func (o *Options) Lacks(spellings string) {
	o.lacking = append(o.lacking, strings.Fields(spellings)...)
}

// StopAtOperand leaves all that follows the first operand alone, for a command that runs another.
func (o *Options) StopAtOperand() { o.flags.SetInterspersed(false) }

// Parse returns the operands.
func (o *Options) Parse() ([]string, error) {
	err := o.flags.Parse(o.call.Args)
	if err == nil {
		return o.flags.Args(), nil
	}
	var spelling string
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		spelling = "--" + unknown.GetSpecifiedName()
		if unknown.GetSpecifiedShortnames() != "" {
			spelling = spelling[1:]
		}
	}
	if errors.Is(err, pflag.ErrHelp) {
		spelling = "--help"
	}
	switch {
	case slices.Contains(o.lacking, spelling):
		return nil, o.call.NotModelled(path.Base(o.call.Name) + " " + spelling)
	case spelling != "":
		return nil, o.call.Fail(statusUsage, "unrecognized option '%s'", spelling)
	}
	return nil, o.call.Fail(statusUsage, "%v", err)
}

// Operands drops the flags that lead args, for a command whose flags take no value.
func Operands(args []string) []string {
	for len(args) > 0 && strings.HasPrefix(args[0], "-") {
		args = args[1:]
	}
	return args
}
