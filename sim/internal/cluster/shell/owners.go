package shell

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/relapse-harness/relapse/internal/protocol/fixture"
)

// The machine's programs see every copy as their own. This file gives them a host's owners, and what those allow a user to do.

func init() { register(map[string]Command{"chown": chown, "chgrp": chown, "umask": umask}) }

// Owner is whom a file belongs to.
type Owner struct {
	User, Group string
	// Given is true if the user got the file from somebody else, and did not create it.
	Given bool
}

// Root owns every file that nobody else has created or been given.
var Root = Owner{User: "root", Group: "root"}

func (s Shell) ownerOf(name string) Owner {
	if files, ok := s.Files.(Accountable); ok {
		return files.Owner(s.Abs(name))
	}
	return Root
}

// chown goes through in a pod, whose files have no owners, and says that it had no effect.
func (s Shell) chown(name string, owner Owner) error {
	files, ok := s.Files.(Accountable)
	if !ok {
		s.notModelled("the owner of a file")
		return nil
	}
	return files.Chown(name, owner)
}

// changedTo takes USER, USER:, USER:GROUP or :GROUP.
func (o Owner) changedTo(spec string) Owner {
	user, group, hasGroup := strings.Cut(spec, ":")
	if user == "0" {
		user = Root.User
	}
	if group == "0" {
		group = Root.Group
	}
	if user != "" && user != o.User {
		o.User, o.Given = user, user != Root.User
	}
	if hasGroup {
		o.Group = cmp.Or(group, user, o.Group)
	}
	return o
}

func chown(_ context.Context, c *Call) error {
	o := c.Options()
	recursive := o.Bool("-R --recursive")
	o.Ignore("-h")
	operands, err := o.Parse()
	if err != nil {
		return err
	}
	if len(operands) < 2 {
		return errors.New("missing operand")
	}
	spec := operands[0]
	if path.Base(c.Name) == "chgrp" {
		spec = ":" + spec
	}
	return c.each(operands[1:], func(name string) error {
		return Walk(c.Shell.Files, c.Shell.Abs(name), func(file string, _ fs.FileInfo) error {
			if err := c.Shell.chown(file, c.Shell.ownerOf(file).changedTo(spec)); err != nil {
				return fmt.Errorf("changing ownership of '%s': %s", file, reason(err))
			}
			if !*recursive {
				return fs.SkipDir
			}
			return nil
		})
	})
}

const (
	// usualMask is the umask that the machine's programs run with, so only a stricter one can be applied to what they make.
	usualMask fs.FileMode = 0o022
	// maskVariable keeps a shell's umask, since a variable ends with its subshell as a umask does.
	maskVariable = "_umask"
)

// strictMask reads a umask that can be applied.
func (s Shell) strictMask(octal string) (mask fs.FileMode, ok bool) {
	bits, err := strconv.ParseUint(octal, 8, 9)
	mask = fs.FileMode(bits)
	return mask, err == nil && mask&usualMask == usualMask && (!s.inContainer || mask == usualMask)
}

// umask is left with what the interpreter has not taken: a question, or a mask that cannot be applied. The script goes on after that.
func umask(_ context.Context, c *Call) error {
	if len(c.Args) == 0 {
		return c.println(fmt.Sprintf("%04o", uint32(c.Shell.mask|usualMask)))
	}
	c.Shell.notModelled("umask " + strings.Join(c.Args, " "))
	return nil
}

// newFileMask is what the umask takes from the files that the program makes. Some programs choose their files' modes themselves.
func (in *invocation) newFileMask() fs.FileMode {
	if slices.Contains([]string{"mv", "install", "tar", "gzip", "sed"}, in.name) || in.name == "cp" && in.has(preservingFlags) ||
		in.name == "mkdir" && in.has("-m --mode") {
		return 0
	}
	return in.Shell.mask
}

const preservingFlags = "-a -p --archive --preserve"

// showDenied takes all access from the copies that the user may not read, so that the program fails in its own words.
// A copy that the program would only list keeps its mode.
func (in *invocation) showDenied() error {
	for _, name := range names(in.scratch.staged) {
		file := in.scratch.staged[name]
		if !file.denied {
			continue
		}
		enters := in.scratch.operands[name] || in.Recurses || in.has("-R -r --recursive")
		onlyListed := in.name == "stat" || in.name == "ls" && in.has("-d --directory")
		switch {
		case in.name == "mv" && in.scratch.operands[name] && in.Shell.access(path.Dir(name), accessWrite) != nil:
			return fmt.Errorf("cannot move '%s': Permission denied", name)
		// The copy has none of its content, which a real rename does not need.
		case in.name == "mv" && in.moves(name):
			return in.NotModelled("moving " + name + " without the right to read it")
		case file.barred, file.mode.IsDir() && enters && !onlyListed, !file.mode.IsDir() && !slices.Contains(sizeOnly, in.name):
			file.mode &^= fs.ModePerm
		}
		in.scratch.staged[name] = file
	}
	return nil
}

// moves reports whether a file is one of mv's sources, or is in one.
func (in *invocation) moves(name string) bool {
	return slices.ContainsFunc(in.moved, func(source string) bool { return fixture.Within(name, source) })
}

