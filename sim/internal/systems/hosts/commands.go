package hosts

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/relapse-harness/relapse/sim/internal/cluster/shell"
)

// commonCommands are those that every host has, besides the shell's.
func commonCommands() map[string]Command {
	return map[string]Command{
		"sudo": sudo, "su": su, "ssh": hop, "sshpass": sshpass, "commands": listCommands,
		"systemctl": systemctl, "service": service, "journalctl": journalctl, "reboot": reboot,
		"ps": ps, "pgrep": pgrep, "pidof": pgrep, "df": df, "uptime": uptime, "mount": mount, "ip": ip, "ss": ss, "ping": ping,
	}
}

func listCommands(_ context.Context, c *Call) error {
	c.Host.mu.Lock()
	names := slices.AppendSeq(append(shell.Names(), shell.Programs()...), maps.Keys(c.Host.commands))
	c.Host.mu.Unlock()
	slices.Sort(names)
	_, err := fmt.Fprintln(c.Stdout, strings.Join(slices.Compact(names), " "))
	return err
}

// Table prints rows in columns.
func (c *Call) Table(rows ...[]string) error {
	// In one write, no remark can come in the middle of a row.
	var table bytes.Buffer
	w := tabwriter.NewWriter(&table, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		fmt.Fprintln(w, strings.Join(row, "\t"))
	}
	_ = w.Flush() // A buffer takes everything.
	_, err := table.WriteTo(c.Stdout)
	return err
}

// running lists the services that have a process.
func (h *Host) running() []*Service {
	var running []*Service
	for _, s := range h.Services() {
		if s.Status() == Running {
			running = append(running, s)
		}
	}
	return running
}

// pgrep is also pidof.
func pgrep(_ context.Context, c *Call) error {
	o := c.Options()
	named, exact, full := o.Bool("-a -l --list-name"), o.Bool("-x --exact"), o.Bool("-f --full")
	operands, err := o.Parse()
	if err != nil {
		return err
	}
	if len(operands) != 1 {
		return errors.New("one pattern is needed")
	}
	if *full && strings.ContainsAny(operands[0], " /=") {
		return c.NotModelled("a process's path and arguments")
	}
	if *exact || strings.HasSuffix(c.Name, "pidof") {
		operands[0] = "^" + operands[0] + "$"
	}
	pattern, err := regexp.Compile(operands[0])
	if err != nil {
		return fmt.Errorf("read the pattern: %w", err)
	}
	if !slices.ContainsFunc(c.Host.Services(), func(s *Service) bool { return pattern.MatchString(s.Name) }) {
		c.Incomplete("any process but those of the host's services")
	}
	status := Exit(1)
	for _, s := range c.Host.running() {
		if !pattern.MatchString(s.Name) {
			continue
		}
		status = 0
		pid, _ := s.Process()
		if *named {
			fmt.Fprintln(c.Stdout, pid, s.Name)
		} else {
			fmt.Fprintln(c.Stdout, pid)
		}
	}
	return status
}
