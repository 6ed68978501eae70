package realnode

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/user"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/creack/pty"

	"github.com/relapse-harness/relapse/internal/plumbing/confine"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/internal/protocol/self"
)

const searchPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// session is a command and all that it starts.
type session struct {
	cmd    *exec.Cmd
	events chan Event
	trail  trail
	// stdin and the outputs are the agent's ends. With a terminal, all are one file.
	stdin, stdout, stderr *os.File
	exited                atomic.Bool
	// unitsBefore are the transient units that the session found.
	unitsBefore []string
}

func (a *agent) open(login Login) (*session, error) {
	s := &session{events: make(chan Event, 64), unitsBefore: transientUnits()}
	s.trail = trail{files: &a.files, report: func(file File) { s.events <- Event{Changed: &file} }}
	account, err := a.account(login.User, s)
	if err != nil {
		return nil, fmt.Errorf("log in as %s: %w", login.User, err)
	}
	s.cmd = command(login, account)
	theirs, err := s.connect(login.Terminal)
	defer closeAll(theirs...)
	if err != nil {
		return nil, fmt.Errorf("connect the session's streams: %w", err)
	}
	ended := make(chan struct{})
	tracer := confine.Tracer{
		Runs: s.runs, Changes: s.changes, Ended: func() { close(ended) },
		Refused: func(action string) { s.events <- Event{Limit: sharedKernel(action)} },
	}
	if err := tracer.Start(func() error { return shield(login.Kubeconfig) }, s.cmd.Start); err != nil {
		closeAll(s.stdin, s.stdout, s.stderr)
		return nil, fmt.Errorf("start the session: %w", err)
	}
	go s.follow(ended, !login.SFTP)
	return s, nil
}

func closeAll(files ...*os.File) {
	for _, file := range files {
		file.Close()
	}
}

// account makes one if need be, since a runbook logs in under whatever name its site uses.
func (a *agent) account(name string, s *session) (*user.User, error) {
	a.accounts.Lock()
	defer a.accounts.Unlock()
	if account, err := user.Lookup(name); err == nil {
		return account, nil
	}
	before := a.files.list()
	output, err := exec.Command("useradd", "--create-home", "--shell", "/bin/bash", "--no-user-group", "--", name).CombinedOutput()
	if err != nil {
		return nil, fmt.Errorf("make the account: %s", cmp.Or(text.LastLine(string(output)), err.Error()))
	}
	s.events <- Event{Made: changedSince(before, a.files.list())}
	return user.Lookup(name)
}

func command(login Login, account *user.User) *exec.Cmd {
	cmd := exec.Command("/bin/bash")
	switch {
	case login.SFTP:
		cmd.Path, cmd.Args = "/proc/self/exe", []string{fileServer, self.NodeFiles}
	case login.Command == "":
		cmd.Args = []string{"-bash"}
	default:
		cmd.Args = []string{"bash", "-c", login.Command}
	}
	cmd.Env = []string{
		"PATH=" + searchPath, "HOME=" + account.HomeDir, "USER=" + account.Username, "LOGNAME=" + account.Username,
		"SHELL=/bin/bash", "LANG=C.UTF-8",
	}
	if login.Terminal != nil {
		cmd.Env = append(cmd.Env, "TERM="+login.Terminal.Name)
	}
	if login.Kubeconfig != nil {
		// The scenario's own command stays out of what ps shows to the remediation.
		cmd.Args = []string{"bash", "-c", `eval "$STEP"`}
		cmd.Env = append(cmd.Env, "STEP="+login.Command, "KUBECONFIG="+ownKubeconfig)
	}
	if info, err := os.Stat(account.HomeDir); err == nil && info.IsDir() {
		cmd.Dir = account.HomeDir
	}
	// They come from /etc/passwd.
	uid, _ := strconv.ParseUint(account.Uid, 10, 32)
	gid, _ := strconv.ParseUint(account.Gid, 10, 32)
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Setsid: true, Setctty: login.Terminal != nil, Credential: &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)},
	}
	return cmd
}

