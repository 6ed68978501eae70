package shell

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"unicode"

	"mvdan.cc/sh/v3/interp"

	"github.com/relapse-harness/relapse/internal/protocol/record"
)

// Command is a program. An error is printed and gives status 1, unless it is an Exit.
type Command func(ctx context.Context, c *Call) error

// Exit is a status, with nothing more to say.
type Exit uint8

func (e Exit) Error() string { return fmt.Sprintf("exit status %d", uint8(e)) }

// Call is one run of a command.
type Call struct {
	// Shell has the caller's present directory and exported variables.
	Shell Shell
	Name  string
	// Args leave out the command's name.
	Args           []string
	Stdin          io.Reader
	Stdout, Stderr io.Writer

	console *console
	// remarks is the session's own standard error.
	remarks io.Writer
	pipes   pipeFolder
}

// general has the commands that every machine has. Each file adds its own.
var general = map[string]Command{}

func register(commands map[string]Command) { maps.Copy(general, commands) }

// builtinPrograms are the builtins that are programs too, which a probe or kubectl exec starts with no shell.
var builtinPrograms = []string{"[", "echo", "false", "printf", "pwd", "test", "true"}

// Names lists the commands that are written here.
func Names() []string {
	names := slices.AppendSeq(slices.Clone(builtinPrograms), maps.Keys(general))
	slices.Sort(names)
	return slices.Compact(names)
}

// General returns the command of that name that every machine has, or nil.
func General(name string) Command {
	if command := general[name]; command != nil {
		return command
	}
	if _, isProgram := programs()[name]; isProgram {
		return runProgram
	}
	if slices.Contains(builtinPrograms, name) {
		return builtin(name)
	}
	return nil
}

func builtin(name string) Command {
	return func(ctx context.Context, c *Call) error {
		return c.interpret(ctx, `"$@"`, name, append([]string{"--", name}, c.Args...))
	}
}

const defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/var/vcap/bosh/bin"

// Stub is the content of a file that stands for one of the machine's own commands.
const Stub = "#!/bin/sh\n"

// find returns what a name runs. A command can be called by its base name from any directory, unless a script is at that path.
func (s Shell) find(name string) Command {
	if script := s.scriptPath(name); script != "" {
		return func(ctx context.Context, c *Call) error { return c.runFile(ctx, script) }
	}
	base := path.Base(name)
	if s.Commands != nil {
		if own := s.Commands(base); own != nil {
			return own
		}
	}
	if general[base] == nil && interp.IsBuiltin(base) && !slices.Contains(missingBuiltins, base) {
		return builtin(base)
	}
	return General(base)
}

// scriptPath finds a file by that name, in PATH if need be. It passes over the stubs and binaries that stand for commands.
func (s Shell) scriptPath(name string) string {
	candidates := []string{s.Abs(name)}
	if !strings.Contains(name, "/") {
		candidates = nil
		for dir := range strings.SplitSeq(s.Getenv("PATH"), ":") {
			candidates = append(candidates, s.Abs(path.Join(dir, name)))
		}
	}
	for _, candidate := range candidates {
		info, err := s.Files.Stat(candidate)
		if errors.Is(err, fs.ErrPermission) && strings.Contains(name, "/") {
			return candidate
		}
		if err != nil || info.IsDir() || info.Size() > maxScript {
			continue
		}
		data, err := s.Files.ReadFile(candidate)
		if errors.Is(err, fs.ErrPermission) || err == nil && string(data) != Stub && !bytes.HasPrefix(data, []byte("\x7fELF")) {
			return candidate
		}
	}
	return ""
}

const maxScript = 1 << 20

func (c *Call) runFile(ctx context.Context, name string) error {
	if err := c.Shell.access(name, accessExecute); err != nil {
		return c.Fail(statusNotRunnable, "%s", reason(err))
	}
	source, err := c.Shell.Files.ReadFile(name)
	if err != nil {
		return err
	}
	first, _, _ := bytes.Cut(source, []byte("\n"))
	interpreter := []string{"sh"}
	if line, ok := bytes.CutPrefix(first, []byte("#!")); ok {
		interpreter = strings.Fields(string(line))
	}
	return c.Exec(ctx, slices.Concat(interpreter, []string{name}, c.Args))
}

