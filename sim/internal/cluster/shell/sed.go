package shell

import (
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
)

func init() { register(map[string]Command{"sed": sed}) }

// sedLine is the line being edited, and what the script has decided about it.
type sedLine struct {
	text          string
	number        int
	last          bool
	out           io.Writer
	appended      []string
	deleted, quit bool
}

type sedAddress func(*sedLine) bool

type sedCommand func(*sedLine)

// sedParser reads a script, which loses its beginning as it goes.
type sedParser struct {
	*Call
	script   string
	extended bool
	// previous is what an empty regular expression stands for.
	previous string
	// needsLast is true if the script uses the address $, for which the whole input has to be read first.
	needsLast bool
}

func sed(_ context.Context, c *Call) error {
	suffix := ""
	for i, arg := range c.Args {
		// The suffix is optional and joined to its flag, which a flag parser cannot read.
		if rest, ok := strings.CutPrefix(arg, "-i"); ok && strings.Trim(rest, "Eren") != "" {
			suffix, c.Args[i] = rest, "-i"
		}
	}
	o := c.Options()
	scripts, quiet := o.List("-e --expression"), o.Bool("-n --quiet --silent")
	extended, inPlace := o.Bool("-E -r --regexp-extended"), o.Bool("-i --in-place")
	o.Ignore("-u -s --unbuffered --follow-symlinks")
	o.Lacks("-f -z -l --file --null-data --posix --debug")
	operands, err := o.Parse()
	if err != nil {
		return err
	}
	if len(*scripts) == 0 {
		if len(operands) == 0 {
			return errors.New("usage: sed [OPTION]... SCRIPT [FILE...]")
		}
		*scripts, operands = operands[:1], operands[1:]
	}
	parser := &sedParser{Call: c, script: strings.Join(*scripts, "\n"), extended: *extended}
	script, err := parser.block(false)
	if err != nil {
		return err
	}
	return c.each(orStdin(operands), func(name string) error {
		if !*inPlace {
			return parser.edit(name, script, *quiet, c.Stdout)
		}
		var edited strings.Builder
		if err := parser.edit(name, script, *quiet, &edited); err != nil {
			return err
		}
		if suffix != "" {
			if err := Copy(c.Shell.Files, c.Shell.Abs(name), c.Shell.Files, c.Shell.Abs(name+suffix)); err != nil {
				return err
			}
		}
		return c.WriteFile(name, []byte(edited.String()))
	})
}

func (p *sedParser) edit(name string, script sedCommand, quiet bool, out io.Writer) error {
	number := 0
	apply := func(text string, last bool) error {
		number++
		trimmed := strings.TrimSuffix(text, "\n")
		line := &sedLine{text: trimmed, number: number, last: last, out: out}
		script(line)
		result, ending := "", text[len(trimmed):]
		if len(line.appended) > 0 {
			ending = "\n"
		}
		if !line.deleted && !quiet {
			result = line.text + ending
		}
		for _, added := range line.appended {
			result += added + "\n"
		}
		_, err := io.WriteString(out, result)
		if line.quit {
			return errEnough
		}
		return ignoreBrokenPipe(err)
	}
	if !p.needsLast {
		return p.eachLine(name, func(text string) error { return apply(text, false) })
	}
	var held string
	err := p.eachLine(name, func(text string) error {
		previous := held
		held = text
		if previous == "" {
			return nil
		}
		err := apply(previous, false)
		if err != nil {
			held = ""
		}
		return err
	})
	if err == nil && held != "" {
		err = apply(held, true)
	}
	if errors.Is(err, errEnough) {
		return nil
	}
	return err
}

func (p *sedParser) accept(prefix string) bool {
	var found bool
	p.script, found = strings.CutPrefix(strings.TrimLeft(p.script, " \t"), prefix)
	return found
}

// take consumes the longest run of these characters.
func (p *sedParser) take(characters string) string {
	rest := strings.TrimLeft(p.script, characters)
	taken := p.script[:len(p.script)-len(rest)]
	p.script = rest
	return taken
}

// until consumes text up to a delimiter that is not escaped.
func (p *sedParser) until(delimiter byte) (string, error) {
	var text strings.Builder
	for i := 0; i < len(p.script); i++ {
		switch next := p.script[i]; {
		case next == delimiter:
			p.script = p.script[i+1:]
			return text.String(), nil
		case next == '\\' && i+1 < len(p.script):
			i++
			if p.script[i] != delimiter {
				text.WriteByte(next)
			}
		}
		text.WriteByte(p.script[i])
	}
	return "", fmt.Errorf("unterminated expression: missing %c", delimiter)
}

func (p *sedParser) regexp(source string, anyCase bool) (*regexp.Regexp, error) {
	if source == "" {
		source = p.previous
	}
	p.previous = source
	if !p.extended {
		source = fromBasic.Replace(source)
	}
	if anyCase {
		source = "(?i)" + source
	}
	return p.compile(source)
}

func (p *sedParser) block(nested bool) (sedCommand, error) {
	var commands []sedCommand
	for {
		p.take(" \t\n;")
		if p.script == "" && nested {
			return nil, errors.New("unmatched `{'")
		}
		if p.script == "" || nested && p.accept("}") {
			break
		}
		applies, err := p.addresses()
		if err != nil {
			return nil, err
		}
		negated := p.accept("!")
		command, err := p.command()
		if err != nil {
			return nil, err
		}
		commands = append(commands, func(line *sedLine) {
			if !line.deleted && !line.quit && applies(line) != negated {
				command(line)
			}
		})
	}
	return func(line *sedLine) {
		for _, command := range commands {
			command(line)
		}
	}, nil
}

