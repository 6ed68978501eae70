package hosts

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/relapse-harness/relapse/internal/poll"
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
		"ls": ls, "cp": cp, "rm": rm, "sleep": sleep, "openssl": openssl,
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
	return c.session.write(absolute(c.dir, names[1]), data)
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
