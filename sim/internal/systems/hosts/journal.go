package hosts

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/sim/internal/cluster/shell"
)

func journalctl(ctx context.Context, c *Call) error {
	o := c.Options()
	units, count, follow := o.List("-u --unit -t --identifier"), o.Int("-n --lines", -1), o.Bool("-f --follow")
	since, search, format := o.String("-S --since", ""), o.String("-g --grep", ""), o.String("-o --output", "short")
	until, reverse, noHostname := o.String("-U --until", ""), o.Bool("-r --reverse"), o.Bool("--no-hostname")
	quiet, toEnd := o.Bool("-q --quiet"), o.Bool("-e --pager-end")
	vacuumSize := o.String("--vacuum-size", "")
	o.Ignore("-a -b -l -x --all --boot --catalog --full --no-pager --utc")
	operands, err := o.Parse()
	layout, isFormat := outputTimes[*format]
	switch {
	case err != nil:
		return err
	case len(operands) > 0:
		return c.Unknown(operands[0])
	case *vacuumSize != "":
		return c.vacuum(*vacuumSize)
	case !isFormat:
		return c.Unknown("--output " + *format)
	case *search == strings.ToLower(*search):
		*search = "(?i)" + *search
	}
	pattern, err := regexp.Compile(*search)
	if err != nil {
		return c.NotModelled("the pattern " + *search)
	}
	from, err := c.readTime(ctx, *since)
	if err != nil {
		return err
	}
	to, err := c.readTime(ctx, *until)
	if err != nil {
		return err
	}
	var services []*Service
	for _, name := range *units {
		if c.Host.unit(name) == nil {
			return c.NotModelled("the service " + name)
		}
		if !slices.Contains(services, c.Host.unit(name)) {
			services = append(services, c.Host.unit(name))
		}
	}
	if len(services) == 0 {
		services = c.Host.Services()
	}
	services = slices.DeleteFunc(services, func(s *Service) bool { return s.NoUnit })
	if len(*units) == 0 {
		c.Incomplete("the system's own log in the journal")
	}
	for _, s := range services {
		if s.Log == nil {
			c.Omits("the log of " + s.Name + " in the journal")
		}
	}
	read := func() (all []entry) {
		for _, s := range services {
			all = append(all, s.entries()...)
		}
		sortByTime(all)
		return slices.DeleteFunc(all, func(e entry) bool {
			return e.at.Before(from) || !to.IsZero() && e.at.After(to) || !pattern.MatchString(e.message)
		})
	}
	if *follow && *count < 0 && *since == "" {
		*count = 10
	}
	if *toEnd && *count < 0 {
		*count = 1000
	}
	hostname := c.Shell.Hostname
	if *noHostname {
		hostname = ""
	}
	known := read()
	shown := slices.Clone(last(known, *count))
	if *reverse {
		slices.Reverse(shown)
	}
	if len(shown) == 0 && !*quiet {
		err = c.printEntries([]entry{{message: "-- No entries --"}}, "", "")
	} else {
		err = c.printEntries(shown, layout, hostname)
	}
	for *follow && err == nil && poll.Pause(ctx, shell.FollowInterval) {
		now := read()
		err = c.printEntries(added(known, now), layout, hostname)
		known = now
	}
	return err
}

// added has the entries that were not there before. A component's line can reach its log after a later one of the supervisor's.
func added(before, now []entry) (fresh []entry) {
	seen := map[entry]int{}
	for _, e := range before {
		e.at = e.at.UTC()
		seen[e]++
	}
	for _, e := range now {
		e.at = e.at.UTC()
		if seen[e]--; seen[e] < 0 {
			fresh = append(fresh, e)
		}
	}
	return fresh
}
