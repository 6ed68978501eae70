package shell

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/interp"
	"mvdan.cc/sh/v3/syntax"
)

func init() { register(map[string]Command{"sh": bash, "bash": bash, "ash": bash, "dash": bash}) }

// trapLimit is how long a script's handler for SIGTERM may run.
const trapLimit = 30 * time.Second

// interpreter is one running shell.
type interpreter struct {
	*interp.Runner
	call *Call
	// onTerm is the script's trap for SIGTERM, which the library does not have.
	onTerm atomic.Pointer[string]
}

func bash(ctx context.Context, c *Call) error {
	var options []string
	var inline, fromStdin bool
	args := c.Args
	for len(args) > 0 && len(args[0]) > 1 && strings.HasPrefix(args[0], "-") {
		option := args[0]
		args = args[1:]
		if option == "--" {
			break
		}
		if slices.Contains([]string{"--login", "--noprofile", "--norc"}, option) {
			continue
		}
		if strings.HasPrefix(option, "--") {
			return c.Unknown(option)
		}
		for _, letter := range option[1:] {
			switch {
			case letter == 'c':
				inline = true
			case letter == 's':
				fromStdin = true
			case letter == 'o' && len(args) > 0:
				options, args = append(options, "-o", args[0]), args[1:]
			case letter != 'l' && letter != 'i':
				options = append(options, "-"+string(letter))
			}
		}
	}
	options = append(options, "--")
	switch {
	case inline && len(args) == 0:
		return c.Fail(statusUsage, "-c: option requires an argument")
	case inline && len(args) == 1:
		return c.interpret(ctx, args[0], "bash", options)
	case inline:
		return c.interpret(ctx, args[0], args[1], append(options, args[2:]...))
	case fromStdin || len(args) == 0:
		return c.interact(ctx, append(options, args...))
	}
	source, err := c.ReadFile(args[0])
	if err != nil {
		defer c.missedIn(err)
		return c.Fail(statusNotFound, "%s", explain(err))
	}
	return c.interpret(ctx, string(source), args[0], append(options, args[1:]...))
}

// interpret runs source in a shell of its own. name is $0, and params are as for the builtin set.
func (c *Call) interpret(ctx context.Context, source, name string, params []string) error {
	in, err := c.newInterpreter(params)
	if err != nil {
		return c.status(err)
	}
	file, err := c.parse(source, name)
	if err != nil {
		return c.status(err)
	}
	err = in.Run(ctx, file)
	if ctx.Err() != nil {
		return in.terminate(ctx)
	}
	return c.status(err)
}

// terminate runs the script's trap for SIGTERM, if it has one.
func (in *interpreter) terminate(ctx context.Context) Exit {
	trap := in.onTerm.Load()
	if trap == nil {
		return statusTerminated
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), trapLimit)
	defer cancel()
	file, err := in.call.parse(*trap, "")
	if err != nil {
		return in.call.status(err)
	}
	return in.call.status(in.Run(ctx, file))
}

