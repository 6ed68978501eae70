package hosts

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"syscall"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/interp"
	"mvdan.cc/sh/v3/syntax"

	"github.com/relapse-harness/relapse/internal/protocol/record"
)

// session is one login.
type session struct {
	host *Host
	// login is the user that it began as.
	user, login string
	// dir is where the shell starts, if not at the root.
	dir string
	// operator is false for the platform's own commands.
	operator       bool
	stdout, stderr io.Writer
	input          input
}

func (s *session) changed(verb, resource, name, summary string) {
	if s.operator {
		s.host.fleet.Record(record.Record{
			System: record.Host, Verb: verb, Resource: resource, Namespace: s.host.Name, Name: name, Summary: s.host.Name + ": " + summary,
		})
	}
}

// ownedByRoot has the system's own file information, without which test -O panics.
type ownedByRoot struct{ fs.FileInfo }

func (ownedByRoot) Sys() any { return &syscall.Stat_t{} }

func (s *session) runner(stdin io.Reader) (*interp.Runner, error) {
	stat := func(_ context.Context, name string, _ bool) (fs.FileInfo, error) {
		info, err := s.host.tree().Stat(treePath(name))
		return ownedByRoot{info}, err
	}
	runner, err := interp.New(
		interp.Dir("/"), interp.StdIO(stdin, s.stdout, s.stderr),
		// The interpreter makes and opens real files in its first TMPDIR, so that must be no directory.
		interp.Env(expand.ListEnviron("TMPDIR="+os.DevNull)),
		interp.CallHandler(divert),
		interp.ExecHandlers(func(interp.ExecHandlerFunc) interp.ExecHandlerFunc { return s.exec }),
		interp.StatHandler(stat),
		interp.AccessHandler(func(ctx context.Context, name string, _ interp.AccessMode) error {
			_, err := stat(ctx, name, true)
			return err
		}),
		interp.ReadDirHandler2(func(_ context.Context, name string) ([]fs.DirEntry, error) {
			return s.host.tree().ReadDir(treePath(name))
		}),
		interp.OpenHandler(func(ctx context.Context, name string, flag int, _ fs.FileMode) (io.ReadWriteCloser, error) {
			hc := interp.HandlerCtx(ctx)
			switch name = absolute(hc.Dir, name); name {
			case "/dev/stdout":
				return stream{hc.Stdout}, nil
			case "/dev/stderr":
				return stream{hc.Stderr}, nil
			}
			return s.open(name, flag)
		}))
	if err != nil {
		return nil, err
	}
	runner.Dir = cmp.Or(s.dir, "/")
	runner.Reset()
	runner.Env = expand.ListEnviron("HOME=/root", "USER="+s.user, "PATH=/var/vcap/bosh/bin")
	runner.Reset()
	return runner, nil
}

// divert replaces the builtins that would look at the real machine's files.
func divert(_ context.Context, args []string) ([]string, error) {
	call := args
	for len(call) > 1 && (call[0] == "builtin" || call[0] == "command" || call[0] == "--") {
		call = call[1:]
	}
	switch {
	case call[0] == "pwd":
		return call[:1], nil
	case call[0] == "type" && len(call) > 1 && !strings.HasPrefix(call[1], "-"):
		return append([]string{"which", "--describe"}, call[1:]...), nil
	case call[0] == "type", len(call) < len(args) && strings.HasPrefix(call[0], "-") && strings.ContainsAny(call[0], "vV"):
		return append([]string{"which"}, operands(call[1:])...), nil
	}
	return args, nil
}

func (s *session) exec(ctx context.Context, args []string) error {
	hc := interp.HandlerCtx(ctx)
	c := &Call{Stdin: strings.NewReader(""), Stdout: hc.Stdout, Stderr: hc.Stderr, Host: s.host, dir: hc.Dir, session: s}
	if hc.Stdin != nil {
		c.Stdin = hc.Stdin
	}
	if code := c.run(ctx, args); code != 0 {
		return interp.ExitStatus(code)
	}
	return nil
}

// run starts another command with the same streams.
func (c Call) run(ctx context.Context, args []string) Exit {
	c.name, c.Args = args[0], args[1:]
	run := c.Host.command(c.name)
	if run == nil {
		fmt.Fprintf(c.Stderr, "bash: %s: command not found\n", c.name)
		return 127
	}
	err := run(ctx, &c)
	if code, ok := errors.AsType[Exit](err); ok || err == nil {
		return code
	}
	fmt.Fprintf(c.Stderr, "%s: %v\n", c.name, err)
	return 1
}

// script interprets source in a shell of its own and returns its status.
func (s *session) script(ctx context.Context, source string, stdin io.Reader) int {
	runner, err := s.runner(stdin)
	if err != nil {
		return s.status(err)
	}
	file, err := parse(source)
	if err != nil {
		return s.status(err)
	}
	return s.status(runner.Run(ctx, file))
}

// interact reads commands until exit or the end of the input.
func (s *session) interact(ctx context.Context) (status int) {
	runner, err := s.runner(nil)
	if err != nil {
		return s.status(err)
	}
	sign := "$"
	if s.user == "root" {
		sign = "#"
	}
	var source string
	for {
		prompt := fmt.Sprintf("%s@%s:%s%s ", s.user, s.host.Name, cmp.Or(runner.Dir, "/"), sign)
		if source != "" {
			prompt = "> "
		}
		line, err := s.input.line(prompt)
		if err != nil {
			return status
		}
		source += line + "\n"
		file, err := parse(source)
		if syntax.IsIncomplete(err) {
			continue
		}
		if source = ""; err != nil {
			status = s.status(err)
			continue
		}
		for _, statement := range file.Stmts {
			if status = s.status(runner.Run(ctx, statement)); runner.Exited() {
				return status
			}
		}
	}
}

func (s *session) status(err error) int {
	if code, ok := errors.AsType[interp.ExitStatus](err); ok || err == nil {
		return int(code)
	}
	fmt.Fprintln(s.stderr, "bash:", err)
	return 2
}

// parse refuses process substitution, for which the interpreter needs real named pipes.
func parse(source string) (*syntax.File, error) {
	file, err := syntax.NewParser().Parse(strings.NewReader(source), "")
	if err != nil {
		return nil, err
	}
	for node := range syntax.Preorder(file) {
		if _, ok := node.(*syntax.ProcSubst); ok {
			return nil, errors.New("process substitution is not available on this host")
		}
	}
	return file, nil
}
