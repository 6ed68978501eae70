package training

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/creack/pty"
	"golang.org/x/term"

	"github.com/relapse-harness/relapse/batch/terminal"
	"github.com/relapse-harness/relapse/internal/judge/remediation"
)

const prompt = "[DRILL] $ "

// userShell is the trainee's bash, zsh or fish, or else sh.
func userShell() string {
	shell, _ := exec.LookPath(os.Getenv("SHELL"))
	if slices.Contains([]string{"bash", "zsh", "fish"}, filepath.Base(shell)) {
		return shell
	}
	return "/bin/sh"
}

// The drill's start-up files only add kubectl's completion. kubectl's script for bash needs one function of bash-completion.
const (
	bashrc = `PS1='` + prompt + `'
type _get_comp_words_by_ref >/dev/null 2>&1 || _get_comp_words_by_ref() {
	words=("${COMP_WORDS[@]}") cword=$COMP_CWORD cur=${COMP_WORDS[COMP_CWORD]} prev=${COMP_WORDS[COMP_CWORD-1]}
}
eval "$(kubectl completion bash)"
`
	zshrc  = "autoload -U compinit && compinit -u -D && eval \"$(kubectl completion zsh)\"\n"
	fishrc = "function fish_prompt; echo -n '" + prompt + "'; end; kubectl completion fish | source"
)

// shellArgs skip the user's start-up files, which could point kubectl back at their real cluster. Ours go in dir.
func shellArgs(dir string) (args []string, err error) {
	switch shell := userShell(); filepath.Base(shell) {
	case "bash":
		path := filepath.Join(dir, "bashrc")
		return []string{shell, "--noprofile", "--rcfile", path, "-i"}, os.WriteFile(path, []byte(bashrc), 0o600)
	case "zsh":
		return []string{shell, "--no-globalrcs", "-i"}, os.WriteFile(filepath.Join(dir, ".zshrc"), []byte(zshrc), 0o600)
	case "fish":
		return []string{shell, "--no-config", "--interactive", "--init-command", fishrc}, nil
	default:
		return []string{shell, "-i"}, nil
	}
}

// runShell runs the user's shell as a remediation, on a terminal of its own. All that the shell starts ends with it.
func runShell(ctx context.Context, c remediation.Config) error {
	screen, process, err := startShell(c)
	if err != nil {
		return fmt.Errorf("start the drill's shell: %w", err)
	}
	defer screen.Close()
	// The input may be no terminal, and then there is nothing to restore.
	cooked, err := term.MakeRaw(int(os.Stdin.Fd()))
	if err == nil {
		defer term.Restore(int(os.Stdin.Fd()), cooked) //nolint:errcheck // The terminal has gone if this fails.
	}
	shown := make(chan struct{})
	go func() {
		defer close(shown)
		_, _ = io.Copy(os.Stdout, screen)
	}()
	// A write blocks while the shell is not reading, and only the end of the shell would free it.
	defer context.AfterFunc(ctx, process.Kill)()
	forwardKeys(screen, process.Exited)
	process.Kill()
	// A process that could not be killed may hold the terminal for ever.
	select {
	case <-shown:
	case <-time.After(time.Second):
	}
	return ctx.Err()
}

func startShell(c remediation.Config) (screen *os.File, _ *remediation.Process, err error) {
	if err := os.MkdirAll(c.Scratch(), 0o700); err != nil {
		return nil, nil, fmt.Errorf("make its folder: %w", err)
	}
	c.Args, err = shellArgs(c.Dir)
	if err != nil {
		return nil, nil, fmt.Errorf("write its start-up file: %w", err)
	}
	screen, c.Terminal, err = pty.Open()
	if err != nil {
		return nil, nil, fmt.Errorf("open a terminal: %w", err)
	}
	defer c.Terminal.Close()
	if pty.InheritSize(os.Stdin, screen) != nil {
		_ = pty.Setsize(screen, &pty.Winsize{Rows: 40, Cols: 160})
	}
	history := filepath.Join(c.Scratch(), "history")
	c.Env = slices.Concat(c.Env, []string{
		"PS1=" + prompt, "PROMPT=" + prompt, "PROMPT_COMMAND=", "ENV=", "ZDOTDIR=" + c.Dir, "HISTFILE=" + history,
	})
	process, err := remediation.Start(c)
	if err != nil {
		return nil, nil, errors.Join(err, screen.Close())
	}
	return screen, process, nil
}

// forwardKeys passes on what is typed, and each change of the window's size, until the shell has exited.
func forwardKeys(screen *os.File, exited <-chan struct{}) {
	resized := make(chan os.Signal, 1)
	signal.Notify(resized, syscall.SIGWINCH)
	defer signal.Stop(resized)
	keys := terminal.Keys()
	for {
		select {
		case typed, open := <-keys:
			if !open {
				typed, keys = []byte("\nexit\n"), nil
			}
			_, _ = screen.Write(typed)
		case <-resized:
			_ = pty.InheritSize(os.Stdin, screen)
		case <-exited:
			return
		}
	}
}