// connect returns the command's ends of its streams.
func (s *session) connect(terminal *Terminal) ([]*os.File, error) {
	if terminal != nil {
		ours, theirs, err := pty.Open()
		if err != nil {
			return nil, err
		}
		s.stdin, s.stdout = ours, ours
		s.cmd.Stdin, s.cmd.Stdout, s.cmd.Stderr = theirs, theirs, theirs
		return []*os.File{theirs}, errors.Join(s.take(input{Resize: terminal}), s.giveToUser(theirs))
	}
	stdin, toStdin, inErr := os.Pipe()
	fromStdout, stdout, outErr := os.Pipe()
	fromStderr, stderr, errErr := os.Pipe()
	s.stdin, s.stdout, s.stderr = toStdin, fromStdout, fromStderr
	s.cmd.Stdin, s.cmd.Stdout, s.cmd.Stderr = stdin, stdout, stderr
	return []*os.File{stdin, stdout, stderr}, errors.Join(inErr, outErr, errErr, s.giveToUser(stdin, stdout, stderr))
}

// giveToUser lets the user open /dev/stdout and its like.
func (s *session) giveToUser(streams ...*os.File) (err error) {
	for _, stream := range streams {
		err = errors.Join(err, stream.Chown(int(s.cmd.SysProcAttr.Credential.Uid), -1))
	}
	return err
}

func (s *session) hasTerminal() bool { return s.stdin == s.stdout }

func (s *session) take(in input) error {
	if in.Resize != nil {
		return pty.Setsize(s.stdin, &pty.Winsize{Cols: uint16(in.Resize.Width), Rows: uint16(in.Resize.Height)})
	}
	if _, err := s.stdin.Write(in.Data); err != nil || !in.End || s.hasTerminal() {
		return err
	}
	return s.stdin.Close()
}

func (s *session) hangUp() error {
	if s.exited.Load() {
		return nil
	}
	return syscall.Kill(-s.cmd.Process.Pid, syscall.SIGHUP)
}

// follow sends the session's events, up to the last. As with sshd, the command is over once it has ended and its output is closed.
func (s *session) follow(ended <-chan struct{}, isText bool) {
	var copying sync.WaitGroup
	copying.Go(func() { s.pass(s.stdout, isText, func(data []byte) Event { return Event{Stdout: data} }) })
	if !s.hasTerminal() {
		copying.Go(func() { s.pass(s.stderr, isText, func(data []byte) Event { return Event{Stderr: data} }) })
	}
	// A shell that stays open can write a file, and start no program that would have it settled.
	settled := make(chan struct{})
	go func() {
		defer close(settled)
		for over := false; !over; s.trail.settle() {
			select {
			case <-ended:
				over = true
			case <-time.After(250 * time.Millisecond):
			}
		}
	}()
	_ = s.cmd.Wait() // Its state says how it ended.
	copying.Wait()
	s.exited.Store(true)
	closeAll(s.stdin, s.stdout, s.stderr)
	s.trail.settle()
	status := s.cmd.ProcessState.ExitCode()
	if status < 0 {
		status = 255 // That is what ssh gives for a signal.
	}
	left := slices.DeleteFunc(transientUnits(), func(unit string) bool { return slices.Contains(s.unitsBefore, unit) })
	s.events <- Event{Transient: left, Status: &status}
	<-settled
	s.events <- Event{Last: true}
}

func (s *session) pass(output io.Reader, isText bool, event func([]byte) Event) {
	buffer, search := make([]byte, 64<<10), missingPrograms{isInstalled: isInstalled}
	for {
		n, err := output.Read(buffer)
		if err != nil {
			return
		}
		s.events <- event(bytes.Clone(buffer[:n]))
		if !isText {
			continue
		}
		for _, limit := range search.in(buffer[:n]) {
			s.events <- Event{Limit: &limit}
		}
	}
}

func isInstalled(program string) bool {
	_, err := exec.LookPath(program)
	return err == nil
}

func (s *session) runs(argv []string) bool {
	s.trail.settle()
	limit, refused := limitOf(argv)
	if refused {
		s.events <- Event{Limit: limit}
	} else if argv[0] != fileServer {
		s.events <- Event{Command: argv, Acts: actsOf(argv, hasUnit, runningContainers), Limit: limit}
	}
	return !refused
}

func (s *session) changes(thread int, paths ...string) {
	if limit := limitOfWrite(paths[0]); limit != nil {
		s.events <- Event{Limit: limit}
	}
	s.trail.expect(thread, paths...)
}
