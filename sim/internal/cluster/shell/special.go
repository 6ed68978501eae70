package shell

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// This file treats the programs that find files by more than their arguments, or that can answer about the machine.

// preparations run between reading a program's arguments and copying its files.
var preparations = map[string]func(*invocation) error{
	"awk": checkAwk, "rm": guardRoot, "gzip": stageOtherNames, "stat": adjustStat, "date": checkDate,
	"md5sum": stageSums, "sha1sum": stageSums, "sha256sum": stageSums, "sha512sum": stageSums,
}

// dispatch runs the program with whatever it needs around it.
func (in *invocation) dispatch(ctx context.Context) error {
	wrappers := map[string]func(context.Context, *invocation) error{
		"sed": sed, "find": find, "tar": tar, "ls": list, "openssl": realOpenSSL, "cp": place, "mv": place, "install": place,
	}
	if wrapper := wrappers[in.name]; wrapper != nil {
		return wrapper(ctx, in)
	}
	return in.parseAndRun(ctx, preparations[in.name])
}

var (
	// awkLiteral is a string, a regular expression where an operand may begin, or a comment.
	awkLiteral = regexp.MustCompile(`"(\\.|[^"\\])*"|(^|[(,{};!~&|=?:\n])\s*/(\\.|\[[^\]]*\]|[^/\\\n])*/|#.*`)
	awkStream  = regexp.MustCompile(`>>?\s*"/dev/(stderr|stdout|null)"`)
	awkBracket = regexp.MustCompile(`\([^()]*\)`)
	// awkOutside finds a use of a command, or of a file by a name that the program has for it.
	awkOutside = regexp.MustCompile(`\bsystem\b|[^|]\|[^|]|\bgetline\b[^;})\n]*<|@|\bARG(C|V\[[^\]]*\])\s*=[^=]`)
	// awkFileName finds a use of a file's name that would see the copy's name.
	awkFileName = regexp.MustCompile(`\b(split|substr|length|index|match|g?sub)\s*\([^)]*\bFILENAME|[^=!]=\s*FILENAME|FILENAME\s*(!?~|[=!]=\s*")`)
	awkRedirect = regexp.MustCompile(`\bprintf?\b[^;}\n]*>`)
)

// checkAwk refuses a program that confinement would stop, since awk would carry on as if the file were missing.
func checkAwk(in *invocation) error {
	for _, a := range in.given(scriptOperand + " -f") {
		source := in.value(a)
		if a.isFile {
			data, err := in.Shell.Files.ReadFile(in.Shell.Abs(source))
			if err != nil {
				return in.Fail(statusUsage, "%s", explain(err))
			}
			source = string(data)
		}
		code := awkLiteral.ReplaceAllString(awkStream.ReplaceAllString(source, ""), `$2""`)
		if awkFileName.MatchString(code) && slices.ContainsFunc(in.fileOperands(), path.IsAbs) {
			return in.NotModelled("an awk program that examines FILENAME for an absolute path")
		}
		outside := awkOutside.MatchString(code)
		// Within brackets, > compares.
		for awkBracket.MatchString(code) && !outside {
			outside = slices.ContainsFunc(awkBracket.FindAllString(code, -1), awkRedirect.MatchString)
			code = awkBracket.ReplaceAllString(code, " ")
		}
		if outside || awkRedirect.MatchString(code) {
			return in.NotModelled("an awk program that names a file or runs a command")
		}
	}
	return nil
}

// sed runs in its own sandbox mode, which refuses the commands e, r and w as it refuses a script that is wrong.
func sed(ctx context.Context, in *invocation) error {
	const statusBadScript = Exit(1)
	status := in.parseAndRun(ctx, func(in *invocation) error {
		for _, suffix := range in.given("-i --in-place") {
			if strings.Contains(in.value(suffix), "/") {
				return in.NotModelled("sed -i with a directory for its backups")
			}
		}
		in.prepend("--sandbox")
		return nil
	})
	if !errors.Is(status, statusBadScript) {
		return status
	}
	var script []string
	for _, a := range in.given("-E -r --regexp-extended " + scriptOperand + " " + in.ScriptFlags) {
		switch {
		case a.isFile:
			script = append(script, "-f", in.value(a))
		case a.flag == scriptOperand, a.flag == "-e", a.flag == "--expression":
			script = append(script, "-e", in.value(a))
		default:
			script = append(script, "-E")
		}
	}
	// With no input, sed only compiles the script.
	refuses := func(args ...string) bool {
		return errors.Is(in.start(ctx, Call{Args: args, Stdout: io.Discard, Stderr: io.Discard}), statusBadScript)
	}
	if refuses(append([]string{"--sandbox"}, script...)...) && !refuses(script...) {
		return in.NotModelled("a sed script that names a file or runs a command")
	}
	return status
}