// place is cp, mv and install, which also decide whom the new files belong to.
func place(ctx context.Context, in *invocation) error {
	owners := map[string]Owner{}
	status := in.parseAndRun(ctx, func(in *invocation) error {
		if in.name == "install" {
			in.noteInstalled(owners)
		} else if in.name == "mv" || in.has(preservingFlags) && in.Shell.User == Root.User {
			in.noteKept(owners)
		}
		if sources, _ := in.sourcesAndTarget(); in.name == "mv" {
			for _, source := range sources {
				in.moved = append(in.moved, in.Shell.Abs(source))
			}
		}
		return stageLandings(in)
	})
	if status != nil {
		return status
	}
	for name, owner := range owners {
		if _, err := in.Shell.Files.Stat(name); err != nil || in.Shell.ownerOf(name) == owner {
			continue
		}
		if err := in.Shell.chown(name, owner); err != nil {
			return fmt.Errorf("cannot change ownership of '%s': %s", name, reason(err))
		}
	}
	return nil
}

// landings has where each source of cp, mv or install will be.
func (in *invocation) landings() map[string]string {
	sources, target := in.sourcesAndTarget()
	landings := map[string]string{}
	for _, source := range sources {
		landing := in.Shell.Abs(target)
		if in.Shell.isDir(target) && !in.has("-T --no-target-directory") {
			landing = path.Join(landing, path.Base(source))
		}
		landings[in.Shell.Abs(source)] = landing
	}
	return landings
}

// noteKept gives each landing the owner of its source.
func (in *invocation) noteKept(owners map[string]Owner) {
	if _, hasOwners := in.Shell.Files.(Accountable); !hasOwners {
		return
	}
	for source, landing := range in.landings() {
		_ = Walk(in.Shell.Files, source, func(name string, _ fs.FileInfo) error { // The program reports what cannot be read.
			owners[path.Join(landing, name[len(source):])] = in.Shell.ownerOf(name)
			return nil
		})
	}
}

// noteInstalled takes install's owner and group for the host. The program is given its own, which it may set.
func (in *invocation) noteInstalled(owners map[string]Owner) {
	if !in.has("-o --owner -g --group") {
		return
	}
	owner := Owner{User: in.Shell.User, Group: in.Shell.User}
	for _, a := range in.given("-o --owner") {
		owner = owner.changedTo(in.value(a))
		in.setValue(a, strconv.Itoa(os.Getuid()))
	}
	for _, a := range in.given("-g --group") {
		owner = owner.changedTo(":" + in.value(a))
		in.setValue(a, strconv.Itoa(os.Getgid()))
	}
	if in.has("-d --directory") {
		for _, name := range in.fileOperands() {
			owners[in.Shell.Abs(name)] = owner
		}
		return
	}
	for _, landing := range in.landings() {
		owners[landing] = owner
	}
}

// listedFile is a line of ls -l, whose owner and group are those of whoever runs relapse.
var listedFile = regexp.MustCompile(`^([-d][-rwx]{9}\S? +\d+) \S+ +\S+ (.*\n?)$`)

// showOwners puts the host's owners in what ls printed.
func (in *invocation) showOwners(listing string) string {
	var shown strings.Builder
	dir := in.Shell.Dir
	if operands := in.scratch.operands; len(operands) == 1 && !in.has("-d --directory") {
		for name := range operands {
			if in.Shell.isDir(name) {
				dir = name
			}
		}
	}
	for line := range strings.Lines(listing) {
		parts := listedFile.FindStringSubmatch(line)
		if heading, isHeading := strings.CutSuffix(line, ":\n"); parts == nil && isHeading {
			dir = in.Shell.Abs(heading)
		}
		if parts != nil {
			owner := in.listedOwner(dir, strings.TrimSuffix(parts[2], "\n"))
			line = fmt.Sprint(parts[1], " ", owner.User, " ", owner.Group, " ", parts[2])
		}
		shown.WriteString(line)
	}
	return shown.String()
}

// listedOwner finds the file whose name ends a line. The name may have spaces, and the time before it has no fixed form.
func (in *invocation) listedOwner(dir, rest string) Owner {
	for found := true; found; {
		_, rest, found = strings.Cut(rest, " ")
		name := Shell{Dir: dir}.Abs(strings.TrimSuffix(rest, "*"))
		if _, isStaged := in.scratch.staged[name]; isStaged && rest != "" {
			return in.Shell.ownerOf(name)
		}
	}
	return Root
}

// statOwner replaces the directives of stat that tell of the owner. It fails if the files have different ones.
func (in *invocation) statOwner(format string) (string, error) {
	owners := map[string]bool{}
	replaced := format
	for _, name := range in.fileOperands() {
		owner := in.Shell.ownerOf(name)
		user, group := strconv.Itoa(userID(owner.User)), strconv.Itoa(userID(owner.Group))
		replaced = strings.NewReplacer("%%", "%%", "%U", owner.User, "%G", owner.Group, "%u", user, "%g", group).Replace(format)
		owners[replaced] = true
	}
	if len(owners) > 1 {
		return "", in.NotModelled("stat of files with different owners in one call")
	}
	return replaced, nil
}

// Home is a user's home directory.
func Home(user string) string {
	if user == Root.User {
		return "/root"
	}
	return path.Join("/home", user)
}

// Become gives the shell to another user, as sudo and su do. Unless they are to be kept, that ends the exported variables.
func (s *Shell) Become(user string, keepVariables bool) {
	if !keepVariables {
		s.Env = []string{"PATH=" + defaultPath}
	}
	s.Env = slices.Concat(s.Env, []string{"HOME=" + Home(user), "USER=" + user})
	s.User = user
}
