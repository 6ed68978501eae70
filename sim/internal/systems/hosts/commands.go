package hosts

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"mvdan.cc/sh/v3/interp"

	"github.com/relapse-harness/relapse/internal/plumbing/poll"
)

func commonCommands() map[string]Command {
	say := func(what func(*Call) string) Command {
		return func(_ context.Context, c *Call) error {
			_, err := fmt.Fprintln(c.Stdout, what(c))
			return err
		}
	}
	return map[string]Command{
		"sudo": sudo, "su": bash, "bash": bash, "sh": bash, "ssh": hop,
		"cat": cat, "grep": grep, "head": headOrTail, "tail": headOrTail, "wc": wc, "sed": sed,
		"ls": ls, "cp": cp, "rm": rm, "sleep": sleep, "openssl": openssl, "which": which,
		"hostname": say(func(c *Call) string { return c.Host.Name }),
		"whoami":   say(func(c *Call) string { return c.session.user }),
		"date":     say(func(*Call) string { return time.Now().UTC().Format(time.UnixDate) }),
		"commands": say(func(c *Call) string {
			c.Host.mu.Lock()
			defer c.Host.mu.Unlock()
			return strings.Join(slices.Sorted(maps.Keys(c.Host.commands)), " ")
		}),
	}
}

// which also stands in for type and command -v.
func which(_ context.Context, c *Call) (err error) {
	for _, name := range operands(c.Args) {
		found := name
		if !interp.IsBuiltin(name) {
			if c.Host.command(name) == nil {
				err = Exit(1)
				continue
			}
			found = "/usr/bin/" + path.Base(name)
			for _, file := range slices.Sorted(maps.Keys(c.Host.tree())) {
				if path.Base(file) == path.Base(name) && !c.Host.isDir(file) {
					found = "/" + file
				}
			}
		}
		if c.Args[0] == "--describe" {
			fmt.Fprint(c.Stdout, name, " is ")
		}
		fmt.Fprintln(c.Stdout, found)
	}
	return err
}

func ls(_ context.Context, c *Call) error {
	names := operands(c.Args)
	if len(names) == 0 {
		names = []string{"."}
	}
	tree := c.Host.tree()
	for _, name := range names {
		at := treePath(absolute(c.dir, name))
		if info, err := tree.Stat(at); err != nil {
			return fmt.Errorf("cannot access '%s': No such file or directory", name)
		} else if !info.IsDir() {
			fmt.Fprintln(c.Stdout, name)
		}
		entries, _ := tree.ReadDir(at)
		for _, entry := range entries {
			fmt.Fprintln(c.Stdout, entry.Name())
		}
	}
	return nil
}

func cp(_ context.Context, c *Call) error {
	names := operands(c.Args)
	if len(names) != 2 {
		return errors.New("usage: cp FILE FILE")
	}
	data, err := c.ReadFile(names[0])
	if err != nil {
		return err
	}
	to := absolute(c.dir, names[1])
	if c.Host.isDir(to) {
		to = path.Join(to, path.Base(names[0]))
	}
	return c.session.write(to, data)
}

func rm(_ context.Context, c *Call) error {
	names := operands(c.Args)
	force := strings.Contains(strings.Join(c.Args[:len(c.Args)-len(names)], ""), "f")
	for _, name := range names {
		if removed, err := c.session.remove(absolute(c.dir, name)); err != nil {
			return err
		} else if removed == 0 && !force {
			return fmt.Errorf("cannot remove '%s': No such file or directory", name)
		}
	}
	return nil
}

func sleep(ctx context.Context, c *Call) error {
	seconds, err := strconv.ParseFloat(strings.Join(c.Args, ""), 64)
	if err != nil {
		return errors.New("usage: sleep SECONDS")
	}
	poll.Pause(ctx, time.Duration(seconds*float64(time.Second)))
	return nil
}
