package shell

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/relapse-harness/relapse/internal/plumbing/poll"
)

// The commands here work on the host's files themselves and not on copies, so they can follow a file or fill one as their input
// comes. They also work where no program can be confined. cat and tail leave all but their plainest forms to the real program.
func init() {
	register(map[string]Command{"cat": cat, "tail": tail, "tee": tee})
}

// orStdin is the inputs of a filter.
func orStdin(names []string) []string {
	if len(names) == 0 {
		return []string{"-"}
	}
	return names
}

func isFlag(arg string) bool { return len(arg) > 1 && arg[0] == '-' }

func cat(ctx context.Context, c *Call) error {
	if slices.ContainsFunc(c.Args, func(arg string) bool { return isFlag(arg) || arg != nullDevice && slices.Contains(devices, arg) }) {
		return runProgram(ctx, c)
	}
	return c.each(orStdin(c.Args), func(name string) error {
		input, err := c.open(name)
		if err != nil {
			return err
		}
		defer input.Close()
		_, err = io.Copy(c.Stdout, input)
		return err
	})
}

// FollowInterval is how often a command that follows a log looks at it.
const FollowInterval = 100 * time.Millisecond

var (
	followFlag = regexp.MustCompile(`^(?:-[fF]|--follow(?:=name)?|--retry|(-\d+)[fF]|-[fF](n\d*))$`)
	plainTail  = regexp.MustCompile(`^(?:(?:-n ?|-)(\d{1,9}) )?([^- ][^ ]*)$`)
)

func tail(ctx context.Context, c *Call) error {
	var args []string
	var follow, retry bool
	for _, arg := range c.Args {
		parts := followFlag.FindStringSubmatch(arg)
		if parts == nil {
			args = append(args, arg)
			continue
		}
		follow, retry = follow || arg != "--retry", retry || arg == "--retry" || strings.Contains(arg, "F")
		if rest := strings.TrimPrefix(parts[1]+parts[2], "-"); rest != "" {
			args = append(args, "-"+rest)
		}
	}
	c.Args = args
	in := &invocation{Call: c, program: programs()["tail"], name: "tail"}
	if err := in.parse(); err != nil {
		return err
	}
	// What is read first here is not printed twice or lost, unless it changes while the real tail runs.
	files, shown := in.fileOperands(), map[string][]byte{}
	files = slices.DeleteFunc(files, func(name string) bool { return name == "-" || c.pipes.has(name) })
	for _, name := range files {
		if data, err := c.Shell.Files.ReadFile(c.Shell.Abs(name)); err == nil || name == nullDevice {
			shown[name] = data
		}
	}
	var err error
	if parts := plainTail.FindStringSubmatch(strings.Join(args, " ")); parts != nil && len(files) == 1 && len(shown) == 1 {
		count := 10
		if parts[1] != "" {
			count, _ = strconv.Atoi(parts[1]) // The pattern takes only digits.
		}
		_, err = c.Stdout.Write(LastLines(shown[files[0]], count))
	} else {
		err = runProgram(ctx, c)
	}
	if !follow || len(files) == 0 || len(shown) == 0 && !retry {
		return err
	}
	return c.follow(ctx, files, shown, len(files) > 1 && !in.has("-q --quiet --silent"))
}

// follow prints what files gain until ctx ends.
func (c *Call) follow(ctx context.Context, files []string, shown map[string][]byte, headings bool) error {
	latest := files[len(files)-1]
	for poll.Pause(ctx, FollowInterval) {
		for _, name := range files {
			data, _ := c.Shell.Files.ReadFile(c.Shell.Abs(name)) // A file that has gone may come back.
			if headings && name != latest && !bytes.Equal(data, shown[name]) {
				latest = name
				fmt.Fprintf(c.Stdout, "\n==> %s <==\n", name)
			}
			if err := c.WriteNew(shown[name], data); err != nil {
				return err
			}
			shown[name] = data
		}
	}
	return ctx.Err()
}

// LastLines keeps the last count lines. A negative count keeps all.
func LastLines(log []byte, count int) []byte {
	if count < 0 {
		return log
	}
	lines := slices.Collect(bytes.Lines(log))
	return bytes.Join(lines[max(len(lines)-count, 0):], nil)
}

// WriteNew prints what a log has gained. A log that keeps only its end may also have lost its beginning.
// Like tail, it ends the command once the reader has gone, even if the log has gained nothing.
func (c *Call) WriteNew(before, after []byte) error {
	if readerHasGone(c.Stdout) {
		return Exit(statusBrokenPipe)
	}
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

func tee(_ context.Context, c *Call) (err error) {
	o := c.Options()
	appending := o.Bool("-a --append")
	o.Ignore("-i --ignore-interrupts")
	operands, err := o.Parse()
	if err != nil {
		return err
	}
	// The files open after the first read, as the command before this one may still be reading them.
	first := make([]byte, 32<<10)
	size, _ := c.Stdin.Read(first) // An error shows again at the next read.
	outputs := []io.Writer{c.Stdout}
	var status error
	for _, name := range operands {
		file, openErr := c.create(name, *appending)
		if openErr != nil {
			status = c.Fail(1, "%s", explain(openErr))
			continue
		}
		defer func() { err = errors.Join(err, file.Close()) }()
		outputs = append(outputs, file)
	}
	if _, err := io.Copy(io.MultiWriter(outputs...), io.MultiReader(bytes.NewReader(first[:size]), c.Stdin)); err != nil {
		return err
	}
	return status
}
