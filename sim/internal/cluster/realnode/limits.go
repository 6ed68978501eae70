package realnode

import (
	"bytes"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/relapse-harness/relapse/internal/protocol/fixture"
	"github.com/relapse-harness/relapse/internal/protocol/record"
)

// This file knows where a node differs from a machine.

// kernelPaths are the machine's own, although a privileged container can write to them.
var kernelPaths = strings.Fields("/sys /proc/sys /proc/sysrq-trigger /proc/acpi /proc/bus /proc/driver /proc/fs /proc/irq /proc/mtrr /proc/scsi")

// The network's settings belong to the node, except some of netfilter's.
const (
	ownSettings           = "/proc/sys/net"
	sharedNetworkSettings = ownSettings + "/netfilter"
)

// These are all that a session has in /dev.
var (
	deviceFiles   = []string{"null", "zero", "full", "random", "urandom", "tty"}
	deviceFolders = []string{"pts", "shm"}
	deviceLinks   = map[string]string{
		"ptmx": "pts/ptmx", "log": "/run/systemd/journal/dev-log",
		"fd": "/proc/self/fd", "stdin": "/proc/self/fd/0", "stdout": "/proc/self/fd/1", "stderr": "/proc/self/fd/2",
	}
)

func sharedKernel(what string) *Limit {
	return &Limit{What: what, Why: "a node has the kernel and the devices of your machine"}
}

func within(name string, folders []string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool { return fixture.Within(name, folder) })
}

// limitOfWrite explains a write that the session's mounts are about to refuse.
func limitOfWrite(name string) *Limit {
	isSetting := within(name, kernelPaths) && (!fixture.Within(name, ownSettings) || fixture.Within(name, sharedNetworkSettings))
	device, isDevice := strings.CutPrefix(name, "/dev/")
	isHarmless := within(device, deviceFiles) || within(device, deviceFolders) || deviceLinks[device] != ""
	if isSetting || isDevice && !isHarmless {
		return sharedKernel("a write to " + name)
	}
	return nil
}

var (
	// powerVerbs are commands, and verbs of systemctl.
	powerVerbs = strings.Fields("halt hibernate hybrid-sleep kexec poweroff reboot shutdown soft-reboot suspend suspend-then-hibernate telinit")
	// kernelUnits would do for systemctl what the session itself may not.
	kernelUnits = strings.Fields("systemd-sysctl systemd-modules-load systemd-timesyncd systemd-binfmt fstrim")
)

// operandsOf leaves out the program and its flags.
func operandsOf(argv []string) []string {
	return slices.DeleteFunc(slices.Clone(argv[1:]), func(arg string) bool { return strings.HasPrefix(arg, "-") })
}

// limitOf is for a program that would fail, or would ask systemd, before it made a call that is refused.
func limitOf(argv []string) (limit *Limit, refused bool) {
	name, operands := path.Base(argv[0]), operandsOf(argv)
	has := func(words ...string) bool {
		return slices.ContainsFunc(operands, func(operand string) bool { return slices.Contains(words, strings.TrimSuffix(operand, ".service")) })
	}
	switch {
	case record.OnlyLooks(argv):
	case slices.Contains(powerVerbs, name), name == "systemctl" && has(powerVerbs...):
		return sharedKernel("a reboot or a shutdown"), true
	case name == "systemctl" && has(kernelUnits...):
		return sharedKernel("a unit that changes the kernel"), true
	case name == "timedatectl" && has("set-time", "set-ntp", "set-local-rtc"), name == "hwclock":
		return sharedKernel("setting the clock"), true
	case name == "modprobe":
		return sharedKernel("loading or removing a module"), false
	}
	if slices.ContainsFunc(argv[1:], func(arg string) bool { return strings.Contains(arg, Private+"/") }) {
		return &Limit{What: "the API server's key for etcd", Why: "etcd runs outside the nodes", OnlyLooks: record.OnlyLooks(argv)}, false
	}
	return nil, false
}

// notFound is how a shell, sudo or one of Ansible's modules says that there is no such program.
var notFound = regexp.MustCompile(`(?:sh|sudo|line \d+|: \d+): ([\w./+-]+): (?:command )?not found|No such file or directory: b'([\w.+-]+)'`)

// missingPrograms goes by a command's output, since a shell that searches its PATH in vain starts nothing.
type missingPrograms struct {
	isInstalled func(string) bool
	// tail is the end of the output so far. dash writes its message in parts.
	tail []byte
}

func (m *missingPrograms) in(part []byte) (limits []Limit) {
	const longestMessage = 200
	output := slices.Concat(m.tail, part)
	m.tail = output[max(0, len(output)-longestMessage):]
	// This spares most output the slower search.
	if !bytes.Contains(output, []byte("not found")) && !bytes.Contains(output, []byte("No such file")) {
		return nil
	}
	for _, match := range notFound.FindAllSubmatch(output, -1) {
		m.tail = nil
		program := string(match[1]) + string(match[2])
		switch name := path.Base(program); {
		case m.isInstalled(program):
		case strings.HasPrefix(name, "python") && !m.isInstalled("python3"):
			limits = append(limits, Limit{What: "Python", Why: "Ansible needs it, and the node image has none; make node-image builds one that has"})
		default:
			limits = append(limits, Limit{What: "the command " + name, Why: "the node image lacks it", OnlyLooks: record.OnlyLooks([]string{name})})
		}
	}
	return limits
}
