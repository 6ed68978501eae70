package hosts

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/relapse-harness/relapse/sim/internal/cluster/shell"
)

// statusInactive is from https://www.freedesktop.org/software/systemd/man/latest/systemctl.html#Exit%20status.
const statusInactive = 3

// unitState has systemd's ActiveState and SubState.
func unitState(s *Service) (active, sub string) {
	switch s.Status() {
	case Running:
		return "active", "running"
	case Stopped:
		return "inactive", "dead"
	}
	return "failed", "failed"
}

func (h *Host) unit(name string) *Service {
	return h.FindService(strings.TrimPrefix(strings.TrimSuffix(name, ".service"), "vmware-"))
}

func service(ctx context.Context, c *Call) error {
	if len(c.Args) != 2 {
		return c.NotModelled("service with anything but a name and a verb")
	}
	return c.Exec(ctx, []string{"systemctl", c.Args[1], c.Args[0]})
}

type systemctlOptions struct {
	quiet, now, value *bool
	properties        *[]string
	lines             *int
}

func systemctl(ctx context.Context, c *Call) error {
	o := c.Options()
	options := systemctlOptions{o.Bool("-q --quiet"), o.Bool("--now"), o.Bool("--value"), o.List("-p --property"), o.Int("-n --lines", 10)}
	onlyFailed, state := o.Bool("--failed"), o.String("--state", "")
	kind, all, noLegend := o.String("-t --type", "service"), o.Bool("-a --all"), o.Bool("--no-legend")
	plain := o.Bool("--plain")
	o.Ignore("-l --full --no-pager")
	operands, err := o.Parse()
	if err != nil {
		return err
	}
	if *kind != "service" {
		return c.Unknown("--type " + *kind)
	}
	if *onlyFailed {
		*state = "failed"
	}
	if len(operands) == 0 || operands[0] == "list-units" {
		states := strings.FieldsFunc(*state, func(r rune) bool { return r == ',' })
		return c.listUnits(operands[min(len(operands), 1):], states, listStyle{*all, !*noLegend && !*options.quiet, *plain})
	}
	verb, units := operands[0], operands[1:]
	changes := slices.Contains([]string{"start", "stop", "restart", "enable", "disable", "daemon-reload", "reset-failed", "reboot"}, verb)
	switch {
	case !changes && !slices.Contains([]string{"status", "show", "is-active", "is-failed", "is-enabled"}, verb):
		return c.Unknown(verb)
	case changes && c.User() != "root":
		return c.Fail(1, "Failed to %s: Interactive authentication required.", strings.Join(operands, " "))
	case verb == "daemon-reload":
		return c.reloadUnits()
	case verb == "reset-failed":
		return nil
	case verb == "reboot":
		return c.reboot(ctx)
	case len(units) == 0 && (verb == "status" || verb == "show"):
		return c.Unknown(verb + " of the whole host")
	case len(units) == 0:
		return errors.New("too few arguments")
	}
	var last error
	var anyHolds bool
	for _, name := range units {
		err := c.actOnUnit(ctx, verb, name, options)
		if err != nil {
			last = err
		}
		anyHolds = anyHolds || err == nil
	}
	// A question about several units is answered yes if it holds for one.
	if anyHolds && strings.HasPrefix(verb, "is-") {
		return nil
	}
	return last
}

// reloadUnits reports any unit file or drop-in that a session has created, since no service here is made from one.
func (c *Call) reloadUnits() error {
	return shell.Walk(c.Host.Files, "/etc/systemd/system", func(name string, info fs.FileInfo) error {
		if _, created := c.Host.owners.Load(name); created && !info.IsDir() {
			c.NoEffect(name)
		}
		return nil
	})
}

type listStyle struct{ all, legend, plain bool }

// listUnits lists the services that match one of the patterns and are in one of the states.
func (c *Call) listUnits(patterns, states []string, style listStyle) error {
	// A bullet before a failed unit shifts its fields, which is why scripts ask for --plain.
	indent, bullet := "  ", "● "
	if style.plain {
		indent, bullet = "", ""
	}
	if len(patterns) == 0 && !slices.Equal(states, []string{"failed"}) {
		c.Incomplete("any other unit in systemctl's list")
	}
	var rows [][]string
	if style.legend {
		rows = append(rows, []string{indent + "UNIT", "LOAD", "ACTIVE", "SUB", "DESCRIPTION"})
	}
	for _, s := range c.Host.Services() {
		row := []string{s.Name + ".service", "loaded", "", ""}
		row[2], row[3] = unitState(s)
		named := len(patterns) == 0 || slices.ContainsFunc(patterns, func(pattern string) bool {
			matches, _ := path.Match(pattern, row[0]) // A bad pattern matches nothing.
			return matches
		})
		inState := slices.ContainsFunc(states, func(state string) bool { return slices.Contains(row[1:], state) })
		mark := indent
		if s.Status() == Failed {
			mark = bullet
		}
		if named && !s.NoUnit && (inState || len(states) == 0 && (style.all || s.Status() != Stopped)) {
			rows = append(rows, []string{mark + row[0], row[1], row[2], row[3], s.Name})
		}
	}
	if err := c.Table(rows...); err != nil || !style.legend {
		return err
	}
	_, err := fmt.Fprintf(c.Stdout, "\n%d loaded units listed.\n", len(rows)-1)
	return err
}

