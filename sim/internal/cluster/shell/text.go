package shell

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/relapse-harness/relapse/internal/plumbing/poll"
)

func init() {
	register(map[string]Command{"cat": cat, "less": cat, "more": cat, "tac": tac, "head": head, "tail": tail, "wc": wc})
}

// orStdin is the inputs of a filter.
func orStdin(names []string) []string {
	if len(names) == 0 {
		return []string{"-"}
	}
	return names
}

// open reads standard input as it comes, since the command before may never end.
func (c *Call) open(name string) (io.Reader, error) {
	if name == "-" {
		return c.Stdin, nil
	}
	data, err := c.ReadFile(name)
	return bytes.NewReader(data), err
}

// errEnough ends eachLine early.
var errEnough = errors.New("enough lines were read")

// eachLine gives visit each line of a file, with its newline if it has one.
func (c *Call) eachLine(name string, visit func(line string) error) error {
	input, err := c.open(name)
	if err != nil {
		return err
	}
	lines := bufio.NewReader(input)
	for {
		line, readErr := lines.ReadString('\n')
		if line != "" {
			err = visit(line)
		}
		switch {
		case errors.Is(err, errEnough):
			return nil
		case err != nil:
			return err
		case readErr != nil:
			return nil
		}
	}
}

// lines reads whole inputs, and drops the newlines.
func (c *Call) lines(names []string) ([]string, error) {
	var lines []string
	for _, name := range orStdin(names) {
		data, err := c.ReadFile(name)
		if err != nil {
			return nil, err
		}
		for line := range strings.Lines(string(data)) {
			lines = append(lines, strings.TrimSuffix(line, "\n"))
		}
	}
	return lines, nil
}

func (c *Call) printLines(lines []string) error {
	if len(lines) == 0 {
		return nil
	}
	return c.println(strings.Join(lines, "\n"))
}

func cat(_ context.Context, c *Call) error {
	o := c.Options()
	numbered := o.Bool("-n --number")
	o.Ignore("-u -R -S")
	o.Lacks("-A -E -T -b -e -s -t -v")
	operands, err := o.Parse()
	if err != nil {
		return err
	}
	number := 0
	return c.each(orStdin(operands), func(name string) error {
		return c.eachLine(name, func(line string) error {
			number++
			if *numbered {
				line = fmt.Sprintf("%6d\t%s", number, line)
			}
			_, err := io.WriteString(c.Stdout, line)
			return ignoreBrokenPipe(err)
		})
	})
}

// ignoreBrokenPipe ends a command quietly once its reader has gone, as SIGPIPE does.
func ignoreBrokenPipe(err error) error {
	if errors.Is(err, syscall.EPIPE) {
		return errEnough
	}
	return err
}

func tac(_ context.Context, c *Call) error {
	lines, err := c.lines(c.Args)
	if err != nil {
		return err
	}
	slices.Reverse(lines)
	return c.printLines(lines)
}

var bareCount = regexp.MustCompile(`^-(\d+)(f?)$`)

// portion is how much of a file head or tail shows.
type portion struct {
	count int
	// sign is + for tail's "from this one on", and - for head's "all but the last".
	sign    byte
	inBytes bool
	headers bool
}

func readPortion(c *Call, o *Options) (portion, []string, error) {
	for i, arg := range c.Args {
		parts := bareCount.FindStringSubmatch(arg)
		if parts != nil && (i == 0 || c.Args[i-1] != "-n" && c.Args[i-1] != "-c") {
			c.Args[i] = "-" + parts[2] + "n" + parts[1]
		}
	}
	lines, size, quiet := o.String("-n --lines", "10"), o.String("-c --bytes", ""), o.Bool("-q --quiet")
	o.Lacks("-v -z -s --pid --sleep-interval")
	operands, err := o.Parse()
	if err != nil {
		return portion{}, nil, err
	}
	amount := *lines
	if *size != "" {
		amount = *size
	}
	count, err := strconv.Atoi(amount)
	if err != nil {
		return portion{}, nil, fmt.Errorf("invalid number: '%s'", amount)
	}
	return portion{max(count, -count), amount[0], *size != "", len(operands) > 1 && !*quiet}, orStdin(operands), nil
}

