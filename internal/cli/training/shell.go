package training

import (
	"cmp"
	"context"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/relapse-harness/relapse/internal/cli/terminal"
	"github.com/relapse-harness/relapse/internal/judge/procs"
)

const prompt = "[DRILL] $ "

// shellCommand skips the user's start-up files, which could point kubectl back at their real cluster.
func shellCommand() *exec.Cmd {
	shell, _ := exec.LookPath(os.Getenv("SHELL"))
	switch filepath.Base(shell) {
	case "bash":
		return exec.Command(shell, "--noprofile", "--norc", "-i")
	case "zsh":
		return exec.Command(shell, "-f", "-i")
	case "fish":
		return exec.Command(shell, "--no-config", "--interactive", "--init-command", "function fish_prompt; echo -n '"+prompt+"'; end")
	}
	return exec.Command("/bin/sh", "-i")
}

// runShell gives the shell a terminal and a session of its own, so that all that it starts can be ended with it.
func runShell(ctx context.Context, env []string, dir string) error {
	cmd := shellCommand()
	cmd.Env = append(env, "PS1="+prompt, "PROMPT="+prompt, "PROMPT_COMMAND=", "ENV=", "HISTFILE="+filepath.Join(dir, "history"))
	size, _ := pty.GetsizeFull(os.Stdin)
	inner, err := pty.StartWithSize(cmd, cmp.Or(size, &pty.Winsize{Rows: 40, Cols: 160}))
	if err != nil {
		return err
	}
	defer inner.Close()
	if cooked, err := term.MakeRaw(int(os.Stdin.Fd())); err == nil {
		defer term.Restore(int(os.Stdin.Fd()), cooked) //nolint:errcheck // The terminal has gone if this fails.
	}
	resized, exited, shown := make(chan os.Signal, 1), make(chan struct{}), make(chan struct{})
	signal.Notify(resized, syscall.SIGWINCH)
	defer signal.Stop(resized)
	go func() { _ = cmd.Wait(); close(exited) }()
	go func() { _, _ = io.Copy(os.Stdout, inner); close(shown) }()
	defer func() {
		endSession(cmd.Process.Pid)
		<-exited
		// A process that has left the session may hold the terminal for ever.
		select {
		case <-shown:
		case <-time.After(time.Second):
		}
	}()
	// A write blocks while the shell is not reading, and only the end of its session would free it.
	defer context.AfterFunc(ctx, func() { endSession(cmd.Process.Pid) })()
	for keys := terminal.Keys(); ; {
		select {
		case typed, open := <-keys:
			if !open {
				typed, keys = []byte("\nexit\n"), nil
			}
			_, _ = inner.Write(typed)
		case <-resized:
			_ = pty.InheritSize(os.Stdin, inner)
		case <-exited:
			return ctx.Err()
		}
	}
}

// endSession kills the shell's jobs too, each of which is a process group of its own.
func endSession(session int) {
	for _, pid := range procs.Sharing(unix.Getsid, session) {
		_ = syscall.Kill(pid, syscall.SIGKILL)
	}
}
