package vcenter

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/relapse-harness/relapse/sim/internal/systems/hosts"
)

// Install puts vCenter's commands on its appliance, which knows the Supervisor's root password.
func (v *VCenter) Install(appliance, supervisor *hosts.Host) {
	appliance.Command("/usr/lib/vmware-wcp/decryptK8Pwd.py", func(_ context.Context, c *hosts.Call) error {
		fmt.Fprintf(c.Stdout, "Read key from file\n\nConnected to PSQL\n\nCluster: domain-c8:3f2a7c1e-5b4d-4e0a-9c67-d81f0b6a2e54\nIP: %s\nPWD: %s\n%s\n",
			supervisor.IP, supervisor.Password, strings.Repeat("-", 60))
		return nil
	})
	appliance.Command("service-control", v.serviceControl)
	appliance.Command("/usr/lib/vmware-vmafd/bin/dir-cli", v.accounts.cli)
	appliance.Command("shell", func(context.Context, *hosts.Call) error { return nil })
}

func (v *VCenter) serviceControl(_ context.Context, c *hosts.Call) error {
	if len(c.Args) == 0 {
		return errors.New("usage: service-control --status | --stop SERVICE | --start SERVICE | --restart SERVICE")
	}
	verb := strings.TrimPrefix(c.Args[0], "--")
	if verb == "status" {
		state := "Stopped"
		if v.Running() {
			state = "Running"
		}
		fmt.Fprintf(c.Stdout, "%s:\n vmware-vpxd\n", state)
		return nil
	}
	if len(c.Args) != 2 || !slices.Contains([]string{"vmware-vpxd", "vpxd", "--all"}, c.Args[1]) {
		return fmt.Errorf("invalid service name %q: this appliance runs vmware-vpxd", strings.Join(c.Args[1:], " "))
	}
	if !slices.Contains([]string{"stop", "start", "restart"}, verb) {
		return fmt.Errorf("unrecognized argument %s", c.Args[0])
	}
	c.Changed(verb, "service", "vpxd")
	fmt.Fprintln(c.Stdout, "Operation not cancellable. Please wait for it to finish...")
	if verb != "start" {
		v.SetRunning(false)
		fmt.Fprintln(c.Stdout, "Successfully stopped service vpxd")
	}
	if verb != "stop" {
		v.SetRunning(true)
		fmt.Fprintln(c.Stdout, "Successfully started service vpxd")
	}
	return nil
}
