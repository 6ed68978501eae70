// Package shell is the one shell of the simulated hosts and of pods. It has bash's grammar, and files and a network
// of its own. Tools such as sed and tar are the machine's own programs, which run confined on copies of the files that their
// arguments name. Only the commands that run other commands or use the virtual network are written here.
package shell

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path"
	"slices"
	"strings"

	"k8s.io/client-go/rest"

	"github.com/relapse-harness/relapse/internal/protocol/record"
)

// Shell is what a command can reach. Only Files is required.
type Shell struct {
	Hostname string
	// User is root by default, and Dir is the root directory.
	User, Dir string
	// Env has the form NAME=value.
	Env   []string
	Files FS
	// Dial resolves names. Without it, the network is unreachable.
	Dial       func(ctx context.Context, network, address string) (net.Conn, error)
	LookupHost func(ctx context.Context, name string) ([]string, error)
	Listen     func(port uint16) (net.Listener, error)
	// Kube is the identity that kubectl has.
	Kube *rest.Config
	// Commands finds the machine's own programs, which hide the general ones. It returns nil for any other name.
	Commands func(name string) Command
	// Absent are the commands that the real machine lacks too, so that calling one is the script's own mistake.
	Absent []string
	// NeverHad, if set, says whether a missing file is one that the real machine may have.
	NeverHad func(name string) bool
	// Partial is set together with NeverHad, and says whether the real machine may have more in a directory.
	Partial func(dir string) bool
	// Omitted is set together with NeverHad, and is told of an answer that is incomplete for that reason.
	Omitted func(sentence string)
	// Began, if set, is told of each command that is run, and returns the function to call when that has ended.
	Began func(argv []string) (ended func())
	// Typing, if set, is called before a shell that reads its commands from its input runs a line. It takes as long as a person would.
	Typing func(ctx context.Context)
	// NotModelled is told when a script needs something real that the shell lacks.
	NotModelled func(sentence string)
	// Refused, if set, is told instead when a command fails for that reason, or when all that it lacks is some of its output.
	Refused func(sentence string, onlyLooks bool)
	// Where ends that sentence, as in "on vcenter". It is "in a pod" by default.
	Where string

	// mask is the umask, if a script has set one.
	mask fs.FileMode
	// inContainer says that the files are real, and that a container confines the programs.
	inContainer bool
}

// Streams are a command's input and output.
type Streams struct {
	// Stdin may be nil.
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Terminal says that a person is typing, who gets prompts, line editing and Ctrl-C.
	Terminal bool
	// Size, if set, gives the terminal's present size.
	Size func() (columns, rows int)
}

// The statuses that shells give by convention.
const (
	statusUsage       = 2
	statusNotRunnable = 126
	statusNotFound    = 127
	statusSignalled   = 128
	statusInterrupted = 130
	statusBrokenPipe  = 141
	statusTerminated  = 143
)

// Run runs a container's command and returns its status. The end of ctx stands for SIGTERM. Background jobs end with the command.
func (s Shell) Run(ctx context.Context, argv []string, streams Streams) int {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	pipes := s.newPipeFolder()
	defer pipes.remove()
	return s.run(ctx, argv, streams, pipes)
}

// Login is Run for a host, where background jobs go on until ctx ends.
func (s Shell) Login(ctx context.Context, argv []string, streams Streams) int {
	pipes := s.newPipeFolder()
	context.AfterFunc(ctx, pipes.remove)
	return s.run(ctx, argv, streams, pipes)
}

func (s Shell) run(ctx context.Context, argv []string, streams Streams, pipes pipeFolder) int {
	defer pipes.drain(ctx)
	s.User, s.Dir = cmp.Or(s.User, "root"), path.Clean("/"+s.Dir)
	_ = s.Files.Mkdir("/tmp") // A read-only root has none, as in a real container.
	c := &Call{Shell: s, Stdin: strings.NewReader(""), Stdout: streams.Stdout, Stderr: streams.Stderr, pipes: pipes}
	switch {
	case streams.Stdin != nil && streams.Terminal:
		c.console = newConsole(streams)
		c.Stdout, c.Stderr = c.console, c.console
		ctx = c.console.foreground(ctx)
	case streams.Stdin != nil:
		// The interpreter and a command's own prompt must read one pipe, or one would swallow the other's lines.
		r, w, err := os.Pipe()
		if err != nil {
			fmt.Fprintln(streams.Stderr, "bash:", err)
			return statusUsage
		}
		defer r.Close()
		defer context.AfterFunc(ctx, func() { w.Close() })()
		go func() {
			_, _ = io.Copy(w, streams.Stdin) // The command may end before its input does.
			w.Close()
		}()
		c.Stdin = r
	}
	c.remarks = c.Stderr
	return int(c.Exec(ctx, argv))
}

// Has reports whether there is something to run for a command line. A missing command is reported as not modelled.
func (s Shell) Has(argv ...string) bool {
	name := argv[0]
	s.Dir = cmp.Or(s.Dir, "/")
	found := s.find(name) != nil
	if !found && !isScriptsOwn(name) && !slices.Contains(s.Absent, path.Base(name)) {
		s.refuse(path.Base(name), record.OnlyLooks(argv))
	}
	return found
}

// Getenv reads a variable of the environment.
func (s Shell) Getenv(name string) string {
	for _, pair := range slices.Backward(s.Env) {
		if value, ok := strings.CutPrefix(pair, name+"="); ok {
			return value
		}
	}
	return ""
}

// Abs makes a name absolute and clean.
func (s Shell) Abs(name string) string {
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join("/", s.Dir, name)
}

func (s Shell) isDir(name string) bool {
	info, err := s.Files.Stat(s.Abs(name))
	return err == nil && info.IsDir()
}

func (s Shell) notModelled(what string) string {
	sentence := what + " is not modelled " + cmp.Or(s.Where, "in a pod")
	if s.NotModelled != nil {
		s.NotModelled(sentence)
	}
	return sentence
}

func (s Shell) refuse(what string, onlyLooks bool) string {
	if s.Refused != nil {
		s.NotModelled = func(sentence string) { s.Refused(sentence, onlyLooks) }
	}
	return s.notModelled(what)
}

// InContainer runs a command as the process of a real container, with that container's files, network and service account.
func InContainer(ctx context.Context, argv []string) int {
	s := Shell{
		Env: os.Environ(), Files: Disk("/"), inContainer: true,
		Dial: (&net.Dialer{}).DialContext, LookupHost: net.DefaultResolver.LookupHost,
		Listen: func(port uint16) (net.Listener, error) { return net.Listen("tcp", fmt.Sprintf(":%d", port)) },
	}
	// A container works without any of these.
	s.Hostname, _ = os.Hostname()
	s.Dir, _ = os.Getwd()
	s.Kube, _ = rest.InClusterConfig()
	return s.Run(ctx, argv, Streams{Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr})
}
