package confine

import (
	"encoding/binary"
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Tracer follows a process of root's and its descendants. Each function is called before the system call, and concurrently.
type Tracer struct {
	// Runs is told of each program, and says whether it may start.
	Runs func(argv []string) bool
	// Changes is told which file a thread may be about to change. A rename or a link has its source first.
	Changes func(thread int, paths ...string)
	// Refused is told of a call that would act on the whole machine, in words such as "setting the clock".
	Refused func(action string)
	// Ended is called when the last of the processes has ended.
	Ended func()
}

// machineCalls would also fail for lack of a capability, but nobody would learn of that.
var machineCalls = map[string][]uint32{
	"setting the clock":            {unix.SYS_CLOCK_SETTIME, unix.SYS_SETTIMEOFDAY},
	"loading or removing a module": {unix.SYS_INIT_MODULE, unix.SYS_FINIT_MODULE, unix.SYS_DELETE_MODULE},
	"turning swap on or off":       {unix.SYS_SWAPON, unix.SYS_SWAPOFF},
	"a reboot":                     {unix.SYS_REBOOT, unix.SYS_KEXEC_LOAD},
	"mounting or unmounting":       {unix.SYS_MOUNT, unix.SYS_UMOUNT2, unix.SYS_FSOPEN, unix.SYS_MOVE_MOUNT},
	"entering a namespace":         {unix.SYS_SETNS},
	"setting the host's name":      {unix.SYS_SETHOSTNAME},
}

// containerCapabilities reach no further than the container's own files, processes and network.
const containerCapabilities = 1<<unix.CAP_CHOWN | 1<<unix.CAP_DAC_OVERRIDE | 1<<unix.CAP_FOWNER | 1<<unix.CAP_FSETID | 1<<unix.CAP_KILL |
	1<<unix.CAP_SETGID | 1<<unix.CAP_SETUID | 1<<unix.CAP_SETPCAP | 1<<unix.CAP_NET_BIND_SERVICE | 1<<unix.CAP_NET_ADMIN |
	1<<unix.CAP_NET_RAW | 1<<unix.CAP_SYS_CHROOT | 1<<unix.CAP_AUDIT_WRITE | 1<<unix.CAP_SETFCAP

// starting is held while the garbage collector is off.
var starting sync.Mutex

// Start is for a privileged container. It calls prepare on a spare thread, which then gives up its power over the machine and calls
// start. What start creates is still root in the container, and sudo works for it.
func (t Tracer) Start(prepare, start func() error) error {
	return onSpareThread(func() error {
		if err := prepare(); err != nil {
			return err
		}
		if err := limitCapabilities(); err != nil {
			return fmt.Errorf("drop capabilities: %w", err)
		}
		if err := separate(); err != nil {
			return fmt.Errorf("apply Landlock: %w", err)
		}
		calls := t.calls()
		listener, err := installFilter(calls)
		if err != nil {
			return fmt.Errorf("install a seccomp filter: %w", err)
		}
		go func() {
			(&monitor{calls: calls, listener: listener}).serve()
			t.Ended()
		}()
		// This thread keeps its processor, and cannot be stopped, until the monitor has let the child run its program.
		// So the monitor needs another processor, and a collection that began now would wait for ever.
		starting.Lock()
		defer starting.Unlock()
		runtime.GOMAXPROCS(max(runtime.GOMAXPROCS(0), 2))
		defer debug.SetGCPercent(debug.SetGCPercent(-1))
		return start()
	})
}

// limitCapabilities leaves this thread its own, since it needs them to install a filter that does not break sudo.
func limitCapabilities() error {
	for capability := range uintptr(64) {
		if containerCapabilities&(uint64(1)<<capability) != 0 {
			continue
		}
		// The kernel does not know the highest numbers.
		if err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0); err != nil && !errors.Is(err, unix.EINVAL) {
			return err
		}
	}
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var held [2]unix.CapUserData
	if err := unix.Capget(&header, &held[0]); err != nil {
		return err
	}
	held[0].Inheritable, held[1].Inheritable = 0, 0
	return unix.Capset(&header, &held[0])
}

// separate closes /proc/PID/root and /proc/PID/fd of all other processes, as any Landlock domain does. Without Landlock, only those
// of the more privileged ones are closed. Its first version would refuse to move a file to another folder.
func separate() error {
	version, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if errno != 0 || version < 2 {
		return nil
	}
	handled := unix.LandlockRulesetAttr{Handled_access_fs: unix.LANDLOCK_ACCESS_FS_REFER | unix.LANDLOCK_ACCESS_FS_MAKE_BLOCK}
	ruleset, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&handled)), unsafe.Sizeof(handled), 0)
	if errno != 0 {
		return errno
	}
	defer unix.Close(int(ruleset))
	if err := allow(ruleset, []string{"/"}, unix.LANDLOCK_ACCESS_FS_REFER); err != nil {
		return err
	}
	if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, ruleset, 0, 0); errno != 0 {
		return errno
	}
	return nil
}

func (t Tracer) calls() map[uint32]watched {
	calls := map[uint32]watched{unix.SYS_EXECVE: {check: func(_ *monitor, c call) verdict { return t.checkProgram(c) }}}
	for number, w := range watchedCalls {
		if w.files != nil {
			calls[number] = watched{only: w.only, check: func(_ *monitor, c call) verdict { return t.noteFiles(c, w.files) }}
		}
	}
	for action, numbers := range machineCalls {
		for _, number := range numbers {
			calls[number] = watched{check: func(*monitor, call) verdict {
				t.Refused(action)
				return verdict{errno: unix.EPERM}
			}}
		}
	}
	return calls
}

func (t Tracer) noteFiles(c call, files []operand) verdict {
	var paths []string
	for _, file := range files {
		path, err := c.pathOf(file)
		if err != nil {
			continue
		}
		if real, _ := resolve(path, c.effectOn(file).followsLinks()); real != "" {
			paths = append(paths, real)
		}
	}
	if len(paths) > 0 {
		t.Changes(int(c.thread), paths...)
	}
	return verdict{}
}

func (t Tracer) checkProgram(c call) verdict {
	// A search of PATH tries each folder in turn.
	path, err := c.pathOf(byPath(changes, 0))
	if err != nil || unix.Access(path, unix.X_OK) != nil {
		return verdict{}
	}
	if argv := c.strings(c.arguments[1]); len(argv) > 0 && !t.Runs(argv) {
		return verdict{errno: unix.EPERM}
	}
	return verdict{}
}

// strings reads the beginning of a list such as argv.
func (c call) strings(address uint64) (list []string) {
	const most, pointerSize = 256, 8
	pointers, _ := c.read(address, most*pointerSize) // The call fails too if its list cannot be read.
	for ; len(pointers) >= pointerSize; pointers = pointers[pointerSize:] {
		data, err := c.read(binary.NativeEndian.Uint64(pointers), unix.PathMax)
		if err != nil {
			break // The list ends with a null pointer.
		}
		list = append(list, unix.ByteSliceToString(data))
	}
	return list
}
