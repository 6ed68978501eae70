package tools

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"al.essio.dev/pkg/shellescape"
	"github.com/pkg/sftp"
	gossh "golang.org/x/crypto/ssh"

	"github.com/relapse-harness/relapse/internal/protocol/self"
	"github.com/relapse-harness/relapse/sim/internal/cluster/shell"
	"github.com/relapse-harness/relapse/sim/internal/systems/hosts"
)

// remoteFiles are a host's, over SFTP.
type remoteFiles struct {
	*sftp.Client
	connection *gossh.Client
}

// remarkOn has a simulated host say if a real one may have more at this path. Its SFTP server cannot tell a source from a probe.
func (r remoteFiles) remarkOn(name string) {
	if bytes.HasSuffix(r.connection.ServerVersion(), []byte(hosts.RealVersion)) {
		return
	}
	session, err := r.connection.NewSession()
	if err != nil {
		return // The copy fails for the same reason.
	}
	session.Stderr = os.Stderr
	_ = session.Run("ls " + shellescape.Quote(name) + " >/dev/null 2>&1") // Only the remark matters.
}

func named(op, name string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: name, Err: err}
}

func (r remoteFiles) Stat(name string) (fs.FileInfo, error) {
	info, err := r.Client.Stat(name)
	return info, named("stat", name, err)
}

func (r remoteFiles) ReadDir(name string) ([]fs.DirEntry, error) {
	infos, err := r.Client.ReadDir(name)
	var entries []fs.DirEntry
	for _, info := range infos {
		entries = append(entries, fs.FileInfoToDirEntry(info))
	}
	return entries, named("open", name, err)
}

func (r remoteFiles) ReadFile(name string) ([]byte, error) {
	file, err := r.Open(name)
	if err != nil {
		return nil, named("open", name, err)
	}
	defer file.Close()
	return io.ReadAll(file)
}

func (r remoteFiles) Create(name string, appending bool) (io.WriteCloser, error) {
	flag := os.O_TRUNC
	if appending {
		flag = os.O_APPEND
	}
	file, err := r.OpenFile(name, os.O_WRONLY|os.O_CREATE|flag)
	return file, named("open", name, err)
}

func (r remoteFiles) Mkdir(name string) error { return named("mkdir", name, r.MkdirAll(name)) }

func (r remoteFiles) Chtimes(name string, modified time.Time) error {
	return named("utimes", name, r.Client.Chtimes(name, modified, modified))
}

// location is a path on this machine or on a host.
type location struct {
	files shell.FS
	name  string
}

func (l location) isDir() bool {
	info, err := l.files.Stat(l.name)
	return err == nil && info.IsDir()
}

// matches expands a pattern on a host, as its shell would.
func (l location) matches() []location {
	remote, ok := l.files.(remoteFiles)
	if !ok {
		return []location{l}
	}
	names, _ := remote.Glob(l.name) // A pattern that matches nothing stands for itself.
	if len(names) == 1 && names[0] == l.name && !l.isDir() {
		return []location{l}
	}
	if strings.ContainsAny(path.Base(l.name), "*?[") {
		remote.remarkOn(path.Dir(l.name))
	} else {
		remote.remarkOn(l.name)
	}
	if len(names) == 0 {
		return []location{l}
	}
	var all []location
	for _, name := range names {
		all = append(all, location{l.files, name})
	}
	return all
}

// isRemote follows scp, where a slash before the colon makes a path local, except that BOSH's instances have one in their names.
func isRemote(operand string) bool {
	destination, _, found := strings.Cut(operand, ":")
	if !found || destination == "" {
		return false
	}
	_, err := findHost(destination)
	return err == nil || !strings.Contains(destination, "/")
}

// copier copies between this machine and the hosts. Its connections end with the process.
type copier struct {
	flags     sshFlags
	password  string
	recursive bool
	// slashMeansContent is rsync's rule that a source with a slash at its end stands for what is in it.
	slashMeansContent bool
}

func (c copier) locate(operand string) (location, error) {
	if !isRemote(operand) {
		absolute, err := filepath.Abs(operand)
		return location{shell.Disk("/"), absolute}, err
	}
	destination, name, _ := strings.Cut(operand, ":")
	l, err := c.flags.login(destination, c.password)
	if err != nil {
		return location{}, err
	}
	connection, err := l.connect()
	if err != nil {
		return location{}, err
	}
	client, err := sftp.NewClient(connection)
	if err != nil {
		return location{}, fmt.Errorf("start SFTP on %s: %w", destination, err)
	}
	home, err := client.Getwd()
	if err != nil {
		return location{}, fmt.Errorf("find the home on %s: %w", destination, err)
	}
	if rest, ok := strings.CutPrefix(name, "~"); ok || !path.IsAbs(name) {
		name = path.Join(home, rest)
	}
	return location{remoteFiles{client, connection}, path.Clean(name)}, nil
}

