package shell

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"maps"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"

	"sigs.k8s.io/yaml"

	"github.com/relapse-harness/relapse/internal/plumbing/confine"
)

// program describes one of the machine's own programs, which only turns files and input into files and output.
type program struct {
	// Flags are those that are modelled, in the notation of programs.yaml.
	Flags string
	// WholeWords says that one dash begins one flag, and not a group of letters.
	WholeWords bool
	// Text says that no argument names a file.
	Text bool
	// Script says that the first operand is no file, unless one of ScriptFlags takes its place.
	Script      bool
	ScriptFlags string
	// Writes says that the program changes files, and WritesWith that it does so with one of these flags.
	Writes     bool
	WritesWith string
	// Recurses says that the program goes below a directory's own entries, and RecursesWith that it does so with one of these flags.
	Recurses     bool
	RecursesWith string
	// DefaultsToHere says that no operand can mean the present directory.
	DefaultsToHere bool
	// Environment says that the program shows the script's variables.
	Environment bool
}

//go:embed programs.yaml
var programTable []byte

var programs = sync.OnceValue(func() (table map[string]program) {
	if err := yaml.UnmarshalStrict(programTable, &table); err != nil {
		panic(fmt.Errorf("read programs.yaml: %w", err))
	}
	return table
})

// Programs lists the real programs that the shell runs.
func Programs() []string { return slices.Sorted(maps.Keys(programs())) }

func init() {
	// On the machine these are shell scripts, or are for a terminal.
	for name, meaning := range map[string]string{
		"egrep": "grep -E", "fgrep": "grep -F", "gunzip": "gzip -d", "zcat": "gzip -dc", "less": "cat", "more": "cat",
	} {
		general[name] = func(ctx context.Context, c *Call) error {
			return c.Exec(ctx, append(strings.Fields(meaning), c.Args...))
		}
	}
}

// systemFiles are what a program needs in order to load. A shell is not among them, so a program cannot start a command line.
var systemFiles = strings.Fields(`/lib /lib64 /usr/lib /usr/lib64 /etc/ld.so.cache /usr/share/zoneinfo /etc/ssl/openssl.cnf
	/etc/pki/tls/openssl.cnf /etc/crypto-policies /usr/share/crypto-policies /dev/zero /dev/random /dev/urandom`)

// programFolders leave out the user's PATH, since what it leads to needs files of its own.
var programFolders = []string{"/usr/bin", "/bin", "/usr/local/bin"}

// findProgram returns "" for a missing program.
func findProgram(name string) string {
	for _, dir := range programFolders {
		if found, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
			return found
		}
	}
	return ""
}

// invocation is one run of a real program, on copies of the files that its arguments name.
type invocation struct {
	*Call
	program
	name, binary string
	arguments    []argument
	scratch      *scratch
	// helpers are the programs that it may start.
	helpers []string
	// moved has mv's sources.
	moved []string
}

// runProgram is the command of every real program.
func runProgram(ctx context.Context, c *Call) error {
	name := path.Base(c.Name)
	binary := findProgram(name)
	// In a container, /bin has only links to relapse itself.
	if binary == "" || c.Shell.inContainer && path.Dir(binary) == "/bin" {
		return c.Fail(statusNotFound, "%s", c.refuse(name+", which is not installed where relapse runs,"))
	}
	if c.Shell.inContainer {
		cmd := exec.CommandContext(ctx, binary, c.Args...)
		cmd.Args[0], cmd.Dir, cmd.Env = name, c.Shell.Dir, c.Shell.Env
		return c.runProcess(ctx, cmd, "", (*exec.Cmd).Start)
	}
	tool, err := c.NewTool()
	if err != nil {
		return err
	}
	defer tool.Close()
	in := &invocation{Call: c, program: programs()[name], name: name, binary: binary, scratch: newScratch(tool)}
	return in.dispatch(ctx)
}