func (c *Call) actOnUnit(ctx context.Context, verb, name string, options systemctlOptions) error {
	s := c.Host.unit(name)
	if s == nil {
		return c.NotModelled("the service " + strings.TrimSuffix(name, ".service"))
	}
	if s.NoUnit {
		return c.noSuchUnit(verb, s.Name+".service", *options.quiet)
	}
	active, _ := unitState(s)
	answer := func(word string, yes bool, otherwise Exit) error {
		if !*options.quiet {
			fmt.Fprintln(c.Stdout, word)
		}
		if yes {
			return nil
		}
		return otherwise
	}
	switch verb {
	case "is-active":
		return answer(active, active == "active", statusInactive)
	case "is-failed":
		return answer(active, active == "failed", 1)
	case "is-enabled":
		return answer(s.enablement(), !s.disabled.Load(), 1)
	case "status":
		return c.showStatus(s, *options.lines)
	case "show":
		return c.showProperties(s, options)
	case "enable", "disable":
		c.Changed(verb, "service", s.Name)
		s.disabled.Store(verb == "disable")
		if !*options.now {
			return nil
		}
		verb = map[string]string{"enable": "start", "disable": "stop"}[verb]
	}
	if err := c.Control(ctx, s, verb); err != nil {
		return fmt.Errorf("job for %s.service failed: %w", s.Name, err)
	}
	return nil
}

// noSuchUnit answers as systemd 252 does.
func (c *Call) noSuchUnit(verb, unit string, quiet bool) error {
	const statusUnknown, statusNotInstalled = 4, 5
	say := func(status Exit, format string, args ...any) error {
		fmt.Fprintf(c.Stderr, format+"\n", args...)
		return status
	}
	switch verb {
	case "start", "restart":
		return say(statusNotInstalled, "Failed to %s %s: Unit %[2]s not found.", verb, unit)
	case "stop":
		return say(statusNotInstalled, "Failed to stop %s: Unit %[1]s not loaded.", unit)
	case "status":
		return say(statusUnknown, "Unit %s could not be found.", unit)
	case "enable", "disable":
		return say(1, "Failed to %s unit: Unit file %s does not exist.", verb, unit)
	case "is-enabled":
		return say(1, "Failed to get unit file state for %s: No such file or directory", unit)
	case "show":
		return c.Unknown("show of a unit that does not exist")
	}
	if !quiet {
		fmt.Fprintln(c.Stdout, "inactive")
	}
	if verb == "is-failed" {
		return Exit(1)
	}
	return Exit(statusInactive)
}

func (s *Service) enablement() string {
	if s.disabled.Load() {
		return "disabled"
	}
	return "enabled"
}

const systemdTime = "Mon 2006-01-02 15:04:05 MST"

func (c *Call) showStatus(s *Service, lines int) error {
	active, sub := unitState(s)
	pid, since := s.Process()
	fmt.Fprintf(c.Stdout, "● %[1]s.service\n     Loaded: loaded (/lib/systemd/system/%[1]s.service; %s)\n", s.Name, s.enablement())
	fmt.Fprintf(c.Stdout, "     Active: %s (%s) since %s\n", active, sub, since.UTC().Format(systemdTime))
	if active == "active" {
		fmt.Fprintf(c.Stdout, "   Main PID: %d (%s)\n", pid, s.Name)
	}
	fmt.Fprintln(c.Stdout)
	if err := c.printEntries(last(s.entries(), lines), outputTimes["short"], c.Shell.Hostname); err != nil {
		return err
	}
	if active != "active" {
		return Exit(statusInactive)
	}
	return nil
}

func (c *Call) showProperties(s *Service, options systemctlOptions) error {
	active, sub := unitState(s)
	pid, since := s.Process()
	if active != "active" {
		pid = 0
	}
	values := map[string]string{
		"Id": s.Name + ".service", "LoadState": "loaded", "ActiveState": active, "SubState": sub, "MainPID": fmt.Sprint(pid),
		"UnitFileState": s.enablement(), "ActiveEnterTimestamp": since.UTC().Format(systemdTime),
	}
	wanted := strings.Split(strings.Join(*options.properties, ","), ",")
	if len(*options.properties) == 0 {
		c.Omits("most properties in systemctl show")
		wanted = []string{"Id", "LoadState", "ActiveState", "SubState", "MainPID", "UnitFileState", "ActiveEnterTimestamp"}
	}
	for _, name := range wanted {
		value, ok := values[name]
		if !ok {
			return c.NotModelled("the unit property " + name)
		}
		if !*options.value {
			value = name + "=" + value
		}
		fmt.Fprintln(c.Stdout, value)
	}
	return nil
}

func reboot(ctx context.Context, c *Call) error {
	if _, err := c.Options().Parse(); err != nil {
		return err
	}
	return c.reboot(ctx)
}

// reboot stops every service and starts those that are enabled. The session stays open.
func (c *Call) reboot(ctx context.Context) error {
	if c.User() != "root" {
		return errors.New("must be superuser")
	}
	var failures []error
	for _, s := range c.Host.Services() {
		c.Changed("restart", "service", s.Name)
		failures = append(failures, s.Apply(ctx, "stop"))
	}
	c.Host.mu.Lock()
	c.Host.booted = time.Now()
	c.Host.mu.Unlock()
	for _, s := range c.Host.Services() {
		if !s.disabled.Load() {
			failures = append(failures, s.Apply(ctx, "start"))
		}
	}
	c.NoEffect("a reboot on anything but the host's services")
	return errors.Join(failures...)
}
