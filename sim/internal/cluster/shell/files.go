package shell

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"regexp"
	"strconv"
	"strings"
	"syscall"
)

func init() {
	register(map[string]Command{
		"cp": cp, "mv": mv, "rm": rm, "rmdir": rmdir, "mkdir": mkdir, "touch": touch, "truncate": truncate, "chmod": chmod,
		"chown": chown, "chgrp": chown, "mktemp": mktemp, "tee": tee, "basename": basename, "dirname": dirname,
		"realpath": realpath, "readlink": realpath,
	})
}

// each goes on after an operand that fails, as the real commands do.
func (c *Call) each(operands []string, do func(operand string) error) error {
	if len(operands) == 0 {
		return errors.New("missing operand")
	}
	var status error
	for _, operand := range operands {
		err := do(operand)
		if _, said := errors.AsType[Exit](err); said {
			status = err
		} else if err != nil {
			status = c.Fail(1, "%s", explain(err))
		}
	}
	return status
}

// eachFile is each with the content of the operand. With no operand, it reads the standard input.
func (c *Call) eachFile(operands []string, do func(name string, data []byte) error) error {
	return c.each(orStdin(operands), func(name string) error {
		data, err := c.ReadFile(name)
		if err != nil {
			return err
		}
		return do(name, data)
	})
}

// transfer calls move with each source and the place where it belongs, as cp and mv read their operands.
func (c *Call) transfer(operands []string, intoDirectory bool, move func(source, target string, info fs.FileInfo) error) error {
	if len(operands) < 2 {
		return errors.New("missing destination file operand")
	}
	sources, destination := operands[:len(operands)-1], operands[len(operands)-1]
	intoDirectory = intoDirectory && c.Shell.isDir(destination)
	if len(sources) > 1 && !intoDirectory {
		return fmt.Errorf("target '%s' is not a directory", destination)
	}
	return c.each(sources, func(name string) error {
		source, target := c.Shell.Abs(name), c.Shell.Abs(destination)
		if intoDirectory {
			target = path.Join(target, path.Base(name))
		}
		info, err := c.Shell.Files.Stat(source)
		if err != nil {
			return fmt.Errorf("cannot stat '%s': %s", name, reason(err))
		}
		if strings.HasPrefix(target+"/", strings.TrimSuffix(source, "/")+"/") {
			return fmt.Errorf("cannot put '%s' into itself", name)
		}
		return move(source, target, info)
	})
}

func (c *Call) exists(name string) bool {
	_, err := c.Shell.Files.Stat(c.Shell.Abs(name))
	return err == nil
}

func cp(_ context.Context, c *Call) error {
	o := c.Options()
	recursive, keep, exact := o.Bool("-r -R -a --recursive --archive"), o.Bool("-n --no-clobber"), o.Bool("-T --no-target-directory")
	o.Ignore("-f -p -v -L -P -d --force --preserve --verbose")
	o.Lacks("-b -i -l -s -t -u -x --backup --parents --update --target-directory --sparse --reflink")
	operands, err := o.Parse()
	if err != nil {
		return err
	}
	if len(operands) == 2 && operands[0] == "/dev/null" {
		return c.WriteFile(operands[1], nil)
	}
	return c.transfer(operands, !*exact, func(source, target string, info fs.FileInfo) error {
		if info.IsDir() && !*recursive {
			return fmt.Errorf("-r not specified; omitting directory '%s'", source)
		}
		if *keep && c.exists(target) {
			return nil
		}
		return Copy(c.Shell.Files, source, c.Shell.Files, target)
	})
}

func mv(_ context.Context, c *Call) error {
	o := c.Options()
	keep, exact := o.Bool("-n --no-clobber"), o.Bool("-T --no-target-directory")
	o.Ignore("-f -v --force --verbose")
	o.Lacks("-b -i -t -u --backup --update --target-directory")
	operands, err := o.Parse()
	if err != nil {
		return err
	}
	files := c.Shell.Files
	return c.transfer(operands, !*exact, func(source, target string, _ fs.FileInfo) error {
		if *keep && c.exists(target) {
			return nil
		}
		if entries, _ := files.ReadDir(target); len(entries) > 0 {
			return pathError("rename", target, syscall.ENOTEMPTY)
		}
		if err := Copy(files, source, files, target); err != nil {
			return err
		}
		return RemoveAll(files, source)
	})
}

