package hosts

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

// The commands here tell what the platform knows of a machine. They leave out any other figure, and report that.

func uptime(_ context.Context, c *Call) error {
	o := c.Options()
	since, pretty := o.Bool("-s --since"), o.Bool("-p --pretty")
	if _, err := o.Parse(); err != nil {
		return err
	}
	minutes := int(time.Since(c.Host.Booted()).Minutes())
	var line string
	switch {
	case *since:
		line = c.Host.Booted().UTC().Format(time.DateTime)
	case *pretty && minutes < 60:
		line = "up " + text.Count(minutes, "minute")
	case *pretty:
		line = "up " + text.Count(minutes/60, "hour") + ", " + text.Count(minutes%60, "minute")
	default:
		c.Omits("the load average in uptime")
		line = fmt.Sprintf(" %s up %d min", time.Now().UTC().Format(time.TimeOnly), minutes)
	}
	_, err := fmt.Fprintln(c.Stdout, line)
	return err
}

func mount(_ context.Context, c *Call) error {
	if len(c.Args) > 0 {
		return c.NotModelled("mount with arguments")
	}
	systems, err := c.Host.fileSystems()
	if err != nil {
		return err
	}
	c.Omits("the mounts of the kernel and of pods")
	for _, system := range systems {
		fmt.Fprintf(c.Stdout, "%s on %s type %s (rw,relatime)\n", system.device, system.mount, fileSystemType)
	}
	return nil
}

// ip shows addresses, and nothing else.
func ip(_ context.Context, c *Call) error {
	layout := "%[1]d: %[2]s: <UP>\n    inet %[3]s scope %[4]s %[2]s\n"
	var words []string
	for _, arg := range c.Args {
		switch arg {
		case "-o", "-oneline":
			layout = "%[1]d: %[2]s    inet %[3]s scope %[4]s %[2]s\n"
		case "-br", "-brief":
			layout = "%-16[2]s UP             %[3]s\n"
		case "-4", "show", "s", "list", "dev":
		default:
			words = append(words, arg)
		}
	}
	knownLink := len(words) == 1 || len(words) == 2 && (words[1] == "lo" || words[1] == "eth0")
	if !knownLink || !strings.HasPrefix("address", words[0]) {
		return c.Unknown(strings.Join(c.Args, " "))
	}
	c.Omits("the masks, the MTUs and the pods' interfaces in ip address")
	for i, link := range [][3]string{{"lo", "127.0.0.1/8", "host"}, {"eth0", c.Host.IP, "global"}} {
		if len(words) == 1 || words[1] == link[0] {
			fmt.Fprintf(c.Stdout, layout, i+1, link[0], link[1], link[2])
		}
	}
	return nil
}

// ss shows the ports on which the platform's own servers answer.
func ss(ctx context.Context, c *Call) error {
	o := c.Options()
	listening, noHeading := o.Bool("-l --listening"), o.Bool("-H --no-header")
	o.Ignore("-4 -n -p -t -u --numeric --processes --tcp --udp")
	operands, err := o.Parse()
	if err != nil {
		return err
	}
	if !*listening || len(operands) > 0 {
		return c.NotModelled("ss for anything but all listening ports")
	}
	c.Omits("the queues, the processes and the other components' ports in ss")
	var rows [][]string
	if !*noHeading {
		rows = append(rows, []string{"State", "Recv-Q", "Send-Q", "Local Address:Port", "Peer Address:Port"})
	}
	c.Host.mu.Lock()
	ports := slices.Sorted(maps.Keys(c.Host.ports))
	c.Host.mu.Unlock()
	for _, port := range ports {
		if conn, err := c.Host.dial(ctx, "tcp", "localhost:"+port); err == nil {
			conn.Close()
			rows = append(rows, []string{"LISTEN", "-", "-", "0.0.0.0:" + port, "0.0.0.0:*"})
		}
	}
	return c.Table(rows...)
}

// ping reaches only hosts. The platform's network has no delay to show.
func ping(ctx context.Context, c *Call) error {
	o := c.Options()
	count, quiet := o.Int("-c", 0), o.Bool("-q")
	o.IgnoreValue("-W")
	o.Ignore("-4 -n")
	operands, err := o.Parse()
	if err != nil {
		return err
	}
	if len(operands) != 1 || *count < 1 {
		return c.NotModelled("ping without a count and one host")
	}
	target, isHost := c.Host.resolve(operands[0])
	if !isHost {
		return c.NotModelled("ping to anything but a host")
	}
	c.Omits("the times in ping")
	fmt.Fprintf(c.Stdout, "PING %s (%s) 56(84) bytes of data.\n", operands[0], target.IP)
	received := 0
	for sequence := range *count {
		if sequence > 0 && !poll.Pause(ctx, time.Second) {
			return ctx.Err()
		}
		if !c.Host.reaches(ctx, target) {
			continue
		}
		received++
		if !*quiet {
			fmt.Fprintf(c.Stdout, "64 bytes from %s: icmp_seq=%d\n", target.IP, sequence+1)
		}
	}
	fmt.Fprintf(c.Stdout, "\n--- %s ping statistics ---\n%d packets transmitted, %d received, %s%% packet loss\n",
		operands[0], *count, received, strconv.Itoa(100*(*count-received) / *count))
	if received == 0 {
		return Exit(1)
	}
	return nil
}

// reaches is false if the target is down, or if both are nodes and a firewall drops all that passes between them.
func (h *Host) reaches(ctx context.Context, target *Host) bool {
	if target.Down != nil && target.Down() {
		return false
	}
	if h.Dial == nil || target.Dial == nil {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	// Nothing listens on this port, so a refusal shows that packets get through.
	conn, err := h.Dial(ctx, "tcp", net.JoinHostPort(target.nodeAddress(), "1"))
	if err == nil {
		conn.Close()
	}
	failure, isNetwork := errors.AsType[net.Error](err)
	return !isNetwork || !failure.Timeout()
}

// nodeAddress is the host's last address. A BOSH master has that of its node besides its own.
func (h *Host) nodeAddress() string {
	for _, alias := range slices.Backward(h.Aliases) {
		if net.ParseIP(alias) != nil {
			return alias
		}
	}
	return h.IP
}
