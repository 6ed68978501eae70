package shell

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

func init() {
	register(map[string]Command{"sort": sortLines, "uniq": uniq, "cut": cut, "tr": tr, "seq": seq})
}

var leadingNumber = regexp.MustCompile(`^\s*([-+]?(?:\d+\.?\d*|\.\d+))([KMGT]?)`)

// number reads the number that a text starts with, or 0.
func number(text string) float64 {
	parts := leadingNumber.FindStringSubmatch(text)
	if parts == nil {
		return 0
	}
	value, _ := strconv.ParseFloat(parts[1], 64) // The pattern admits only numbers.
	return value
}

func humanNumber(text string) float64 {
	parts := leadingNumber.FindStringSubmatch(text)
	if parts == nil || parts[2] == "" {
		return number(text)
	}
	return number(text) * math.Pow(1024, float64(1+strings.Index("KMGT", parts[2])))
}

var sortKey = regexp.MustCompile(`^(\d+)([nrh]*)(?:,(\d+)([nrh]*))?$`)

func sortLines(_ context.Context, c *Call) error {
	o := c.Options()
	reverse, numeric, human := o.Bool("-r --reverse"), o.Bool("-n -g --numeric-sort"), o.Bool("-h --human-numeric-sort")
	unique, keys, separator := o.Bool("-u --unique"), o.List("-k --key"), o.String("-t --field-separator", "")
	o.Lacks("-M -R -V -b -c -d -f -m -o -s -z --version-sort --ignore-case --stable --output")
	operands, err := o.Parse()
	if err != nil {
		return err
	}
	if len(*keys) == 0 {
		*keys = []string{"1"}
	}
	var orders []func(a, b string) int
	for _, key := range *keys {
		parts := sortKey.FindStringSubmatch(key)
		if parts == nil {
			return c.NotModelled("sort -k " + key)
		}
		first, last, letters := max(int(number(parts[1])), 1), cmp.Or(int(number(parts[3])), math.MaxInt), parts[2]+parts[4]
		field := func(line string) string {
			fields := strings.Fields(line)
			if *separator != "" {
				fields = strings.Split(line, *separator)
			}
			end := min(last, len(fields))
			return strings.Join(fields[min(first-1, end):end], cmp.Or(*separator, " "))
		}
		orders = append(orders, func(a, b string) int {
			if strings.Contains(letters, "r") || letters == "" && *reverse {
				a, b = b, a
			}
			switch {
			case strings.Contains(letters, "h") || letters == "" && *human:
				return cmp.Compare(humanNumber(field(a)), humanNumber(field(b)))
			case strings.Contains(letters, "n") || letters == "" && *numeric:
				return cmp.Compare(number(field(a)), number(field(b)))
			}
			return strings.Compare(field(a), field(b))
		})
	}
	byKeys := func(a, b string) (result int) {
		for _, order := range orders {
			result = cmp.Or(result, order(a, b))
		}
		return result
	}
	lines, err := c.lines(operands)
	if err != nil {
		return err
	}
	// Lines with equal keys are ordered as wholes.
	slices.Sort(lines)
	if *reverse {
		slices.Reverse(lines)
	}
	slices.SortStableFunc(lines, byKeys)
	if *unique {
		lines = slices.CompactFunc(lines, func(a, b string) bool { return byKeys(a, b) == 0 })
	}
	return c.printLines(lines)
}

func uniq(_ context.Context, c *Call) error {
	o := c.Options()
	counted, repeated, single := o.Bool("-c --count"), o.Bool("-d --repeated"), o.Bool("-u --unique")
	o.Lacks("-D -f -i -s -w -z")
	operands, err := o.Parse()
	if err != nil {
		return err
	}
	lines, err := c.lines(operands)
	for len(lines) > 0 && err == nil {
		line, count := lines[0], 1
		for count < len(lines) && lines[count] == line {
			count++
		}
		lines = lines[count:]
		if *counted {
			line = fmt.Sprintf("%7d %s", count, line)
		}
		if count > 1 && !*single || count == 1 && !*repeated {
			err = c.println(line)
		}
	}
	return err
}

var cutRange = regexp.MustCompile(`^(\d*)(-?)(\d*)$`)