// cut returns the offset that lies after n units, or before the last n.
func (p portion) cut(data []byte, n int, fromEnd bool) int {
	total := len(data)
	if !p.inBytes {
		total = len(slices.Collect(bytes.Lines(data)))
	}
	n = max(min(n, total), 0)
	if fromEnd {
		n = total - n
	}
	if p.inBytes {
		return n
	}
	return len(bytes.Join(slices.Collect(bytes.Lines(data))[:n], nil))
}

func head(_ context.Context, c *Call) error {
	p, names, err := readPortion(c, c.Options())
	if err != nil {
		return err
	}
	return c.each(names, func(name string) error {
		if p.headers {
			fmt.Fprintf(c.Stdout, "==> %s <==\n", name)
		}
		var data []byte
		var seen int
		err := c.eachLine(name, func(line string) error {
			data = append(data, line...)
			seen++
			if p.sign != '-' && seen >= p.count {
				return errEnough
			}
			return nil
		})
		if err != nil {
			return err
		}
		_, err = c.Stdout.Write(data[:p.cut(data, p.count, p.sign == '-')])
		return err
	})
}

// FollowInterval is how often a command that follows a log looks at it.
const FollowInterval = 100 * time.Millisecond

func tail(ctx context.Context, c *Call) error {
	o := c.Options()
	follow, retry := o.Bool("-f --follow"), o.Bool("-F --retry")
	p, names, err := readPortion(c, o)
	if err != nil {
		return err
	}
	shown := map[string][]byte{}
	err = c.each(names, func(name string) error {
		data, err := c.ReadFile(name)
		if err != nil {
			return err
		}
		if p.headers {
			fmt.Fprintf(c.Stdout, "==> %s <==\n", name)
		}
		start := p.cut(data, p.count, true)
		if p.sign == '+' {
			start = p.cut(data, p.count-1, false)
		}
		shown[name] = data
		_, err = c.Stdout.Write(data[start:])
		return err
	})
	if !*retry && (!*follow || err != nil) || names[0] == "-" {
		return err
	}
	if names[0] == "/dev/null" {
		<-ctx.Done()
	}
	for poll.Pause(ctx, FollowInterval) {
		for _, name := range names {
			data, _ := c.ReadFile(name) // A file that has gone may come back.
			if err := c.WriteNew(shown[name], data); err != nil {
				return nil //nolint:nilerr // The reader has gone.
			}
			shown[name] = data
		}
	}
	return ctx.Err()
}

// WriteNew prints what a log has gained. A log that keeps only its end may also have lost its beginning.
func (c *Call) WriteNew(before, after []byte) error {
	added, grown := bytes.CutPrefix(after, before)
	if !grown {
		const overlap = 256
		last := before[max(len(before)-overlap, 0):]
		if at := bytes.LastIndex(after, last); at >= 0 {
			added = after[at+len(last):]
		}
	}
	if len(added) == 0 {
		return nil
	}
	_, err := c.Stdout.Write(added)
	return err
}

func wc(_ context.Context, c *Call) error {
	o := c.Options()
	wanted := []*bool{o.Bool("-l --lines"), o.Bool("-w --words"), o.Bool("-c -m --bytes --chars")}
	o.Lacks("-L --max-line-length")
	operands, err := o.Parse()
	if err != nil {
		return err
	}
	everything := !*wanted[0] && !*wanted[1] && !*wanted[2]
	report := func(data []byte, name string) error {
		var columns []string
		for i, count := range []int{bytes.Count(data, []byte("\n")), len(bytes.Fields(data)), len(data)} {
			if everything || *wanted[i] {
				columns = append(columns, strconv.Itoa(count))
			}
		}
		if name != "-" {
			columns = append(columns, name)
		}
		return c.println(strings.Join(columns, " "))
	}
	var total []byte
	err = c.each(orStdin(operands), func(name string) error {
		data, err := c.ReadFile(name)
		if err != nil {
			return err
		}
		total = append(total, data...)
		return report(data, name)
	})
	if err != nil || len(operands) < 2 {
		return err
	}
	return report(total, "total")
}
