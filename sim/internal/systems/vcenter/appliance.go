package vcenter

import (
	"cmp"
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
		if _, err := c.Options().Parse(); err != nil {
			return err
		}
		fmt.Fprintf(c.Stdout,
			"Read key from file\n\nConnected to PSQL\n\nCluster: domain-c8:3f2a7c1e-5b4d-4e0a-9c67-d81f0b6a2e54\nIP: %s\nPWD: %s\n%s\n",
			supervisor.IP, supervisor.Password, strings.Repeat("-", 60))
		return nil
	})
	appliance.Command("service-control", serviceControl)
	appliance.Command("/usr/lib/vmware-vmon/vmon-cli", vmonCLI)
	appliance.Command("/usr/lib/vmware-vmafd/bin/dir-cli", v.accounts.cli)
	appliance.Command("shell", func(context.Context, *hosts.Call) error { return nil })
	appliance.Mount("/var/log/vmware/vpxd/vpxd.log", hosts.File{Read: v.vpxdLog.read})
	appliance.Mount("/var/log/vmware/vsan-health/vsanvcmgmtd.log", hosts.File{Read: v.cnsLog.read})

	vpxd := appliance.Service("vpxd")
	vpxd.Log = v.vpxdLog.read
	vpxd.Start = func(context.Context) error {
		v.SetRunning(true)
		return nil
	}
	vpxd.Stop = func(context.Context) error {
		v.SetRunning(false)
		return nil
	}
	storage := appliance.Service("vsan-health")
	storage.Log = v.cnsLog.read
	setStorage := func(stopped bool) func(context.Context) error {
		return func(context.Context) error {
			v.cnsStopped.Store(stopped)
			return nil
		}
	}
	storage.Control(setStorage(false), setStorage(true))
	// These are only listed.
	for _, name := range strings.Fields("rhttpproxy sps sts vapi-endpoint vpostgres vpxd-svcs vsphere-ui wcp") {
		appliance.Service(name)
	}
}

func findService(c *hosts.Call, name string) (*hosts.Service, error) {
	service := c.Host.FindService(strings.TrimPrefix(name, "vmware-"))
	if service == nil {
		return nil, c.NotModelled("the service " + name)
	}
	return service, nil
}

func serviceControl(ctx context.Context, c *hosts.Call) error {
	o := c.Options()
	status, stop, start, restart := o.Bool("--status"), o.Bool("--stop"), o.Bool("--start"), o.Bool("--restart")
	all, list := o.Bool("--all"), o.Bool("--list --list-services")
	names, err := o.Parse()
	if err != nil {
		return err
	}
	var services []*hosts.Service
	for _, name := range names {
		service, err := findService(c, name)
		if err != nil {
			return err
		}
		services = append(services, service)
	}
	if len(names) == 0 && (*all || *status || *list) {
		services = c.Host.Services()
	}
	switch {
	case len(services) == 0:
	case *status || *list:
		showServices(c, services)
		return nil
	case *restart:
		return controlServices(ctx, c, services, "restart")
	case *stop:
		return controlServices(ctx, c, services, "stop")
	case *start:
		return controlServices(ctx, c, services, "start")
	}
	return errors.New("usage: service-control --status | --stop SERVICE | --start SERVICE | --restart SERVICE")
}

func showServices(c *hosts.Call, services []*hosts.Service) {
	var running, stopped string
	for _, service := range services {
		if service.Status() == hosts.Running {
			running += " vmware-" + service.Name
		} else {
			stopped += " vmware-" + service.Name
		}
	}
	if running != "" {
		fmt.Fprintf(c.Stdout, "Running:\n%s\n", running)
	}
	if stopped != "" {
		fmt.Fprintf(c.Stdout, "Stopped:\n%s\n", stopped)
	}
}

func controlServices(ctx context.Context, c *hosts.Call, services []*hosts.Service, verb string) error {
	fmt.Fprintln(c.Stdout, "Operation not cancellable. Please wait for it to finish...")
	for _, service := range services {
		var err error
		// When vpxd is among them, it stands for all.
		if service.Start == nil && slices.Contains(services, c.Host.FindService("vpxd")) {
			err = service.Apply(ctx, verb)
		} else {
			err = c.Control(ctx, service, verb)
		}
		if err != nil {
			return err
		}
		if verb != "start" {
			fmt.Fprintln(c.Stdout, "Successfully stopped service", service.Name)
		}
		if verb != "stop" {
			fmt.Fprintln(c.Stdout, "Successfully started service", service.Name)
		}
	}
	return nil
}

func vmonCLI(ctx context.Context, c *hosts.Call) error {
	o := c.Options()
	status, list := o.String("-s --status", ""), o.Bool("-l --list")
	start, stop, restart := o.String("-i --start", ""), o.String("-k --stop", ""), o.String("-r --restart", "")
	if _, err := o.Parse(); err != nil {
		return err
	}
	if *list {
		for _, service := range c.Host.Services() {
			fmt.Fprintln(c.Stdout, service.Name)
		}
		return nil
	}
	name := cmp.Or(*status, *restart, *stop, *start)
	if name == "" {
		return errors.New("usage: vmon-cli --list | --status SERVICE | --start SERVICE | --stop SERVICE | --restart SERVICE")
	}
	service, err := findService(c, name)
	if err != nil {
		return err
	}
	request := "Start"
	switch name {
	case *status:
		state := "RunState: STOPPED"
		if service.Status() == hosts.Running {
			state = "RunState: STARTED\nHealthState: HEALTHY"
		}
		_, err := fmt.Fprintf(c.Stdout, "Name: %s\nStarttype: AUTOMATIC\n%s\n", service.Name, state)
		return err
	case *restart:
		request = "Restart"
	case *stop:
		request = "Stop"
	}
	if err := c.Control(ctx, service, strings.ToLower(request)); err != nil {
		return err
	}
	_, err = fmt.Fprintf(c.Stdout, "Completed %s service request.\n", request)
	return err
}