func (p *sedParser) addresses() (sedAddress, error) {
	from, _, err := p.address()
	if from == nil || err != nil {
		return func(*sedLine) bool { return true }, err
	}
	if !p.accept(",") {
		return from, nil
	}
	if p.accept("+") || p.accept("~") {
		return nil, p.NotModelled("a relative address in sed")
	}
	to, lastNumber, err := p.address()
	if err != nil {
		return nil, err
	}
	if to == nil {
		return nil, errors.New("unexpected `,'")
	}
	inside := false
	return func(line *sedLine) bool {
		if inside && line.number > 1 {
			inside = !to(line)
			return true
		}
		started := from(line)
		inside = started && (lastNumber == 0 || lastNumber > line.number)
		return started
	}, nil
}

// address also returns the line's number, if the address is one.
func (p *sedParser) address() (sedAddress, int, error) {
	if p.accept("$") {
		p.needsLast = true
		return func(line *sedLine) bool { return line.last }, 0, nil
	}
	if p.accept("/") {
		source, err := p.until('/')
		if err != nil {
			return nil, 0, err
		}
		pattern, err := p.regexp(source, p.accept("I"))
		return func(line *sedLine) bool { return pattern.MatchString(line.text) }, 0, err
	}
	digits := p.take("0123456789")
	if digits == "" {
		return nil, 0, nil
	}
	number, err := strconv.Atoi(digits)
	if number == 0 {
		return nil, 0, p.NotModelled("the address 0 in sed")
	}
	return func(line *sedLine) bool { return line.number == number }, number, err
}

func (p *sedParser) command() (sedCommand, error) {
	p.take(" \t")
	if p.script == "" {
		return nil, errors.New("missing command")
	}
	letter := p.script[0]
	p.script = p.script[1:]
	switch letter {
	case '{':
		return p.block(true)
	case 's':
		return p.substitution()
	case 'd':
		return func(line *sedLine) { line.deleted = true }, nil
	case 'q':
		return func(line *sedLine) { line.quit = true }, nil
	case 'p':
		return func(line *sedLine) { fmt.Fprintln(line.out, line.text) }, nil
	case '=':
		return func(line *sedLine) { fmt.Fprintln(line.out, line.number) }, nil
	case 'a':
		text := p.text()
		return func(line *sedLine) { line.appended = append(line.appended, text) }, nil
	case 'i', 'c':
		text := p.text()
		return func(line *sedLine) {
			fmt.Fprintln(line.out, text)
			line.deleted = letter == 'c'
		}, nil
	}
	if strings.ContainsRune(`:#\~bDeFgGhHlnNPQrRtTwWxyz`, rune(letter)) {
		return nil, p.NotModelled("sed's command " + string(letter))
	}
	return nil, fmt.Errorf("unknown command: `%c'", letter)
}

var sedEscapes = strings.NewReplacer(`\\`, `\`, `\n`, "\n", `\t`, "\t", `\`, "")

// text is the argument of a, i and c.
func (p *sedParser) text() string {
	if p.accept(`\`) {
		p.take("\n")
	}
	var text string
	text, p.script, _ = strings.Cut(p.script, "\n")
	return sedEscapes.Replace(text)
}

// toTemplate turns sed's replacement text into the regexp package's.
var toTemplate = func() *strings.Replacer {
	var pairs []string
	for _, group := range strings.Split("0123456789", "") {
		pairs = append(pairs, `\`+group, "${"+group+"}")
	}
	pairs = append(pairs, `\\`, `\`, `\&`, "&", "&", "${0}", "$", "$$", `\n`, "\n", `\t`, "\t", `\`, "")
	return strings.NewReplacer(pairs...)
}()

func (p *sedParser) substitution() (sedCommand, error) {
	if p.script == "" {
		return nil, errors.New("unterminated `s' command")
	}
	delimiter := p.script[0]
	p.script = p.script[1:]
	source, sourceErr := p.until(delimiter)
	replacement, replacementErr := p.until(delimiter)
	if sourceErr != nil || replacementErr != nil {
		return nil, errors.New("unterminated `s' command")
	}
	flags := p.take("gpiI0123456789")
	pattern, err := p.regexp(source, strings.ContainsAny(flags, "iI"))
	first, _ := strconv.Atoi(strings.Trim(flags, "gpiI")) // With no number, it starts at the first match.
	first, template := max(first, 1), toTemplate.Replace(replacement)
	return func(line *sedLine) {
		matches := pattern.FindAllStringSubmatchIndex(line.text, -1)
		if len(matches) < first {
			return
		}
		matches = matches[first-1:]
		if !strings.Contains(flags, "g") {
			matches = matches[:1]
		}
		var result []byte
		done := 0
		for _, match := range matches {
			result = append(result, line.text[done:match[0]]...)
			result = pattern.ExpandString(result, template, line.text, match)
			done = match[1]
		}
		line.text = string(result) + line.text[done:]
		if strings.Contains(flags, "p") {
			fmt.Fprintln(line.out, line.text)
		}
	}, err
}