// findDirective is one of -printf's that tells of an owner, an inode or a time that the host's files do not have.
var findDirective = regexp.MustCompile(`%[-+ #\d.]*[^-+ #\d.%MPTYdfhmpsty]`)

// find runs a closing -exec itself, since the command is one of the host's.
func find(ctx context.Context, in *invocation) error {
	var command []string
	if at := slices.Index(in.Args, "-exec"); at >= 0 {
		in.Args, command = in.Args[:at:at], in.Args[at+1:]
		end := slices.IndexFunc(command, func(word string) bool { return word == ";" || word == "+" })
		if end < 1 || end != len(command)-1 || slices.Contains(in.Args, "-delete") {
			return in.NotModelled("find with -exec anywhere but at its end")
		}
	}
	found := filepath.Join(string(in.scratch.folder), "found")
	status := in.parseAndRun(ctx, func(in *invocation) error {
		for _, format := range in.given("-printf") {
			if directive := findDirective.FindString(strings.ReplaceAll(in.value(format), "%%", "")); directive != "" {
				return in.NotModelled("find -printf " + directive)
			}
		}
		// The name of the copy's root must not be what a pattern matches.
		absolute := len(in.fileOperands()) > 0 && !slices.ContainsFunc(in.fileOperands(), isRelative)
		for _, a := range in.given("-path -ipath -wholename -regex -iregex") {
			if pattern := strings.TrimPrefix(in.value(a), "^"); absolute {
				in.setValue(a, patternSpecial.ReplaceAllString(in.scratch.root(), "[$0]")+pattern)
			} else if slices.ContainsFunc(in.fileOperands(), path.IsAbs) {
				return in.NotModelled("find " + a.flag + " with both absolute and relative starting points")
			}
		}
		if command != nil {
			in.Args, in.Writes = append(in.Args, "-fprint0", found), true
		}
		return nil
	})
	list, _ := os.ReadFile(found) // Without -exec, or after a mistake, there is none.
	matches := strings.FieldsFunc(string(unstage(list, in.scratch.root())), func(r rune) bool { return r == 0 })
	if len(matches) > 0 && command[len(command)-1] == "+" {
		if in.Exec(ctx, slices.Concat(command[:len(command)-2], matches)) != 0 {
			return Exit(1)
		}
		return status
	}
	for _, match := range matches {
		_ = in.Exec(ctx, replaceIn(command[:len(command)-1], "{}", match)) // With a semicolon, its status is not find's.
	}
	return status
}

var patternSpecial = regexp.MustCompile(`[*?+.[(){}|$]`)

func isRelative(name string) bool { return !path.IsAbs(name) }

func tar(ctx context.Context, in *invocation) error {
	// In the old style, the first word is letters without a dash, whose values follow in their order.
	if len(in.Args) > 0 && !strings.HasPrefix(in.Args[0], "-") {
		var flags []string
		letters, rest := in.Args[0], in.Args[1:]
		for _, letter := range letters {
			flags = append(flags, "-"+string(letter))
			if marks, _ := in.takes("-" + string(letter)); marks != "" && len(rest) > 0 {
				flags, rest = append(flags, rest[0]), rest[1:]
			}
		}
		in.Args = append(flags, rest...)
	}
	// tar starts gzip through a shell. No flag that takes a command line is modelled.
	in.helpers = []string{findProgram("gzip"), findProgram("sh")}
	return in.parseAndRun(ctx, func(in *invocation) error {
		creating, dir := in.has("-c --create"), in.Shell.Dir
		for i, a := range in.arguments {
			name, err := in.value(a), error(nil)
			switch a.flag {
			case "-C", "--directory":
				name, err = in.stageName(dir, name, itself)
				dir = Shell{Dir: dir}.Abs(in.value(a))
			case "--exclude":
				if creating && path.IsAbs(name) {
					name = in.scratch.root() + name
				}
			case "":
				if creating {
					name, err = in.stageName(dir, name, wholeTree)
				}
			default:
				continue
			}
			if err != nil {
				return err
			}
			in.setValue(a, name)
			in.arguments[i].isFile = false
		}
		// tar would make an existing parent anew, with another mode.
		if in.has("-x --extract --get") {
			if err := in.scratch.stageFolders(dir); err != nil {
				return err
			}
		}
		// An archive's name with a colon would be another machine's.
		in.prepend("--force-local", "--no-same-owner", "--same-permissions")
		if creating {
			in.prepend("--owner=root:0", "--group=root:0", "--transform=s,^.*/"+path.Base(string(in.scratch.folder))+stagingDir+"/,,")
		}
		return nil
	})
}

