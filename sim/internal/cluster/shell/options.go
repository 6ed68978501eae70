package shell

import (
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

// Options reads a command's flags. Each is declared by its spellings, as in "-i --ignore-case".
type Options struct {
	// Args are what Parse reads.
	Args   []string
	flags  *pflag.FlagSet
	refuse func(words string) error
}

// NewOptions starts to declare a command's flags. refuse reports the words that are not modelled.
func NewOptions(args []string, refuse func(words string) error) *Options {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	return &Options{Args: args, flags: flags, refuse: refuse}
}

// Options starts to declare the command's flags.
func (c *Call) Options() *Options { return NewOptions(c.Args, c.Unknown) }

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

// Optional declares a flag whose value, if it has one, is joined to it. Without a value it has bare.
func (o *Options) Optional(spellings, bare string) *string {
	value := o.String(spellings, "")
	declare(spellings, func(long, _ string) { o.flags.Lookup(long).NoOptDefVal = bare })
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

// Ignore declares switches that cannot change the result here.
func (o *Options) Ignore(spellings string) { o.Bool(spellings) }

// IgnoreValue declares flags that take a value and make no difference here.
func (o *Options) IgnoreValue(spellings string) { o.List(spellings) }

// StopAtOperand leaves all that follows the first operand alone, for a command that runs another.
func (o *Options) StopAtOperand() { o.flags.SetInterspersed(false) }

// Parse returns the operands. What it cannot read is not modelled, since the real command may take it, as journalctl takes -n all.
func (o *Options) Parse() ([]string, error) {
	err := o.flags.Parse(o.Args)
	if err == nil {
		return o.flags.Args(), nil
	}
	words := "--help"
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		words = "--" + unknown.GetSpecifiedName()
		if unknown.GetSpecifiedShortnames() != "" {
			words = words[1:]
		}
	} else if invalid, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		words = spelling(invalid.GetFlag()) + " " + invalid.GetValue()
	} else if missing, ok := errors.AsType[*pflag.ValueRequiredError](err); ok {
		words = spelling(missing.GetFlag()) + " without a value"
	} else if malformed, ok := errors.AsType[*pflag.InvalidSyntaxError](err); ok {
		words = malformed.GetSpecifiedFlag()
	}
	return nil, o.refuse(words)
}

func spelling(flag *pflag.Flag) string {
	if flag.Shorthand != "" {
		return "-" + flag.Shorthand
	}
	return "--" + flag.Name
}

// Only refuses each flag that was given and is not among these, for a command whose subcommands have different flags.
func (o *Options) Only(subcommand, spellings string) (err error) {
	o.flags.Visit(func(flag *pflag.Flag) {
		if err == nil && !slices.Contains(strings.Fields(spellings), spelling(flag)) {
			err = o.refuse(subcommand + " " + spelling(flag))
		}
	})
	return err
}

// Operands drops the flags that lead args, for a command whose flags take no value.
func Operands(args []string) []string {
	for len(args) > 0 && strings.HasPrefix(args[0], "-") {
		args = args[1:]
	}
	return args
}
