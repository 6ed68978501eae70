package hosts

import (
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

// Flags is a flag set that reports to the caller.
func (c *Call) Flags() *pflag.FlagSet {
	flags := pflag.NewFlagSet(c.name, pflag.ContinueOnError)
	flags.SetOutput(c.Stderr)
	return flags
}

// lines reads the named files, or standard input if there are none.
func (c *Call) lines(names []string) ([]string, error) {
	if len(names) == 0 {
		data, err := io.ReadAll(io.LimitReader(c.Stdin, maxFileSize))
		return slices.Collect(strings.Lines(string(data))), err
	}
	var lines []string
	for _, name := range names {
		data, err := c.ReadFile(name)
		if err != nil {
			return nil, fmt.Errorf("%s: No such file or directory", name)
		}
		lines = slices.AppendSeq(lines, strings.Lines(string(data)))
	}
	return lines, nil
}

func cat(_ context.Context, c *Call) error {
	lines, err := c.lines(operands(c.Args))
	fmt.Fprint(c.Stdout, strings.Join(lines, ""))
	return err
}

func wc(_ context.Context, c *Call) error {
	if len(c.Args) == 0 || c.Args[0] != "-l" {
		return errors.New("usage: wc -l [FILE]")
	}
	lines, err := c.lines(c.Args[1:])
	fmt.Fprintln(c.Stdout, len(lines))
	return err
}

var bareCount = regexp.MustCompile(`^-(\d+)$`)

func headOrTail(_ context.Context, c *Call) error {
	flags := c.Flags()
	count := flags.UintP("lines", "n", 10, "how many lines")
	for i, arg := range c.Args {
		c.Args[i] = bareCount.ReplaceAllString(arg, "-n$1")
	}
	if err := flags.Parse(c.Args); err != nil {
		return err
	}
	lines, err := c.lines(flags.Args())
	if n := int(min(*count, uint(len(lines)))); strings.HasSuffix(c.name, "head") {
		lines = lines[:n]
	} else {
		lines = lines[len(lines)-n:]
	}
	fmt.Fprint(c.Stdout, strings.Join(lines, ""))
	return err
}

// fromBasic turns a basic regular expression into an extended one.
var fromBasic = func() *strings.Replacer {
	pairs := []string{`\\`, `\\`}
	for _, operator := range strings.Split("|()+?{}", "") {
		pairs = append(pairs, `\`+operator, operator, operator, `\`+operator)
	}
	return strings.NewReplacer(pairs...)
}()

func grep(_ context.Context, c *Call) error {
	flags := c.Flags()
	option := func(name, short string) *bool { return flags.BoolP(name, short, false, "") }
	fold, invert, quiet, count := option("ignore-case", "i"), option("invert-match", "v"), option("quiet", "q"), option("count", "c")
	fixed, extended := option("fixed-strings", "F"), option("extended-regexp", "E")
	patterns := flags.StringArrayP("regexp", "e", nil, "")
	if err := flags.Parse(c.Args); err != nil {
		return err
	}
	files := flags.Args()
	if len(*patterns)+len(files) == 0 {
		return errors.New("usage: grep [-ivqcFE] PATTERN | -e PATTERN... [FILE]")
	} else if len(*patterns) == 0 {
		*patterns, files = files[:1], files[1:]
	}
	for i, pattern := range *patterns {
		if *fixed {
			(*patterns)[i] = regexp.QuoteMeta(pattern)
		} else if !*extended {
			(*patterns)[i] = fromBasic.Replace(pattern)
		}
	}
	source := strings.Join(*patterns, "|")
	if *fold {
		source = "(?i)" + source
	}
	pattern, err := regexp.Compile(source)
	if err != nil {
		return err
	}
	lines, err := c.lines(files)
	if err != nil {
		return err
	}
	for i, line := range lines {
		lines[i] = strings.TrimSuffix(line, "\n")
	}
	lines = slices.DeleteFunc(lines, func(line string) bool { return pattern.MatchString(line) == *invert })
	if *count {
		fmt.Fprintln(c.Stdout, len(lines))
	} else if !*quiet && len(lines) > 0 {
		fmt.Fprintln(c.Stdout, strings.Join(lines, "\n"))
	}
	if len(lines) == 0 {
		return Exit(1)
	}
	return nil
}

// toTemplate turns sed's replacement text into the regexp package's.
var toTemplate = func() *strings.Replacer {
	pairs := []string{`\\`, `\`, `\&`, "&", "&", "${0}", "$", "$$", `\n`, "\n"}
	for _, group := range strings.Split("123456789", "") {
		pairs = append(pairs, `\`+group, "${"+group+"}")
	}
	return strings.NewReplacer(pairs...)
}()

func sed(_ context.Context, c *Call) error {
	args := operands(c.Args)
	flags := strings.Join(c.Args[:len(c.Args)-len(args)], "")
	var parts []string
	if len(args) > 0 && len(args[0]) > 2 {
		parts = strings.Split(args[0], args[0][1:2])
	}
	if len(parts) != 4 || parts[0] != "s" || parts[3] != "" && parts[3] != "g" || strings.Trim(flags, "-iEre") != "" {
		return errors.New("usage: sed [-iE] s/PATTERN/TEXT/[g] [FILE]")
	}
	if !strings.ContainsAny(flags, "Er") {
		parts[1] = fromBasic.Replace(parts[1])
	}
	pattern, err := regexp.Compile(parts[1])
	if err != nil {
		return err
	}
	lines, err := c.lines(args[1:])
	if err != nil {
		return err
	}
	matches := 1
	if parts[3] == "g" {
		matches = -1
	}
	var result []byte
	for _, line := range lines {
		done := 0
		for _, match := range pattern.FindAllStringSubmatchIndex(strings.TrimSuffix(line, "\n"), matches) {
			result = pattern.ExpandString(append(result, line[done:match[0]]...), toTemplate.Replace(parts[2]), line, match)
			done = match[1]
		}
		result = append(result, line[done:]...)
	}
	if strings.Contains(flags, "i") && len(args) == 2 {
		return c.session.write(absolute(c.dir, args[1]), result)
	}
	_, err = c.Stdout.Write(result)
	return err
}