// parseAndRun calls prepare, if there is one, between reading the arguments and copying the files.
func (in *invocation) parseAndRun(ctx context.Context, prepare func(*invocation) error) error {
	if err := in.parse(); err != nil {
		return err
	}
	outputs := in.outputs()
	if prepare != nil {
		if err := prepare(in); err != nil {
			return err
		}
	}
	if err := in.stageArguments(); err != nil {
		return err
	}
	status := in.run(ctx)
	if status != nil {
		in.missedOperands(outputs)
	} else {
		in.passedOver()
	}
	in.listed()
	return status
}

func (in *invocation) writes() bool { return in.Writes || in.has(in.WritesWith) }

// run starts the program on what has been staged, and applies what it changed to the host's files.
func (in *invocation) run(ctx context.Context) error {
	in.showReserved()
	if err := in.showDenied(); err != nil {
		return err
	}
	in.scratch.mask = in.newFileMask()
	in.scratch.renames = in.name == "mv" || in.name == "sed"
	if err := in.scratch.seal(); err != nil {
		return fmt.Errorf("copy files for %s: %w", in.name, err)
	}
	status := in.start(ctx, *in.Call)
	if errors.Is(status, confine.ErrUnavailable) {
		return in.NotModelled(in.name + ", which cannot be confined where relapse runs,")
	}
	// The program has none of root's privileges.
	if locked := in.scratch.locked(in.writes()); status != nil && locked != "" {
		in.Shell.notModelled("access to " + locked + " in spite of its mode")
	}
	if !in.writes() {
		return status
	}
	err := in.scratch.writeBack()
	if errors.Is(err, syscall.ENOSPC) && in.name == "mv" {
		return in.NotModelled("mv on a full disk")
	}
	return cmp.Or(err, status)
}

// start runs the program, confined, with a call's arguments and streams.
func (in *invocation) start(ctx context.Context, c Call) error {
	files := confine.Files{Read: slices.Concat(systemFiles, in.helpers, []string{in.binary}), Write: []string{nullDevice, string(in.pipes)}}
	if folder := string(in.scratch.folder); in.writes() {
		files.Write = append(files.Write, folder)
	} else {
		files.Read = append(files.Read, folder)
	}
	cmd := exec.CommandContext(ctx, in.binary, c.Args...)
	cmd.Args[0], cmd.Dir, cmd.Env = in.name, in.scratch.real(in.Shell.Dir), in.environment()
	return c.runProcess(ctx, cmd, in.scratch.root(), func(cmd *exec.Cmd) error { return confine.StartOffline(cmd, files) })
}

var (
	localeVariable = regexp.MustCompile(`^(TZ|LANG|LC_[A-Z]+)=`)
	// loaderVariable would make the C library load code of the script's choice.
	loaderVariable = regexp.MustCompile(`^(LD_\w+|GCONV_PATH|GLIBC_TUNABLES|LOCPATH|NLSPATH)=`)
)

// environment has none of the machine's variables. Of two entries with one name, the later counts.
func (in *invocation) environment() []string {
	env := []string{"TZ=UTC", "PATH=/usr/bin:/bin"}
	if in.writes() {
		env = append(env, "TMPDIR="+in.scratch.real(in.tempDir()))
	}
	for _, pair := range in.Shell.Env {
		if localeVariable.MatchString(pair) || in.Environment && !loaderVariable.MatchString(pair) {
			env = append(env, pair)
		}
	}
	return env
}

func (in *invocation) tempDir() string {
	if dir := in.Shell.Getenv("TMPDIR"); dir != "" {
		return in.Shell.Abs(dir)
	}
	return "/tmp"
}

// Output runs another command, and returns what it printed. Its errors are dropped.
func (c Call) Output(ctx context.Context, argv ...string) (string, Exit) {
	var output strings.Builder
	c.Stdin, c.Stdout, c.Stderr = strings.NewReader(""), &output, io.Discard
	status := c.Exec(ctx, argv)
	return output.String(), status
}