// interact reads commands until exit or the end of the input.
func (c *Call) interact(ctx context.Context, params []string) error {
	in, err := c.newInterpreter(params)
	if err != nil {
		return c.status(err)
	}
	var status Exit
	var source string
	for ctx.Err() == nil {
		line, err := c.ReadLine(in.prompt(source != ""))
		if err != nil {
			if source != "" {
				return c.Fail(statusUsage, "syntax error: unexpected end of file")
			}
			return c.status(in.Run(ctx, exitWith(status)))
		}
		source += line + "\n"
		file, err := c.parse(source, "")
		if syntax.IsIncomplete(err) || strings.HasSuffix(line, `\`) {
			continue
		}
		source = ""
		if err != nil {
			status = c.status(err)
			continue
		}
		if c.Shell.Typing != nil {
			c.Shell.Typing(ctx)
		}
		for _, statement := range file.Stmts {
			var exited bool
			status, exited = in.runTyped(ctx, statement)
			if exited {
				return status
			}
		}
	}
	return Exit(statusTerminated)
}

// exitWith is a script that only exits, which runs the trap for EXIT.
func exitWith(status Exit) *syntax.File {
	return &syntax.File{Stmts: statements(fmt.Sprintf("exit %d", status))}
}

func (in *interpreter) runTyped(ctx context.Context, statement *syntax.Stmt) (status Exit, exited bool) {
	if in.call.console != nil {
		ctx = in.call.console.foreground(ctx)
	}
	err := in.Run(ctx, statement)
	if ctx.Err() != nil {
		return statusInterrupted, false
	}
	return in.call.status(err), in.Exited()
}

func (in *interpreter) prompt(continued bool) string {
	if continued {
		return "> "
	}
	s, sign := in.call.Shell, "$"
	if s.User == "root" {
		sign = "#"
	}
	dir := in.Dir
	if rest, ok := strings.CutPrefix(dir+"/", Home(s.User)+"/"); ok {
		dir = path.Join("~", rest)
	}
	return fmt.Sprintf("%s@%s:%s%s ", s.User, s.Hostname, dir, sign)
}

func (c *Call) status(err error) Exit {
	if code, ok := errors.AsType[interp.ExitStatus](err); ok || err == nil {
		return Exit(code)
	}
	fmt.Fprintln(c.Stderr, "bash:", err)
	return statusUsage
}

// parse refuses the redirections that the interpreter lacks. It also gives the last command of a pipeline a subshell, as bash does.
func (c *Call) parse(source, name string) (*syntax.File, error) {
	file, err := syntax.NewParser().Parse(strings.NewReader(source), name)
	if err != nil {
		return nil, err
	}
	c.checkSyntax(file)
	for node := range syntax.Preorder(file) {
		c.correct(node)
		switch node := node.(type) {
		case *syntax.Redirect:
			if node.N != nil && !slices.Contains([]string{"0", "1", "2"}, node.N.Value) || node.Op == syntax.RdrInOut {
				return nil, errors.New(c.Shell.notModelled("a redirection of anything but the three standard streams"))
			}
		case *syntax.ProcSubst:
			c.pipes.create()
		case *syntax.BinaryCmd:
			if node.Op == syntax.Pipe || node.Op == syntax.PipeAll {
				node.Y = &syntax.Stmt{Position: node.Y.Position, Cmd: &syntax.Subshell{Stmts: []*syntax.Stmt{node.Y}}}
			}
		}
	}
	return file, nil
}

func (c *Call) newInterpreter(params []string) (*interpreter, error) {
	s, in := c.Shell, &interpreter{call: c}
	var stdin io.Reader
	if c.redirected() {
		stdin = c.Stdin
	}
	var err error
	in.Runner, err = interp.New(
		interp.Dir("/"), interp.StdIO(stdin, c.Stdout, c.Stderr), interp.Params(params...),
		// The interpreter makes and opens real files in its first TMPDIR, which must never be one of the machine's own directories.
		interp.Env(expand.ListEnviron("TMPDIR="+cmp.Or(string(c.pipes), os.DevNull))),
		interp.CallHandler(in.divert),
		interp.ExecHandlers(func(interp.ExecHandlerFunc) interp.ExecHandlerFunc { return in.exec }),
		interp.OpenHandler(in.open),
		interp.StatHandler(func(_ context.Context, name string, _ bool) (fs.FileInfo, error) {
			c.tested(s.Abs(name))
			return s.Files.Stat(s.Abs(name))
		}),
		interp.ReadDirHandler2(func(_ context.Context, name string) ([]fs.DirEntry, error) { return c.matchIn(s.Abs(name)) }),
		interp.AccessHandler(func(_ context.Context, name string, mode interp.AccessMode) error {
			c.tested(s.Abs(name))
			return s.access(s.Abs(name), fs.FileMode(mode))
		}))
	if err != nil {
		return nil, err
	}
	in.Dir = s.Dir
	in.Reset()
	id := fmt.Sprint(userID(s.User))
	defaults := []string{"HOME=" + Home(s.User), "HOSTNAME=" + s.Hostname, "PATH=" + defaultPath}
	in.Env = expand.ListEnviron(slices.Concat(defaults, s.Env, []string{"USER=" + s.User, "UID=" + id, "EUID=" + id, "GID=" + id})...)
	in.Reset()
	return in, nil
}

// These are X_OK and W_OK of access(2).
const accessExecute, accessWrite = 1, 2

// access is access(2). Even root can run only a file that somebody may run.
func (s Shell) access(name string, needed fs.FileMode) error {
	info, err := s.Files.Stat(name)
	if err != nil {
		return err
	}
	if needed == accessExecute && info.Mode()&0o111 == 0 {
		return pathError("access", name, syscall.EACCES)
	}
	if files, ok := s.Files.(Accountable); ok {
		return files.Access(name, needed)
	}
	return nil
}

func userID(user string) int {
	if user == Root.User {
		return 0
	}
	return 1000
}

// child is the call of a command that the interpreter starts.
func (in *interpreter) child(ctx context.Context) *Call {
	state := interp.HandlerCtx(ctx)
	c := new(*in.call)
	c.Stdin, c.Stdout, c.Stderr = strings.NewReader(""), state.Stdout, state.Stderr
	if state.Stdin != nil {
		c.Stdin = state.Stdin
	}
	c.Shell.Dir, c.Shell.Env = cmp.Or(state.Dir, "/"), nil
	if mask, ok := c.Shell.strictMask(state.Env.Get(maskVariable).String()); ok {
		c.Shell.mask = mask
	}
	// Each can name a variable once for every scope that has it.
	for name := range state.Env.Each {
		if variable := state.Env.Get(name); variable.Exported && variable.IsSet() {
			c.Shell.Env = append(c.Shell.Env, name+"="+variable.String())
		}
	}
	slices.Sort(c.Shell.Env)
	c.Shell.Env = slices.Compact(c.Shell.Env)
	return c
}

func (in *interpreter) exec(ctx context.Context, args []string) error {
	if status := in.child(ctx).Exec(ctx, args); status != 0 {
		return interp.ExitStatus(status)
	}
	return nil
}

type redirection struct {
	io.Reader
	io.WriteCloser
}

func (in *interpreter) open(ctx context.Context, name string, flag int, _ fs.FileMode) (io.ReadWriteCloser, error) {
	c := in.child(ctx)
	// The interpreter stops the whole script on any error but a path's.
	failed := func(err error) (io.ReadWriteCloser, error) {
		return nil, &fs.PathError{Op: "bash:", Path: name, Err: errors.New(reason(err))}
	}
	if address, ok := strings.CutPrefix(name, "/dev/tcp/"); ok {
		conn, err := c.dial(ctx, "tcp", path.Dir(address)+":"+path.Base(address))
		if err != nil {
			return failed(err)
		}
		return conn, nil
	}
	if flag&(os.O_WRONLY|os.O_RDWR) == 0 {
		input, err := c.open(name)
		if err != nil {
			c.missedIn(err)
			return failed(err)
		}
		if file, ok := input.(*os.File); ok {
			return file, nil
		}
		if name == "-" || name == "/dev/stdin" {
			return redirection{input, unclosed{io.Discard}}, nil
		}
		file, err := c.pipes.seekable(input)
		if err != nil {
			return failed(err)
		}
		return file, nil
	}
	file, err := c.create(name, flag&os.O_APPEND != 0)
	if err != nil {
		c.Missed(path.Dir(name))
		return failed(err)
	}
	return redirection{strings.NewReader(""), file}, nil
}
