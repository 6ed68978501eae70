package tools

import (
	"errors"
	"os"
	"slices"
	"strings"
	"syscall"
)

// runSFTP becomes the machine's own sftp, which reaches the host through relapse's ssh.
func runSFTP(args []string, password string) error {
	o := options("sftp", args)
	declareSSHFlags(o)
	o.IgnoreValue("-B -P -R -b -l")
	o.Ignore("-N -a -f -p -r")
	o.StopAtOperand()
	operands, err := o.Parse()
	if err != nil {
		return err
	}
	if len(operands) == 0 {
		return errors.New("usage: sftp [-b FILE] [user@]host[:path]")
	}
	destination, _, _ := strings.Cut(operands[0], ":")
	host, err := findHost(destination)
	if err != nil {
		return err
	}
	ownSSH, _ := onPath("ssh")
	_, real := onPath("sftp")
	if ownSSH == "" || real == "" {
		return notModelled("sftp, where OpenSSH's sftp or relapse's ssh is not on the PATH,")
	}
	// sftp would take a name such as master/0 for a path. Every host also has its address as an alias.
	name := destination[strings.LastIndex(destination, "@")+1:]
	alias := host.Aliases[slices.IndexFunc(host.Aliases, func(alias string) bool { return !strings.Contains(alias, "/") })]
	operands[0] = strings.TrimSuffix(destination, name) + alias + operands[0][len(destination):]
	if err := os.Setenv(passwordVariable, password); err != nil {
		return err
	}
	return syscall.Exec(real, slices.Concat([]string{"sftp", "-S", ownSSH}, args[:len(args)-len(operands)], operands), os.Environ())
}