// maxFrames stops a script that calls itself for ever, since a full stack would end the whole platform.
const maxFrames = 5000

var errTooDeep = errors.New("maximum function nesting level exceeded")

func tooDeep() bool { return runtime.Callers(maxFrames, make([]uintptr, 1)) > 0 }

// Exec runs another command with this one's streams, and returns its status.
func (c Call) Exec(ctx context.Context, argv []string) Exit {
	if len(argv) == 0 {
		return 0
	}
	c.Name, c.Args = argv[0], slices.Clone(argv[1:])
	if tooDeep() {
		return c.Fail(1, "%v", errTooDeep)
	}
	if files, ok := c.Shell.Files.(Accountable); ok {
		c.Shell.Files = files.For(c.Shell.User, argv)
	}
	run := c.Shell.find(c.Name)
	switch {
	case run == nil && isScriptsOwn(c.Name):
		fmt.Fprintf(c.Stderr, "bash: %s: No such file or directory\n", c.Name)
		return statusNotFound
	case run == nil && slices.Contains(c.Shell.Absent, path.Base(c.Name)):
		fmt.Fprintf(c.Stderr, "bash: %s: command not found\n", c.Name)
		return statusNotFound
	case run == nil:
		fmt.Fprintln(c.Stderr, "bash:", c.refuse(path.Base(c.Name)))
		return statusNotFound
	}
	if c.Shell.Began != nil {
		defer c.Shell.Began(argv)()
	}
	err := c.guarded(ctx, run)
	status, isStatus := errors.AsType[Exit](err)
	switch {
	case isStatus || err == nil:
		return status
	case ctx.Err() != nil:
		return statusTerminated
	case errors.Is(err, syscall.EPIPE):
		return statusBrokenPipe
	}
	defer c.missedIn(err)
	return c.Fail(1, "%s", explain(err))
}

// isScriptsOwn reports whether a command's path is one at which a real machine has nothing unless the script has put it there.
func isScriptsOwn(name string) bool {
	return strings.Contains(name, "/") && (isRelative(name) || strings.HasPrefix(name, "/tmp/"))
}

// guarded keeps a bug in one command from ending the platform. The run is then not the script's failure.
func (c *Call) guarded(ctx context.Context, run Command) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = c.NotModelled(fmt.Sprintf("this use of %s (%v)", c.Name, cause))
		}
	}()
	return run(ctx, c)
}

// explain words a file's error as the C library does.
func explain(err error) string {
	failure, ok := err.(*fs.PathError) //nolint:errorlint // A wrapped error has words of its own.
	if !ok {
		return err.Error()
	}
	return failure.Path + ": " + reason(failure)
}

// reason is a file's error without its path, as in "No such file or directory".
func reason(err error) string {
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		err = failure.Err
	}
	letters := []rune(err.Error())
	letters[0] = unicode.ToUpper(letters[0])
	return string(letters)
}

// Fail prints a message under the command's name, and returns the status.
func (c *Call) Fail(status Exit, format string, args ...any) Exit {
	fmt.Fprintf(c.Stderr, "%s: %s\n", c.Name, fmt.Sprintf(format, args...))
	return status
}

// NotModelled fails the command for want of something that the real one has, such as "sed -z".
func (c *Call) NotModelled(what string) error {
	return c.Fail(statusUsage, "%s", c.refuse(what))
}

func (c *Call) refuse(what string) string {
	return c.Shell.refuse(what, record.OnlyLooks(append([]string{c.Name}, c.Args...)))
}

// Omits reports that the command's output lacks something of the real one's.
func (c *Call) Omits(what string) { c.Shell.refuse(what, true) }

// Unknown fails the command for want of a subcommand or a flag.
func (c *Call) Unknown(word string) error { return c.NotModelled(path.Base(c.Name) + " " + word) }

// each goes on after an operand that fails, as the real commands do.
func (c *Call) each(operands []string, do func(operand string) error) error {
	if len(operands) == 0 {
		return errors.New("missing operand")
	}
	var status error
	for _, operand := range operands {
		err := do(operand)
		if errors.Is(err, syscall.EPIPE) {
			return err
		}
		if _, said := errors.AsType[Exit](err); said {
			status = err
		} else if err != nil {
			status = c.Fail(1, "%s", explain(err))
			c.missedIn(err)
		}
	}
	return status
}

