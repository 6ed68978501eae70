package confine

import (
	"fmt"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// Start calls start on a thread that is held to the policy, as is every process that start creates.
// The error wraps ErrUnavailable if the system lacks what that takes, and start has then not been called.
func (p Policy) Start(observer Observer, start func() error) error {
	return onSpareThread(func() error {
		if err := p.restrictThread(); err != nil {
			return fmt.Errorf("%w: %w", ErrUnavailable, err)
		}
		listener, err := installFilter(watchedCalls)
		if err != nil {
			return fmt.Errorf("%w: install a seccomp filter: %w", ErrUnavailable, err)
		}
		go (&monitor{calls: watchedCalls, policy: p, observer: observer, listener: listener}).serve()
		return start()
	})
}

// onSpareThread runs work on a thread that ends with it, since no restriction can be lifted again.
func onSpareThread(work func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() != os.Getpid() {
			done <- work()
			return
		}
		// The main thread never ends. While it is locked here, the next goroutine has to take another.
		defer runtime.UnlockOSThread()
		done <- onSpareThread(work)
	}()
	return <-done
}

func (p Policy) restrictThread() error {
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("forbid new privileges: %w", err)
	}
	if err := p.applyLandlock(); err != nil {
		return fmt.Errorf("apply Landlock, which needs Linux 5.13: %w", err)
	}
	if err := p.dropCapabilities(); err != nil {
		return fmt.Errorf("drop capabilities: %w", err)
	}
	return nil
}

const userCapabilities = 1<<unix.CAP_CHOWN | 1<<unix.CAP_DAC_OVERRIDE | 1<<unix.CAP_DAC_READ_SEARCH | 1<<unix.CAP_FOWNER |
	1<<unix.CAP_SETGID | 1<<unix.CAP_SETUID | 1<<unix.CAP_NET_BIND_SERVICE

// dropCapabilities keeps root from the machine's clock, mounts, modules and network settings.
// With no new privileges, executing a program does not give them back.
func (p Policy) dropCapabilities() error {
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var held, kept [2]unix.CapUserData
	if err := unix.Capget(&header, &held[0]); err != nil {
		return err
	}
	if p.AsUser {
		kept[0].Permitted = held[0].Permitted & userCapabilities
		kept[0].Effective = kept[0].Permitted
	}
	return unix.Capset(&header, &kept[0])
}