func cut(_ context.Context, c *Call) error {
	o := c.Options()
	// pflag would read -d= as a flag with an empty value.
	if i := slices.Index(c.Args, "-d="); i >= 0 {
		c.Args[i] = "--delimiter=="
	}
	delimiter, fields := o.String("-d --delimiter", "\t"), o.String("-f --fields", "")
	characters, onlyDelimited := o.String("-c -b --characters --bytes", ""), o.Bool("-s --only-delimited")
	o.Lacks("-z --complement --output-delimiter")
	operands, err := o.Parse()
	if err != nil {
		return err
	}
	if *fields == "" {
		*delimiter = ""
	}
	var ranges [][2]int
	for item := range strings.SplitSeq(*fields+*characters, ",") {
		parts := cutRange.FindStringSubmatch(item)
		if parts == nil || item == "" {
			return errors.New("you must specify a list of bytes, characters, or fields")
		}
		from := int(number(parts[1]))
		to := from
		if parts[2] != "" {
			to = cmp.Or(int(number(parts[3])), math.MaxInt)
		}
		ranges = append(ranges, [2]int{from, to})
	}
	return c.each(orStdin(operands), func(name string) error {
		return c.eachLine(name, func(line string) error {
			parts := strings.Split(strings.TrimSuffix(line, "\n"), *delimiter)
			whole := *fields != "" && len(parts) == 1
			if whole && *onlyDelimited {
				return nil
			}
			var kept []string
			for i, part := range parts {
				if whole || slices.ContainsFunc(ranges, func(r [2]int) bool { return r[0] <= i+1 && i+1 <= r[1] }) {
					kept = append(kept, part)
				}
			}
			return ignoreBrokenPipe(c.println(strings.Join(kept, *delimiter)))
		})
	})
}

var trClasses = strings.NewReplacer(
	"[:upper:]", "A-Z", "[:lower:]", "a-z", "[:digit:]", "0-9", "[:alpha:]", "A-Za-z", "[:alnum:]", "0-9A-Za-z",
	"[:space:]", " \t\n\r\v\f", "[:blank:]", " \t", `\\`, `\`, `\n`, "\n", `\t`, "\t", `\r`, "\r", `\000`, "\x00", `\0`, "\x00")

// characterSet spells out one of tr's operands.
func characterSet(operand string) []rune {
	var set []rune
	letters := []rune(trClasses.Replace(operand))
	for i := 0; i < len(letters); i++ {
		if i+2 >= len(letters) || letters[i+1] != '-' {
			set = append(set, letters[i])
			continue
		}
		for letter := letters[i]; letter <= letters[i+2]; letter++ {
			set = append(set, letter)
		}
		i += 2
	}
	return set
}

func tr(_ context.Context, c *Call) error {
	o := c.Options()
	remove, squeeze, complement := o.Bool("-d --delete"), o.Bool("-s --squeeze-repeats"), o.Bool("-c -C --complement")
	o.Lacks("-t")
	o.StopAtOperand()
	operands, err := o.Parse()
	if err != nil {
		return err
	}
	if len(operands) == 0 || len(operands) == 1 && !*remove && !*squeeze {
		return errors.New("missing operand")
	}
	from, to := characterSet(operands[0]), characterSet(operands[len(operands)-1])
	previous := rune(-1)
	translate := func(letter rune) rune {
		at := slices.Index(from, letter)
		chosen := at >= 0 != *complement
		if chosen && *remove {
			return -1
		}
		if chosen && len(operands) > 1 && len(to) > 0 {
			if at < 0 || at >= len(to) {
				at = len(to) - 1
			}
			letter = to[at]
		}
		if *squeeze && letter == previous && slices.Contains(to, letter) {
			return -1
		}
		previous = letter
		return letter
	}
	return c.eachLine("-", func(line string) error {
		_, err := fmt.Fprint(c.Stdout, strings.Map(translate, line))
		return ignoreBrokenPipe(err)
	})
}

func seq(ctx context.Context, c *Call) error {
	var numbers []int
	for _, arg := range c.Args {
		value, err := strconv.Atoi(arg)
		if err != nil && (strings.HasPrefix(arg, "-") || strings.Contains(arg, ".")) {
			return c.NotModelled("seq " + arg)
		}
		if err != nil {
			return fmt.Errorf("invalid floating point argument: '%s'", arg)
		}
		numbers = append(numbers, value)
	}
	if len(numbers) == 0 || len(numbers) > 3 {
		return errors.New("usage: seq [FIRST [INCREMENT]] LAST")
	}
	first, step, last := 1, 1, numbers[len(numbers)-1]
	if len(numbers) > 1 {
		first = numbers[0]
	}
	if len(numbers) > 2 {
		step = numbers[1]
	}
	for n := first; ctx.Err() == nil && (step > 0 && n <= last || step < 0 && n >= last); n += step {
		if err := c.println(strconv.Itoa(n)); err != nil {
			return err
		}
	}
	return ctx.Err()
}
