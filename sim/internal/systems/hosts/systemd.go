package hosts

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// systemctl's statuses, from https://www.freedesktop.org/software/systemd/man/latest/systemctl.html#Exit%20status.
const (
	statusInactive   = 3
	statusNoSuchUnit = 4
	statusNotLoaded  = 5
)

const otherSystemctlVerbs = `cat condrestart daemon-reexec edit halt is-system-running isolate kill list-dependencies list-jobs
	list-sockets list-timers list-unit-files mask poweroff reload reload-or-restart revert set-property try-restart unmask`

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
		return errors.New("usage: service NAME start | stop | restart | status")
	}
	return c.Exec(ctx, []string{"systemctl", c.Args[1], c.Args[0]})
}

type systemctlOptions struct {
	quiet, now, value *bool
	properties        *[]string
}

func systemctl(ctx context.Context, c *Call) error {
	o := c.Options()
	options := systemctlOptions{o.Bool("-q --quiet"), o.Bool("--now"), o.Bool("--value"), o.List("-p --property")}
	onlyFailed, state := o.Bool("--failed"), o.String("--state", "")
	o.List("-n --lines -t --type")
	o.Ignore("-a -l --all --full --no-block --no-legend --no-pager --plain")
	o.Lacks("-H -f -o -s --force --output --signal --user")
	operands, err := o.Parse()
	if err != nil {
		return err
	}
	if *onlyFailed {
		*state = "failed"
	}
	if len(operands) == 0 || operands[0] == "list-units" {
		return c.listUnits(*state)
	}
	verb, units := operands[0], operands[1:]
	changes := slices.Contains([]string{"start", "stop", "restart", "enable", "disable", "daemon-reload", "reset-failed", "reboot"}, verb)
	switch {
	case !changes && !slices.Contains([]string{"status", "show", "is-active", "is-failed", "is-enabled"}, verb):
		return c.Subcommand(verb, otherSystemctlVerbs)
	case changes && c.User() != "root":
		return c.Fail(1, "Failed to %s: Interactive authentication required.", strings.Join(operands, " "))
	case verb == "daemon-reload" || verb == "reset-failed":
		return nil
	case verb == "reboot":
		return reboot(ctx, c)
	case len(units) == 0:
		return errors.New("too few arguments")
	}
	var last error
	for _, name := range units {
		if err := c.actOnUnit(ctx, verb, name, options); err != nil {
			last = err
		}
	}
	return last
}

func (c *Call) listUnits(state string) error {
	rows := [][]string{{"UNIT", "LOAD", "ACTIVE", "SUB"}}
	for _, s := range c.Host.Services() {
		active, sub := unitState(s)
		if state == "" || state == active || state == sub {
			rows = append(rows, []string{s.Name + ".service", "loaded", active, sub})
		}
	}
	return c.Table(rows...)
}

// otherUnits are on most real machines.
var otherUnits = strings.Fields(`chrony chronyd containerd cron crio docker etcd firewalld kube-proxy networking NetworkManager ntp ntpd
	rsyslog ssh sshd systemd-journald systemd-networkd systemd-resolved systemd-timesyncd vmon`)

func (c *Call) actOnUnit(ctx context.Context, verb, name string, options systemctlOptions) error {
	s := c.Host.unit(name)
	name = strings.TrimSuffix(name, ".service")
	switch {
	case s == nil && slices.Contains(otherUnits, strings.TrimPrefix(name, "vmware-")):
		return c.NotModelled("the service " + name)
	case s == nil && (verb == "start" || verb == "stop" || verb == "restart"):
		return c.Fail(statusNotLoaded, "Failed to %s %[2]s.service: Unit %[2]s.service not found.", verb, name)
	case s == nil:
		return c.Fail(statusNoSuchUnit, "Unit %s.service could not be found.", name)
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
		return c.showStatus(s)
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

func (s *Service) enablement() string {
	if s.disabled.Load() {
		return "disabled"
	}
	return "enabled"
}

const systemdTime = "Mon 2006-01-02 15:04:05 MST"

func (c *Call) showStatus(s *Service) error {
	active, sub := unitState(s)
	pid, since := s.process()
	fmt.Fprintf(c.Stdout, "● %[1]s.service\n     Loaded: loaded (/lib/systemd/system/%[1]s.service; %s)\n", s.Name, s.enablement())
	fmt.Fprintf(c.Stdout, "     Active: %s (%s) since %s\n", active, sub, since.UTC().Format(systemdTime))
	if active == "active" {
		fmt.Fprintf(c.Stdout, "   Main PID: %d (%s)\n", pid, s.Name)
	}
	own, journal := s.logs()
	fmt.Fprintf(c.Stdout, "\n%s", lastLines(slices.Concat(own, journal), 10, nil))
	if active != "active" {
		return Exit(statusInactive)
	}
	return nil
}

func (c *Call) showProperties(s *Service, options systemctlOptions) error {
	active, sub := unitState(s)
	pid, since := s.process()
	if active != "active" {
		pid = 0
	}
	values := map[string]string{
		"Id": s.Name + ".service", "LoadState": "loaded", "ActiveState": active, "SubState": sub, "MainPID": fmt.Sprint(pid),
		"UnitFileState": s.enablement(), "ActiveEnterTimestamp": since.UTC().Format(systemdTime),
	}
	wanted := strings.Split(strings.Join(*options.properties, ","), ",")
	if len(*options.properties) == 0 {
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

// reboot stops every service and starts those that are enabled. The session stays open.
func reboot(ctx context.Context, c *Call) error {
	if c.User() != "root" {
		return errors.New("must be superuser")
	}
	var failures []error
	for _, s := range c.Host.Services() {
		c.Changed("restart", "service", s.Name)
		failures = append(failures, s.Apply(ctx, "stop"))
	}
	for _, s := range c.Host.Services() {
		if !s.disabled.Load() {
			failures = append(failures, s.Apply(ctx, "start"))
		}
	}
	c.NoEffect("a reboot on anything but the host's services")
	return errors.Join(failures...)
}