func (c *Call) println(line string) error {
	_, err := fmt.Fprintln(c.Stdout, line)
	return err
}

// ReadFile reads a file that the command's arguments name. A dash is standard input.
func (c *Call) ReadFile(name string) ([]byte, error) {
	input, err := c.open(name)
	if err != nil {
		return nil, err
	}
	defer input.Close()
	return io.ReadAll(io.LimitReader(input, Capacity))
}

// open reads a pipe as its content comes, since the command that fills it may never end.
func (c *Call) open(name string) (io.ReadCloser, error) {
	switch {
	case name == "-" || name == "/dev/stdin":
		return io.NopCloser(c.Stdin), nil
	case slices.Contains([]string{nullDevice, "/dev/zero", "/dev/random", "/dev/urandom"}, name), c.pipes.has(name):
		return os.Open(name)
	}
	data, err := c.Shell.Files.ReadFile(c.Shell.Abs(name))
	if err != nil && isKernelFile(c.Shell.Abs(name)) {
		return nil, errors.New(c.Shell.refuse(name, true))
	}
	return io.NopCloser(bytes.NewReader(data)), renamed(err, name)
}

// kernelFile is a file that the kernel would make. /dev/shm and a container's termination log are ordinary files.
var kernelFile = regexp.MustCompile(`^/(proc|sys|dev)(/|$)`)

func isKernelFile(name string) bool {
	return kernelFile.MatchString(name) && name != "/dev/termination-log" && !strings.HasPrefix(name, "/dev/shm/")
}

// WriteFile writes a file that the command's arguments name. A dash is standard output.
func (c *Call) WriteFile(name string, data []byte) error {
	file, err := c.create(name, false)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Close())
}

type unclosed struct{ io.Writer }

func (unclosed) Close() error { return nil }

func (c *Call) create(name string, appending bool) (io.WriteCloser, error) {
	switch name {
	case "-", "/dev/stdout", "/proc/1/fd/1":
		return unclosed{c.Stdout}, nil
	case "/dev/stderr", "/proc/1/fd/2":
		return unclosed{c.Stderr}, nil
	case nullDevice:
		return unclosed{io.Discard}, nil
	}
	if c.pipes.has(name) {
		return os.OpenFile(name, os.O_WRONLY, 0)
	}
	name = c.Shell.Abs(name)
	if isKernelFile(name) {
		return nil, &fs.PathError{Op: "open", Path: name, Err: errors.New(c.Shell.notModelled("writing to " + name))}
	}
	_, missing := c.Shell.Files.Stat(name)
	file, err := c.Shell.Files.Create(name, appending)
	if err != nil || missing == nil || defaultMode&c.Shell.mask == 0 {
		return file, err
	}
	if err := c.Shell.Files.Chmod(name, defaultMode&^c.Shell.mask); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// ReadLine asks for a line, for a command that has a prompt of its own. As in bash, only a terminal shows the prompt.
func (c *Call) ReadLine(prompt string) (string, error) {
	if c.console != nil && !c.redirected() {
		return c.console.readLine(prompt)
	}
	// Reading by the byte leaves the following lines for the next command.
	var line []byte
	for next := make([]byte, 1); len(line) < maxScript; {
		_, err := io.ReadFull(c.Stdin, next)
		if err != nil && len(line) == 0 {
			return "", err
		}
		if err != nil || next[0] == '\n' {
			break
		}
		line = append(line, next[0])
	}
	return strings.TrimSuffix(string(line), "\r"), nil
}

// ReadPassword is ReadLine without an echo.
func (c *Call) ReadPassword(prompt string) (string, error) {
	if c.console != nil && !c.redirected() {
		return c.console.ReadPassword(prompt)
	}
	return c.ReadLine(prompt)
}

// redirected reports whether standard input is a pipe or a file.
func (c *Call) redirected() bool {
	_, empty := c.Stdin.(*strings.Reader)
	return !empty
}
