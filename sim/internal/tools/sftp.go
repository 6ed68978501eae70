package tools

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	words "mvdan.cc/sh/v3/shell"
)

// sftpSession is a connection and its present directory.
type sftpSession struct {
	files remoteFiles
	dir   string
}

// sftpBatch reads its commands from a file or from standard input.
func sftpBatch(args []string, password string) error {
	flags := newSSHFlags("sftp", "BFPRcil", "46ACfpqrv")
	batch := flags.StringP("batch", "b", "-", "a file of commands")
	if err := parse(flags.FlagSet, args); err != nil {
		return err
	}
	if flags.NArg() == 0 {
		return errors.New("usage: sftp [-b FILE] [user@]host[:path]")
	}
	destination, start, _ := strings.Cut(flags.Arg(0), ":")
	files, err := copier{flags: flags, password: password}.open(destination)
	if err != nil {
		return err
	}
	s := &sftpSession{files, path.Join("/", start)}
	if !s.remote(".").isDir() {
		return s.run("get", append([]string{s.dir}, flags.Args()[1:]...))
	}
	input := os.Stdin
	if *batch != "-" {
		input, err = os.Open(*batch)
		if err != nil {
			return err
		}
		defer input.Close()
	}
	lines := bufio.NewScanner(input)
	for lines.Scan() {
		line, mayFail := strings.CutPrefix(lines.Text(), "-")
		command, err := words.Fields(line, func(string) string { return "" })
		if err != nil {
			return err
		}
		if len(command) == 0 {
			continue
		}
		if slices.Contains([]string{"bye", "exit", "quit"}, command[0]) {
			return nil
		}
		err = s.run(command[0], command[1:])
		if err != nil && !mayFail {
			return err
		}
	}
	return lines.Err()
}

func (s *sftpSession) remote(name string) location {
	if !path.IsAbs(name) {
		name = path.Join(s.dir, name)
	}
	return location{s.files, path.Clean(name)}
}

func (s *sftpSession) run(verb string, args []string) error {
	var recursive bool
	for len(args) > 0 && strings.HasPrefix(args[0], "-") {
		recursive = recursive || strings.ContainsAny(args[0], "rR")
		args = args[1:]
	}
	if len(args) == 0 && verb != "ls" && verb != "pwd" {
		return fmt.Errorf("%s needs a path", verb)
	}
	args = append(args, ".", ".")
	switch verb {
	case "get", "mget":
		target, err := local(args[1])
		for _, source := range s.remote(args[0]).matches() {
			err = errors.Join(err, source.copyTo(target, recursive))
		}
		return err
	case "put", "mput":
		source, err := local(args[0])
		if err != nil {
			return err
		}
		return source.copyTo(s.remote(args[1]), recursive)
	case "ls":
		entries, err := s.files.ReadDir(s.remote(args[0]).name)
		for _, entry := range entries {
			fmt.Println(entry.Name())
		}
		return err
	case "cd":
		if !s.remote(args[0]).isDir() {
			return fmt.Errorf("%s is not a directory", args[0])
		}
		s.dir = s.remote(args[0]).name
		return nil
	case "pwd":
		fmt.Println("Remote working directory:", s.dir)
		return nil
	case "lcd":
		return os.Chdir(args[0])
	case "mkdir":
		return s.files.Mkdir(s.remote(args[0]).name)
	case "rm", "rmdir":
		return s.files.Remove(s.remote(args[0]).name)
	case "rename":
		return s.files.Rename(s.remote(args[0]).name, s.remote(args[1]).name)
	case "chgrp", "chmod", "chown", "copy", "cp", "df", "lls", "lmkdir", "ln", "lpwd", "reget", "reput", "symlink":
		return notModelled("sftp's command " + verb)
	}
	return fmt.Errorf("invalid command %q", verb)
}