func rm(_ context.Context, c *Call) error {
	o := c.Options()
	recursive, force, empty := o.Bool("-r -R --recursive"), o.Bool("-f --force"), o.Bool("-d --dir")
	o.Ignore("-v --verbose --one-file-system --preserve-root")
	o.Lacks("-i -I --no-preserve-root")
	operands, err := o.Parse()
	if err != nil || *force && len(operands) == 0 {
		return err
	}
	return c.each(operands, func(name string) error {
		var err error
		switch {
		case c.Shell.Abs(name) == "/":
			return errors.New("it is dangerous to operate recursively on '/'")
		case *recursive:
			err = RemoveAll(c.Shell.Files, c.Shell.Abs(name))
		case c.Shell.isDir(name) && !*empty:
			err = syscall.EISDIR
		default:
			err = c.Shell.Files.Remove(c.Shell.Abs(name))
		}
		if err == nil || *force && errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return fmt.Errorf("cannot remove '%s': %s", name, reason(err))
	})
}

func rmdir(_ context.Context, c *Call) error {
	return c.each(Operands(c.Args), func(name string) error {
		if c.exists(name) && !c.Shell.isDir(name) {
			return pathError("remove", name, syscall.ENOTDIR)
		}
		return c.Shell.Files.Remove(c.Shell.Abs(name))
	})
}

func mkdir(_ context.Context, c *Call) error {
	o := c.Options()
	parents, mode := o.Bool("-p --parents"), o.String("-m --mode", "")
	o.Ignore("-v --verbose")
	operands, err := o.Parse()
	if err != nil {
		return err
	}
	return c.each(operands, func(name string) error {
		switch {
		case !*parents && c.exists(name):
			return fmt.Errorf("cannot create directory '%s': File exists", name)
		case !*parents && !c.exists(path.Dir(c.Shell.Abs(name))):
			return fmt.Errorf("cannot create directory '%s': No such file or directory", name)
		}
		err := c.Shell.Files.Mkdir(c.Shell.Abs(name))
		if err != nil || *mode == "" {
			return err
		}
		return c.setMode(c.Shell.Abs(name), *mode, 0o755)
	})
}

func touch(_ context.Context, c *Call) error {
	o := c.Options()
	o.Ignore("-a -m")
	o.Lacks("-c -d -r -t --date --no-create --reference")
	operands, err := o.Parse()
	if err != nil {
		return err
	}
	return c.each(operands, func(name string) error {
		if c.Shell.isDir(name) {
			return nil
		}
		file, err := c.create(name, true)
		if err != nil {
			return err
		}
		return file.Close()
	})
}

func truncate(_ context.Context, c *Call) error {
	o := c.Options()
	size := o.String("-s --size", "")
	o.Lacks("-c -o -r")
	operands, err := o.Parse()
	if err != nil {
		return err
	}
	if *size != "0" {
		return c.NotModelled("truncate to a size other than 0")
	}
	return c.each(operands, func(name string) error { return c.WriteFile(name, nil) })
}

func chmod(_ context.Context, c *Call) error {
	args, recursive := c.Args, false
	// A mode such as -x looks like a flag.
	for len(args) > 0 && (args[0] == "-R" || args[0] == "-v" || args[0] == "-f") {
		recursive = recursive || args[0] == "-R"
		args = args[1:]
	}
	if len(args) < 2 {
		return errors.New("missing operand")
	}
	return c.each(args[1:], func(root string) error {
		return Walk(c.Shell.Files, c.Shell.Abs(root), func(name string, info fs.FileInfo) error {
			err := c.setMode(name, args[0], info.Mode().Perm())
			if err == nil && !recursive {
				return fs.SkipDir
			}
			return err
		})
	})
}

var symbolicMode = regexp.MustCompile(`^([ugoa]*)([-+=])([rwxX]*)$`)