func (in *invocation) sourcesAndTarget() (sources []string, target string) {
	sources = in.fileOperands()
	if named := in.given("-t --target-directory"); len(named) > 0 {
		return sources, in.value(named[0])
	}
	if len(sources) == 0 {
		return nil, ""
	}
	return sources[:len(sources)-1], sources[len(sources)-1]
}

// stageLandings stages each source, and the place where it would land, without the rest of the target directory.
func stageLandings(in *invocation) error {
	sources, target := in.sourcesAndTarget()
	var failures []error
	for _, source := range sources {
		landing := path.Join(in.Shell.Abs(target), path.Base(source))
		if in.has("-T --no-target-directory") || path.Base(source) == ".." {
			landing = in.Shell.Abs(target)
		}
		failures = append(failures, in.scratch.stage(in.Shell.Abs(source), wholeTree), in.scratch.stage(landing, wholeTree))
	}
	if in.has("-b -S --backup --suffix") {
		failures = append(failures, in.scratch.stage(path.Dir(in.Shell.Abs(target)), withEntries))
	}
	return errors.Join(failures...)
}

// guardRoot refuses the host's root, which rm takes for an ordinary directory.
func guardRoot(in *invocation) error {
	if in.has(in.RecursesWith) && slices.ContainsFunc(in.fileOperands(), func(name string) bool { return in.Shell.Abs(name) == "/" }) {
		return errors.New("it is dangerous to operate recursively on '/'")
	}
	return nil
}

// stageOtherNames stages each operand's other name, which gzip reads or refuses to overwrite.
func stageOtherNames(in *invocation) (err error) {
	for _, name := range in.fileOperands() {
		name = in.Shell.Abs(name)
		for _, other := range []string{name + ".gz", strings.TrimSuffix(name, ".gz"), strings.TrimSuffix(name, ".tgz") + ".tar"} {
			err = errors.Join(err, in.scratch.stage(path.Clean(other), itself))
		}
	}
	return err
}

func list(ctx context.Context, in *invocation) error {
	var listing bytes.Buffer
	stdout := in.Stdout
	in.Stdout = &listing
	status := in.parseAndRun(ctx, nil)
	if _, err := io.WriteString(stdout, in.showOwners(listing.String())); err != nil {
		return err
	}
	return status
}

// statDirective tells of what the host's files do not have, such as an inode.
var statDirective = regexp.MustCompile(`%[-+ #\d.]*[^-+ #\d.%AFNYafnsy]`)

func adjustStat(in *invocation) error {
	formats := in.given("-c --format --printf")
	if len(formats) == 0 {
		return in.NotModelled("stat without a format")
	}
	for _, format := range formats {
		withOwner, err := in.statOwner(in.value(format))
		if err != nil {
			return err
		}
		in.setValue(format, withOwner)
		if directive := statDirective.FindString(strings.ReplaceAll(in.value(format), "%%", "")); directive != "" {
			return in.NotModelled("stat's " + directive)
		}
	}
	return nil
}

func checkDate(in *invocation) error {
	if slices.ContainsFunc(in.fileOperands(), func(operand string) bool { return !strings.HasPrefix(operand, "+") }) {
		return in.NotModelled("setting the clock")
	}
	return nil
}

// checksumLine has a file's name as its second group, in either form that sha256sum prints.
var checksumLine = regexp.MustCompile(`^(\s*[[:xdigit:]]+ [ *]?|\w+ \()(.+?)(\) = [[:xdigit:]]+)?(\r?\n?)$`)

// stageSums stages the files that a list of sums names, and gives the program the list on its input.
func stageSums(in *invocation) error {
	if !in.has("-c --check") {
		return nil
	}
	var sums strings.Builder
	for _, name := range orStdin(in.fileOperands()) {
		data, err := in.ReadFile(name)
		if err != nil {
			return err
		}
		for line := range strings.Lines(string(data)) {
			if parts := checksumLine.FindStringSubmatch(line); parts != nil {
				staged, err := in.stageName(in.Shell.Dir, parts[2], itself)
				if err != nil {
					return err
				}
				line = parts[1] + staged + parts[3] + "\n"
			}
			sums.WriteString(line)
		}
	}
	in.Stdin = strings.NewReader(sums.String())
	in.Args = slices.DeleteFunc(in.Args, func(arg string) bool { return arg == "-" || !strings.HasPrefix(arg, "-") })
	in.arguments = nil
	return nil
}
