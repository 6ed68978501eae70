package shell

import (
	"context"
	"fmt"
	"io/fs"
	"math"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"mvdan.cc/sh/v3/pattern"
)

func init() { register(map[string]Command{"find": find}) }

// foundFile has a file's name as find prints it.
type foundFile struct {
	name string
	info fs.FileInfo
}

type predicate func(foundFile) bool

// finder reads find's expression, and holds what its actions leave to be done.
type finder struct {
	*Call
	ctx                context.Context
	rest               []string
	minDepth, maxDepth int
	hasAction, failed  bool
	// last runs once every file has been seen, in reverse, so that a directory is deleted after its content.
	last []func()
}

const otherPredicates = `-amin -anewer -atime -cmin -cnewer -ctime -execdir -fls -fprint -fprintf -fstype -gid -group -ilname -inum -iregex
	-links -lname -newer -newermt -nogroup -nouser -ok -perm -printf -prune -quit -readable -regex -regextype -samefile -uid -user -writable`

func find(ctx context.Context, c *Call) error {
	args := c.Args
	if len(args) > 0 && slices.Contains([]string{"-L", "-H", "-P"}, args[0]) {
		args = args[1:]
	}
	var roots []string
	for len(args) > 0 && !strings.HasPrefix(args[0], "-") && args[0] != "!" && args[0] != "(" {
		roots, args = append(roots, args[0]), args[1:]
	}
	if len(roots) == 0 {
		roots = []string{"."}
	}
	f := &finder{Call: c, ctx: ctx, rest: args, maxDepth: math.MaxInt}
	matches, err := f.alternatives()
	if err != nil {
		return err
	}
	if len(f.rest) > 0 {
		return fmt.Errorf("unexpected %q", f.rest[0])
	}
	err = c.each(roots, func(root string) error { return f.walk(root, matches) })
	for _, action := range slices.Backward(f.last) {
		action()
	}
	if err == nil && f.failed {
		return Exit(1)
	}
	return err
}

func (f *finder) walk(root string, matches predicate) error {
	start := f.Shell.Abs(root)
	return Walk(f.Shell.Files, start, func(name string, info fs.FileInfo) error {
		file, depth := foundFile{root, info}, 0
		if name != start {
			below := strings.TrimPrefix(name[len(start):], "/")
			file.name, depth = strings.TrimSuffix(root, "/")+"/"+below, 1+strings.Count(below, "/")
		}
		if depth >= f.minDepth && matches(file) && !f.hasAction {
			fmt.Fprintln(f.Stdout, file.name)
		}
		if depth >= f.maxDepth {
			return fs.SkipDir
		}
		return f.ctx.Err()
	})
}

func (f *finder) accept(words ...string) bool {
	found := len(f.rest) > 0 && slices.Contains(words, f.rest[0])
	if found {
		f.rest = f.rest[1:]
	}
	return found
}

func (f *finder) alternatives() (predicate, error) {
	var all []predicate
	for len(f.rest) > 0 && !slices.Contains([]string{")", "-o", "-or"}, f.rest[0]) {
		if f.accept("-a", "-and") {
			continue
		}
		next, err := f.primary()
		if err != nil {
			return nil, err
		}
		all = append(all, next)
	}
	left := func(file foundFile) bool {
		return !slices.ContainsFunc(all, func(holds predicate) bool { return !holds(file) })
	}
	if !f.accept("-o", "-or") {
		return left, nil
	}
	right, err := f.alternatives()
	return func(file foundFile) bool { return left(file) || right(file) }, err
}

func (f *finder) primary() (predicate, error) {
	if len(f.rest) == 0 {
		return nil, f.Fail(1, "expected an expression")
	}
	word := f.rest[0]
	f.rest = f.rest[1:]
	switch word {
	case "!", "-not":
		inner, err := f.primary()
		return func(file foundFile) bool { return !inner(file) }, err
	case "(":
		inner, err := f.alternatives()
		if err == nil && !f.accept(")") {
			return nil, f.Fail(1, "missing ')'")
		}
		return inner, err
	case "-xdev", "-mount", "-depth", "-follow", "-true":
		return func(foundFile) bool { return true }, nil
	case "-empty":
		return f.isEmpty, nil
	case "-print", "-print0", "-ls", "-delete":
		f.hasAction = true
		return func(file foundFile) bool { f.act(word, file); return true }, nil
	case "-exec":
		f.hasAction = true
		return f.exec()
	case "-name", "-iname", "-path", "-ipath", "-wholename", "-type", "-size", "-mtime", "-mmin", "-maxdepth", "-mindepth":
		if len(f.rest) == 0 {
			return nil, fmt.Errorf("missing argument to `%s'", word)
		}
		value := f.rest[0]
		f.rest = f.rest[1:]
		return f.test(word, value)
	}
	if slices.Contains(strings.Fields(otherPredicates), word) {
		return nil, f.NotModelled("find " + word)
	}
	return nil, fmt.Errorf("unknown predicate `%s'", word)
}

