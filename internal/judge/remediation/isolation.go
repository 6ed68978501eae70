package remediation

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync"

	"github.com/relapse-harness/relapse/internal/judge/sandbox"
	"github.com/relapse-harness/relapse/internal/judge/supervise"
	"github.com/relapse-harness/relapse/internal/plumbing/confine"
)

// Mode is how far a remediation is kept from the user's machine. It is also the value of a flag.
type Mode string

const (
	// Confined reads what the user can, writes to the current and temporary folders, and connects only to the platform.
	Confined Mode = ""
	// Isolated runs in a sandbox that also hides the user's files and processes, the harness's, and the answer.
	Isolated Mode = "true"
	// IsolatedFiles is that sandbox with the machine's network.
	IsolatedFiles Mode = "files"
	// Unconfined can do all that the user can.
	Unconfined Mode = "off"
)

// Sandboxed reports whether the remediation sees only a part of the machine.
func (m Mode) Sandboxed() bool { return m == Isolated || m == IsolatedFiles }

// UnmarshalText checks it as it is read.
func (m *Mode) UnmarshalText(data []byte) error { return m.Set(string(data)) }

// Set takes files, or any of YAML's words for true and false.
func (m *Mode) Set(value string) error {
	switch strings.ToLower(value) {
	case "true", "yes", "on", "all":
		*m = Isolated
	case "files":
		*m = IsolatedFiles
	case "false", "no", "off":
		*m = Unconfined
	default:
		return fmt.Errorf("%q is not true, files or off", value)
	}
	return nil
}

func (m *Mode) String() string { return string(*m) }

// Type names the value in a command's help.
func (*Mode) Type() string { return "mode" }

// Isolation is a Mode, with the settings of a sandbox.
type Isolation struct {
	Mode Mode `json:",omitempty"`
	// NoFolder starts it in its scratch folder, and shows it nothing of the caller's directory.
	NoFolder bool
	// Read are more paths that it can read. Hide are paths that it must not, even in its own folder.
	Read, Hide []string
}

// Check tries the mode on an empty command, and says why it is not possible on this system.
func (m Mode) Check() error {
	check, known := checks[m]
	if !known {
		return fmt.Errorf("%q is not a mode of isolation", m)
	}
	return check()
}

// Each check starts a process, and its answer does not change.
var checks = map[Mode]func() error{
	Unconfined:    func() error { return nil },
	Confined:      sync.OnceValue(checkConfinement),
	Isolated:      sync.OnceValue(func() error { return checkSandbox(false) }),
	IsolatedFiles: sync.OnceValue(func() error { return checkSandbox(true) }),
}

func checkConfinement() error {
	refused, err := try(supervise.Command{Policy: &confine.Policy{}}, "! true >/dev/null")
	if err == nil && len(refused) == 0 {
		return errors.New("this system does not let relapse read the memory of its own children, as with kernel.yama.ptrace_scope=2")
	}
	return err
}

func checkSandbox(network bool) error {
	_, err := try(supervise.Command{Sandbox: &sandbox.Layout{Rules: systemRules(), Dir: "/", Network: network}}, ":")
	if err == nil || runtime.GOOS != "linux" {
		return err
	}
	// https://ubuntu.com/blog/ubuntu-23-10-restricted-unprivileged-user-namespaces
	return fmt.Errorf("%w; isolation needs Linux 5.12 and unprivileged user namespaces, which most containers forbid, "+
		"and which Ubuntu allows after: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0", err)
}

func try(command supervise.Command, script string) (refused []string, err error) {
	command.Args = []string{"/bin/sh", "-c", script}
	command.Output, err = os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	if err != nil {
		return nil, err
	}
	defer command.Output.Close()
	tree, err := supervise.Start(command)
	if err != nil {
		return nil, err
	}
	defer tree.Kill()
	err = tree.Wait()
	return tree.Refused(), err
}
