package controlplane

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"

	"github.com/relapse-harness/relapse/internal/protocol/self"
)

// Upstream runs one of upstream's own binaries, and gives its exit status. Alone, that binary would outlive a platform that is killed.
func Upstream(program string, flags []string) (status int, err error) {
	self.ExitWithParent()
	if kubeconfig := kubeconfigIn(flags); kubeconfig != "" {
		if err := awaitAPIServer(kubeconfig); err != nil {
			return 0, err
		}
	}
	// The kernel sends the signal when the thread that started the child ends.
	runtime.LockOSThread()
	cmd := exec.Command(program, flags...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	err = cmd.Run()
	exit, ended := errors.AsType[*exec.ExitError](err)
	switch {
	case ended && exit.Exited():
		return exit.ExitCode(), nil
	case ended:
		fmt.Fprintln(os.Stderr, program, "ended:", err)
		return self.Crashed, nil
	}
	return 0, err
}
