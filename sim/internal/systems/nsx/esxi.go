package nsx

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/relapse-harness/relapse/sim/internal/systems/hosts"
)

// esxi is the commands of one host.
type esxi struct {
	*NSX
	node *transportNode
}

func (n *NSX) installESXi(host *hosts.Host, node *transportNode) {
	e := esxi{n, node}
	host.Command("esxcfg-vmknic", e.vmknics)
	host.Command("nsxcli", e.nsxcli)
	host.Command("vmkping", e.vmkping)
	host.Command("/etc/init.d/nsx-cfgagent", func(_ context.Context, c *hosts.Call) error {
		if !slices.Equal(c.Args, []string{"restart"}) {
			return c.Unknown(strings.Join(c.Args, " "))
		}
		c.Changed("restart", "service", "nsx-cfgagent")
		n.change(func() { node.hyperbusWell = true })
		fmt.Fprintln(c.Stdout, "nsx-cfgagent service is running")
		return nil
	})
}

func (e esxi) vmknics(_ context.Context, c *hosts.Call) error {
	if !slices.Equal(c.Args, []string{"-l"}) && !slices.Equal(c.Args, []string{"--list"}) {
		return c.Unknown(strings.Join(c.Args, " "))
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	w := tabwriter.NewWriter(c.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "Interface\tPort Group/DVPort/Opaque Network\tIP Family\tIP Address\tNetmask\tBroadcast\t"+
		"MAC Address\tMTU\tTSO MSS\tEnabled\tType\tNetStack")
	const row = "%s\t%s\tIPv4\t%s\t%s\t%s\t00:50:56:6a:1c:%s\t%d\t65535\ttrue\tSTATIC\t%s\n"
	fmt.Fprintf(w, row, "vmk0", "Management Network", c.Host.IP, "255.255.255.0", "10.0.2.255", "00", 1500, "defaultTcpipStack")
	fmt.Fprintf(w, row, "vmk10", "10", e.node.tep, "255.255.255.0", "192.168.213.255", "10", e.overlayProfile().MTU, "vxlan")
	if e.node.hasHyperbus {
		fmt.Fprintf(w, row, "vmk50", e.node.id, "169.254.1.1", "255.255.0.0", "169.254.255.255", "50", 1500, "hyperbus")
	}
	return w.Flush()
}

func (e esxi) nsxcli(_ context.Context, c *hosts.Call) error {
	if len(c.Args) > 1 && c.Args[0] == "-c" {
		return e.nsxCommand(c, strings.Join(c.Args[1:], " "))
	}
	if len(c.Args) > 0 {
		return c.Unknown(c.Args[0])
	}
	for {
		line, err := c.ReadLine(e.node.name + "> ")
		line = strings.TrimSpace(line)
		if err != nil || line == "exit" {
			return nil
		}
		if line != "" {
			_ = e.nsxCommand(c, line) // It has said what was wrong, and the prompt goes on.
		}
	}
}

func (e esxi) nsxCommand(c *hosts.Call, line string) error {
	if line != "get hyperbus connection info" {
		return c.Unknown(line)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	fmt.Fprintf(c.Stdout, "%-38s %-20s %s\n", "VIFID", "Connection", "Status")
	if e.node.hasHyperbus {
		status := "HEALTHY"
		if !e.node.hyperbusWell || !e.node.agentRunning {
			status = "COMMUNICATION_ERROR"
		}
		fmt.Fprintf(c.Stdout, "%-38s %-20s %s\n", e.node.id, "169.254.1.10:2345", status)
	}
	return nil
}

func (e esxi) vmkping(_ context.Context, c *hosts.Call) error {
	o := c.Options()
	whole, size, count, stack := o.Bool("-d"), o.Int("-s", 56), o.Int("-c", 3), o.String("-S --netstack", "")
	nic := o.String("-I", "")
	for i, arg := range c.Args {
		c.Args[i] = strings.Replace(arg, "++", "--", 1)
	}
	addresses, err := o.Parse()
	switch {
	case err != nil:
		return err
	case len(addresses) != 1:
		return errors.New("usage: vmkping ++netstack=vxlan [-d] [-s SIZE] ADDRESS")
	case *nic != "" && *nic != "vmk10":
		return c.Unknown("-I " + *nic)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	const headers = 28
	to, packet := addresses[0], *size+headers
	if !*whole {
		packet = min(packet, e.overlayProfile().MTU)
	}
	fmt.Fprintf(c.Stdout, "PING %s (%s): %d data bytes\n", to, to, *size)
	received := 0
	switch known := slices.ContainsFunc(e.nodes, func(n *transportNode) bool { return n.tep == to }); {
	case packet > e.overlayProfile().MTU:
		fmt.Fprintln(c.Stdout, "sendto() failed (Message too long)")
	case known && *stack == "vxlan" && (to == e.node.tep || packet <= e.physicalMTU):
		received = *count
	}
	loss := "100"
	if received > 0 {
		loss = "0"
	}
	fmt.Fprintf(c.Stdout, "\n--- %s ping statistics ---\n%d packets transmitted, %d packets received, %s%% packet loss\n",
		to, *count, received, loss)
	if received == 0 {
		return hosts.Exit(1)
	}
	return nil
}