// setMode takes an octal mode, or a symbolic one that changes the present mode.
func (c *Call) setMode(name, wanted string, mode fs.FileMode) error {
	if octal, err := strconv.ParseUint(wanted, 8, 12); err == nil {
		return c.Shell.Files.Chmod(name, fs.FileMode(octal).Perm())
	}
	masks := map[rune]fs.FileMode{'u': 0o700, 'g': 0o070, 'o': 0o007, 'a': 0o777, 'r': 0o444, 'w': 0o222, 'x': 0o111, 'X': 0o111}
	union := func(letters string) (bits fs.FileMode) {
		for _, letter := range letters {
			bits |= masks[letter]
		}
		return bits
	}
	for clause := range strings.SplitSeq(wanted, ",") {
		parts := symbolicMode.FindStringSubmatch(clause)
		if parts == nil {
			return fmt.Errorf("invalid mode: '%s'", wanted)
		}
		who := union(parts[1])
		if who == 0 {
			who = 0o755 // The usual umask.
		}
		switch bits := who & union(parts[3]); parts[2] {
		case "+":
			mode |= bits
		case "-":
			mode &^= bits
		default:
			mode = mode&^who | bits
		}
	}
	return c.Shell.Files.Chmod(name, mode)
}

// chown succeeds, since a runbook gives files back to their service, and says that it had no effect.
func chown(_ context.Context, c *Call) error {
	operands := Operands(c.Args)
	if len(operands) < 2 {
		return errors.New("missing operand")
	}
	c.Shell.notModelled("the owner of a file")
	return c.each(operands[1:], func(name string) error {
		_, err := c.Shell.Files.Stat(c.Shell.Abs(name))
		return err
	})
}

func mktemp(_ context.Context, c *Call) error {
	o := c.Options()
	directory, parent, inTemp := o.Bool("-d --directory"), o.String("-p --tmpdir", ""), o.Bool("-t")
	o.Lacks("-q -u --suffix --dry-run")
	operands, err := o.Parse()
	if err != nil {
		return err
	}
	if *parent == "" && (*inTemp || len(operands) == 0) {
		*parent = "/tmp"
	}
	template := append(operands, "tmp.XXXXXXXXXX")[0]
	name := path.Join(*parent, strings.TrimRight(template, "X")+rand.Text()[:10])
	if *directory {
		err = c.Shell.Files.Mkdir(c.Shell.Abs(name))
	} else {
		err = c.WriteFile(name, nil)
	}
	if err != nil {
		return err
	}
	return c.println(name)
}

func tee(_ context.Context, c *Call) (err error) {
	o := c.Options()
	appending := o.Bool("-a --append")
	o.Ignore("-i -p")
	operands, err := o.Parse()
	if err != nil {
		return err
	}
	// The files open after the first read, as the command before this one may still be reading them.
	first := make([]byte, 32<<10)
	size, _ := c.Stdin.Read(first) // An error shows again at the next read.
	outputs := []io.Writer{c.Stdout}
	for _, name := range operands {
		file, openErr := c.create(name, *appending)
		if openErr != nil {
			return openErr
		}
		defer func() { err = errors.Join(err, file.Close()) }()
		outputs = append(outputs, file)
	}
	_, err = io.Copy(io.MultiWriter(outputs...), io.MultiReader(strings.NewReader(string(first[:size])), c.Stdin))
	return err
}

func basename(_ context.Context, c *Call) error {
	operands := append(Operands(c.Args), "")
	if len(operands) == 1 {
		return errors.New("missing operand")
	}
	return c.println(strings.TrimSuffix(path.Base(operands[0]), operands[1]))
}

func dirname(_ context.Context, c *Call) error {
	return c.each(Operands(c.Args), func(name string) error { return c.println(path.Dir(path.Clean(name))) })
}

// realpath is also readlink -f. Without a flag, readlink fails, since no file is a link.
func realpath(_ context.Context, c *Call) error {
	operands := Operands(c.Args)
	if path.Base(c.Name) == "readlink" && len(operands) == len(c.Args) {
		return Exit(1)
	}
	return c.each(operands, func(name string) error { return c.println(c.Shell.Abs(name)) })
}

func (c *Call) println(line string) error {
	_, err := fmt.Fprintln(c.Stdout, line)
	return err
}