func (c copier) copy(operands []string) error {
	if len(operands) < 2 {
		return errors.New("a source and a target are needed")
	}
	sources, last := operands[:len(operands)-1], operands[len(operands)-1]
	target, err := c.locate(last)
	if err != nil {
		return err
	}
	for _, operand := range sources {
		source, err := c.locate(operand)
		if err != nil {
			return err
		}
		matches := source.matches()
		many := len(sources) > 1 || len(matches) > 1 || strings.HasSuffix(last, "/")
		if c.slashMeansContent && (many || source.isDir()) {
			if err := target.files.Mkdir(target.name); err != nil {
				return err
			}
		}
		if many && !target.isDir() {
			return fmt.Errorf("%s: not a directory", last)
		}
		for _, match := range matches {
			if match.isDir() && !c.recursive {
				return fmt.Errorf("%s: not a regular file", match.name)
			}
			landing := target.name
			onlyContent := c.slashMeansContent && strings.HasSuffix(operand, "/")
			if target.isDir() && !onlyContent {
				landing = path.Join(landing, path.Base(match.name))
			}
			if err := shell.Copy(match.files, match.name, target.files, landing); err != nil {
				return err
			}
		}
	}
	return nil
}

func scp(args []string, password string) error {
	o := options("scp", args)
	flags, recursive := declareSSHFlags(o), o.Bool("-r")
	o.IgnoreValue("-P -l")
	o.Ignore("-3 -B -O -T -p")
	operands, err := o.Parse()
	if err != nil {
		return err
	}
	return copier{flags: flags, password: password, recursive: *recursive}.copy(operands)
}

// hasRsync reports whether an operand's host is a real node with the program.
func hasRsync(operand string) bool {
	destination, _, _ := strings.Cut(operand, ":")
	host, err := findHost(destination)
	if err != nil || host.KeyFile == "" {
		return false
	}
	connection, err := login{host: host}.connect()
	if err != nil {
		return false
	}
	defer connection.Close()
	if !bytes.HasSuffix(connection.ServerVersion(), []byte(hosts.RealVersion)) {
		return false
	}
	session, err := connection.NewSession()
	return err == nil && session.Run("test -x /usr/bin/rsync") == nil
}

// rsync copies whole files, unless both ends have the real rsync. That one finds relapse's ssh on the PATH.
func rsync(args []string, password string) error {
	needsStandIn := func(arg string) bool { return !strings.HasPrefix(arg, "-") && isRemote(arg) && !hasRsync(arg) }
	if _, real := onPath("rsync"); real != "" && !slices.ContainsFunc(args, needsStandIn) {
		return syscall.Exec(real, append([]string{real}, args...), os.Environ())
	}
	o := options("rsync", args)
	recursive := o.Bool("-a -r --archive --recursive")
	o.IgnoreValue("-e --rsh --rsync-path")
	o.Ignore("-D -L -P -c -g -h -l -o -p -q -t -v -z")
	o.Ignore("--checksum --compress --human-readable --partial --perms --progress --quiet --stats --times --verbose")
	operands, err := o.Parse()
	if err != nil {
		return err
	}
	return copier{flags: noSSHFlags, password: password, recursive: *recursive, slashMeansContent: true}.copy(operands)
}

// onPath finds the first program of a name that is relapse, and the first that is not. Either may be empty.
func onPath(name string) (own, real string) {
	binary, _ := self.Binary() // Without it, nothing is known to be another program.
	relapse, err := os.Stat(binary)
	if err != nil {
		return "", ""
	}
	for _, dir := range slices.Backward(filepath.SplitList(os.Getenv("PATH"))) {
		candidate, _ := exec.LookPath(filepath.Join(dir, name)) // Stat fails for one that is missing.
		info, err := os.Stat(candidate)
		if err == nil && os.SameFile(info, relapse) {
			own = candidate
		} else if err == nil && !strings.Contains(filepath.Base(dir), self.RefusingTools) {
			real = candidate
		}
	}
	return own, real
}
