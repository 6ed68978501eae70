package shell

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

// argument is a flag, a flag's value or an operand of a real program.
type argument struct {
	// flag is empty for an operand.
	flag string
	// The value is Args[word] from offset on. A switch has an empty one.
	word, offset int
	// isFile says that the value names a file that has yet to be staged.
	isFile bool
}

func (in *invocation) value(a argument) string { return in.Args[a.word][a.offset:] }

func (in *invocation) setValue(a argument, value string) {
	in.Args[a.word] = in.Args[a.word][:a.offset] + value
}

// given lists the uses of some flags, which are named with spaces between them.
func (in *invocation) given(flags string) []argument {
	names := strings.Fields(flags)
	return slices.DeleteFunc(slices.Clone(in.arguments), func(a argument) bool { return !slices.Contains(names, a.flag) })
}

func (in *invocation) has(flags string) bool { return len(in.given(flags)) > 0 }

// fileOperands has the operands that name files.
func (in *invocation) fileOperands() (names []string) {
	for _, a := range in.arguments {
		if a.flag == "" && a.isFile {
			names = append(names, in.value(a))
		}
	}
	return names
}

// prepend adds flags of the shell's own before the script's.
func (in *invocation) prepend(flags ...string) {
	in.Args = slices.Concat(flags, in.Args)
	for i := range in.arguments {
		in.arguments[i].word += len(flags)
	}
}

// The marks that follow a flag in programs.yaml.
const (
	takesFile     = '/'
	takesOptional = "?"
	flagMarks     = "=/?"
)

// takes returns the marks of a flag, and false if the flag is not modelled.
func (p program) takes(flag string) (marks string, modelled bool) {
	for word := range strings.FieldsSeq(p.Flags + " --help") {
		name := strings.TrimRight(word, flagMarks)
		isGroup := !p.WholeWords && !strings.HasPrefix(name, "--")
		if name == flag || isGroup && len(flag) == 2 && strings.Contains(name[1:], flag[1:]) {
			return word[len(name):], true
		}
	}
	return "", false
}

// parse finds the flags and operands as getopt does, and refuses a flag that is not modelled.
func (in *invocation) parse() error {
	if in.Text {
		return nil
	}
	onlyOperands := false
	for word := 0; word < len(in.Args); word++ {
		arg := in.Args[word]
		// Only a program such as find has flags with no dash.
		_, isListed := in.takes(arg)
		isWholeFlag := isListed && in.WholeWords
		switch {
		case arg == "--" && !onlyOperands:
			onlyOperands = true
		case onlyOperands || arg == "-" || !strings.HasPrefix(arg, "-") && !isWholeFlag:
			in.arguments = append(in.arguments, argument{word: word, isFile: true})
		default:
			last, err := in.parseFlags(word)
			if err != nil {
				return err
			}
			word = last
		}
	}
	first := slices.IndexFunc(in.arguments, func(a argument) bool { return a.flag == "" })
	if in.Script && first >= 0 && !in.has(in.ScriptFlags) {
		in.arguments[first].flag, in.arguments[first].isFile = scriptOperand, false
	}
	return nil
}

// scriptOperand is the flag that stands for a first operand such as grep's pattern.
const scriptOperand = "SCRIPT"

// parseFlags reads the flags in one word, and returns the last word that they take.
func (in *invocation) parseFlags(word int) (last int, err error) {
	arg := in.Args[word]
	if in.WholeWords {
		return in.parseFlag(arg, word, len(arg), false)
	}
	if strings.HasPrefix(arg, "--") {
		flag, _, joined := strings.Cut(arg, "=")
		return in.parseFlag(flag, word, min(len(flag)+1, len(arg)), joined)
	}
	for at := 1; ; at++ {
		flag := "-" + arg[at:at+1]
		marks, modelled := in.takes(flag)
		if !modelled || marks != "" || at+1 == len(arg) {
			return in.parseFlag(flag, word, at+1, at+1 < len(arg))
		}
		in.arguments = append(in.arguments, argument{flag: flag, word: word, offset: len(arg)})
	}
}

// parseFlag reads one flag, whose value begins at offset if it is joined to the flag.
func (in *invocation) parseFlag(flag string, word, offset int, joined bool) (last int, err error) {
	marks, modelled := in.takes(flag)
	if !modelled {
		return 0, in.NotModelled(in.name + " " + flag)
	}
	if marks == "" || marks == takesOptional {
		in.arguments = append(in.arguments, argument{flag: flag, word: word, offset: offset})
		return word, nil
	}
	for _, mark := range marks {
		if !joined {
			word, offset = word+1, 0
		}
		joined = false
		// The program itself says that a value is missing.
		if word < len(in.Args) {
			in.arguments = append(in.arguments, argument{flag, word, offset, mark == takesFile})
		}
	}
	return word, nil
}

// stageArguments copies the files that the arguments name, and points the arguments at the copies.
func (in *invocation) stageArguments() error {
	depth := withEntries
	if in.Recurses || in.has(in.RecursesWith) {
		depth = wholeTree
	}
	err := in.scratch.stage(in.Shell.Dir, itself)
	// Without -r, grep reads its input and not the directory.
	if err == nil && in.DefaultsToHere && len(in.fileOperands()) == 0 && (!in.Script || depth == wholeTree) {
		err = in.scratch.stage(in.Shell.Dir, depth)
	}
	if err == nil && in.writes() {
		err = in.scratch.stage(in.tempDir(), itself)
	}
	if err != nil {
		return err
	}
	for _, a := range in.arguments {
		if !a.isFile {
			continue
		}
		staged, err := in.stageName(in.Shell.Dir, in.value(a), depth)
		if err != nil {
			return err
		}
		in.setValue(a, staged)
	}
	return nil
}

// devices are the same on every machine. A program that writes is never given one, since it could change the device's mode or time.
var devices = strings.Fields("/dev/null /dev/zero /dev/random /dev/urandom /dev/stdin /dev/stdout /dev/stderr")

// stageName copies what a name leads to from dir, and returns the name by which the program finds the copy.
func (in *invocation) stageName(dir, name string, depth int) (string, error) {
	if name == "" || name == "-" || in.pipes.has(name) || slices.Contains(devices, name) && !in.writes() {
		return name, nil
	}
	if path.IsAbs(name) {
		dir = "/"
	}
	var kept []string
	for element := range strings.SplitSeq(name, "/") {
		if element == ".." {
			// The root is its own parent, and the copy's root is not.
			if dir == "/" {
				element = "."
			} else if err := in.scratch.stage(dir, itself); err != nil {
				return "", err
			}
		}
		dir, kept = path.Join(dir, element), append(kept, element)
	}
	if _, err := in.Shell.Files.Stat(dir); err != nil && isKernelFile(dir) && dir != nullDevice {
		return "", in.NotModelled(in.name + " on " + dir)
	}
	in.scratch.operands[dir] = true
	if err := in.scratch.stage(dir, depth); err != nil {
		return "", fmt.Errorf("copy %s: %w", name, err)
	}
	if path.IsAbs(name) {
		return in.scratch.root() + strings.Join(kept, "/"), nil
	}
	return strings.Join(kept, "/"), nil
}