func (f *finder) isEmpty(file foundFile) bool {
	entries, _ := f.Shell.Files.ReadDir(f.Shell.Abs(file.name)) // A file has none.
	return len(entries) == 0 && (file.info.IsDir() || file.info.Size() == 0)
}

func (f *finder) act(action string, file foundFile) {
	switch action {
	case "-print":
		fmt.Fprintln(f.Stdout, file.name)
	case "-print0":
		fmt.Fprint(f.Stdout, file.name, "\x00")
	case "-ls":
		fmt.Fprintln(f.Stdout, listing{long: new(true), human: new(false)}.line(file.name, file.info))
	default:
		f.last = append(f.last, func() {
			if err := f.Shell.Files.Remove(f.Shell.Abs(file.name)); err != nil {
				f.failed = true
				fmt.Fprintf(f.Stderr, "find: cannot delete '%s': %s\n", file.name, reason(err))
			}
		})
	}
}

func (f *finder) exec() (predicate, error) {
	end := slices.IndexFunc(f.rest, func(word string) bool { return word == ";" || word == "+" })
	if end < 1 {
		return nil, f.Fail(1, "missing argument to `-exec'")
	}
	command, batched := f.rest[:end], f.rest[end] == "+"
	f.rest = f.rest[end+1:]
	if !batched {
		return func(file foundFile) bool { return f.Exec(f.ctx, replaceIn(command, "{}", file.name)) == 0 }, nil
	}
	var names []string
	f.last = append(f.last, func() {
		if len(names) > 0 && f.Exec(f.ctx, slices.Concat(command[:end-1], names)) != 0 {
			f.failed = true
		}
	})
	return func(file foundFile) bool { names = append(names, file.name); return true }, nil
}

func replaceIn(words []string, old, replacement string) []string {
	var replaced []string
	for _, word := range words {
		replaced = append(replaced, strings.ReplaceAll(word, old, replacement))
	}
	return replaced
}

var amountPattern = regexp.MustCompile(`^([-+]?)(\d+)([ckMG]?)$`)

func (f *finder) test(name, value string) (predicate, error) {
	switch name {
	case "-type":
		return func(file foundFile) bool {
			return value == "d" && file.info.IsDir() || value == "f" && !file.info.IsDir()
		}, nil
	case "-name", "-iname":
		glob, err := Glob(value, name == "-iname")
		return func(file foundFile) bool { return glob.MatchString(path.Base(file.name)) }, err
	case "-path", "-ipath", "-wholename":
		glob, err := Glob(value, name == "-ipath")
		return func(file foundFile) bool { return glob.MatchString(file.name) }, err
	}
	parts := amountPattern.FindStringSubmatch(value)
	if parts == nil {
		return nil, fmt.Errorf("invalid argument `%s' to `%s'", value, name)
	}
	amount, err := strconv.Atoi(parts[2])
	var measure func(fs.FileInfo) int
	switch name {
	case "-maxdepth":
		f.maxDepth = amount
	case "-mindepth":
		f.minDepth = amount
	case "-mtime":
		measure = func(info fs.FileInfo) int { return int(time.Since(info.ModTime()).Hours() / 24) }
	case "-mmin":
		measure = func(info fs.FileInfo) int { return int(time.Since(info.ModTime()).Minutes()) }
	default:
		unit := map[string]int64{"": 512, "c": 1, "k": 1 << 10, "M": 1 << 20, "G": 1 << 30}[parts[3]]
		measure = func(info fs.FileInfo) int { return int((info.Size() + unit - 1) / unit) }
	}
	return func(file foundFile) bool {
		switch {
		case measure == nil:
			return true
		case parts[1] == "+":
			return measure(file.info) > amount
		case parts[1] == "-":
			return measure(file.info) < amount
		}
		return measure(file.info) == amount
	}, err
}

// Glob compiles a shell pattern in which * matches slashes too.
func Glob(glob string, anyCase bool) (*regexp.Regexp, error) {
	mode := pattern.EntireString
	if anyCase {
		mode |= pattern.NoGlobCase
	}
	source, err := pattern.Regexp(glob, mode)
	if err != nil {
		return nil, err
	}
	return regexp.Compile(source)
}
