package shell

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
)

func init() { register(map[string]Command{"grep": grep, "egrep": grep, "fgrep": grep}) }

// fromBasic turns a basic regular expression into an extended one.
var fromBasic = func() *strings.Replacer {
	pairs := []string{`\\`, `\\`}
	for _, operator := range strings.Split("|()+?{}", "") {
		pairs = append(pairs, `\`+operator, operator, operator, `\`+operator)
	}
	return strings.NewReplacer(pairs...)
}()

var wordEdges = strings.NewReplacer(`\\`, `\\`, `\<`, `\b`, `\>`, `\b`)

// compile takes an extended regular expression. Go's have no back-references and no look-around.
func (c *Call) compile(source string) (*regexp.Regexp, error) {
	compiled, err := regexp.Compile(wordEdges.Replace(source))
	invalid, ok := errors.AsType[*syntax.Error](err)
	if !ok {
		return compiled, err
	}
	if slices.Contains([]syntax.ErrorCode{syntax.ErrInvalidEscape, syntax.ErrInvalidPerlOp, syntax.ErrInvalidNamedCapture}, invalid.Code) {
		return nil, c.NotModelled(invalid.Expr + " in a regular expression")
	}
	return nil, c.Fail(statusUsage, "%v", err)
}

// search is one run of grep.
type search struct {
	*Call
	pattern                                     *regexp.Regexp
	invert, quiet, count, only, numbered, names *bool
	before, after, limit                        *int
	prefixed, matched                           bool
}

func grep(_ context.Context, c *Call) error {
	o := c.Options()
	s := &search{
		Call: c, invert: o.Bool("-v --invert-match"), quiet: o.Bool("-q --quiet --silent"), count: o.Bool("-c --count"),
		only: o.Bool("-o --only-matching"), numbered: o.Bool("-n --line-number"), names: o.Bool("-l --files-with-matches"),
		before: o.Int("-B --before-context", 0), after: o.Int("-A --after-context", 0), limit: o.Int("-m --max-count", -1),
	}
	patterns, around := o.List("-e --regexp"), o.Int("-C --context", 0)
	anyCase, words, whole := o.Bool("-i --ignore-case"), o.Bool("-w --word-regexp"), o.Bool("-x --line-regexp")
	fixed, extended := o.Bool("-F --fixed-strings"), o.Bool("-E -P --extended-regexp --perl-regexp")
	recursive, silent := o.Bool("-r -R --recursive"), o.Bool("-s --no-messages")
	named, unnamed := o.Bool("-H --with-filename"), o.Bool("-h --no-filename")
	o.Ignore("-a -I -G --text --color --colour --line-buffered")
	o.Lacks("-L -Z -b -f -z --file --include --exclude --exclude-dir --files-without-match --null")
	operands, err := o.Parse()
	if err != nil {
		return err
	}
	if len(*patterns) == 0 {
		if len(operands) == 0 {
			return c.Fail(statusUsage, "usage: grep [OPTION]... PATTERNS [FILE]...")
		}
		*patterns, operands = operands[:1:1], operands[1:]
	}
	for i, pattern := range *patterns {
		switch {
		case *fixed || path.Base(c.Name) == "fgrep":
			(*patterns)[i] = regexp.QuoteMeta(pattern)
		case !*extended && path.Base(c.Name) != "egrep":
			(*patterns)[i] = fromBasic.Replace(pattern)
		}
	}
	source := "(?:" + strings.ReplaceAll(strings.Join(*patterns, "|"), "\n", "|") + ")"
	if *words {
		source = `\b` + source + `\b`
	}
	if *whole {
		source = "^" + source + "$"
	}
	if *anyCase {
		source = "(?i)" + source
	}
	s.pattern, err = c.compile(source)
	if err != nil {
		return err
	}
	*s.before, *s.after = max(*s.before, *around), max(*s.after, *around)
	s.prefixed = (*named || *recursive || len(operands) > 1) && !*unnamed
	if *recursive {
		operands = c.filesBelow(operands)
	}
	return s.run(orStdin(operands), *silent)
}

func (c *Call) filesBelow(roots []string) []string {
	if len(roots) == 0 {
		roots = []string{"."}
	}
	var names []string
	for _, root := range roots {
		start := c.Shell.Abs(root)
		err := Walk(c.Shell.Files, start, func(name string, info fs.FileInfo) error {
			if !info.IsDir() {
				names = append(names, path.Join(root, name[len(start):]))
			}
			return nil
		})
		if err != nil {
			names = append(names, root) // Reading it gives the error.
		}
	}
	if len(names) == 0 {
		return []string{"/dev/null"}
	}
	return names
}

func (s *search) run(names []string, silent bool) error {
	unread := false
	for _, name := range names {
		err := s.file(name)
		unread = unread || err != nil
		if err != nil && !silent {
			fmt.Fprintf(s.Stderr, "%s: %s\n", s.Name, explain(err))
		}
	}
	switch {
	case s.matched && (*s.quiet || !unread):
		return nil
	case unread:
		return Exit(statusUsage)
	}
	return Exit(1)
}

func (s *search) file(name string) error {
	var earlier []string
	var number, matches, owed, lastShown int
	show := func(at int, separator, text string) error {
		if *s.before+*s.after > 0 && lastShown > 0 && at > lastShown+1 {
			fmt.Fprintln(s.Stdout, "--")
		}
		lastShown = at
		if *s.numbered {
			text = fmt.Sprint(at) + separator + text
		}
		if s.prefixed {
			text = name + separator + text
		}
		return ignoreBrokenPipe(s.println(text))
	}
	err := s.eachLine(name, func(line string) error {
		line = strings.TrimSuffix(line, "\n")
		number++
		if s.pattern.MatchString(line) == *s.invert || matches == *s.limit {
			if owed > 0 {
				owed--
				return show(number, "-", line)
			}
			earlier = append(earlier, line)
			earlier = earlier[max(len(earlier)-*s.before, 0):]
			return nil
		}
		matches++
		s.matched = true
		if *s.quiet || *s.names {
			return errEnough
		}
		if *s.count {
			return nil
		}
		for i, text := range earlier {
			_ = show(number-len(earlier)+i, "-", text) // The match's own line finds a broken pipe.
		}
		earlier, owed = nil, *s.after
		parts := []string{line}
		if *s.only {
			parts = s.pattern.FindAllString(line, -1)
		}
		for _, part := range parts {
			if err := show(number, ":", part); err != nil {
				return err
			}
		}
		if matches == *s.limit && owed == 0 {
			return errEnough
		}
		return nil
	})
	switch {
	case err != nil || *s.quiet:
		return err
	case *s.names && matches > 0:
		return s.println(name)
	case *s.count && s.prefixed:
		return s.println(fmt.Sprintf("%s:%d", name, matches))
	case *s.count:
		return s.println(fmt.Sprint(matches))
	}
	return nil
}
