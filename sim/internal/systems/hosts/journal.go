package hosts

import (
	"bytes"
	"context"
	"errors"
	"regexp"
	"slices"
	"time"

	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/sim/internal/cluster/shell"
)

// lastLines keeps the last count lines that match a pattern. A negative count keeps all, and so does no pattern.
func lastLines(log []byte, count int, pattern *regexp.Regexp) []byte {
	var kept [][]byte
	for line := range bytes.Lines(log) {
		if pattern == nil || pattern.Match(line) {
			kept = append(kept, line)
		}
	}
	if count >= 0 {
		kept = kept[max(len(kept)-count, 0):]
	}
	return bytes.Join(kept, nil)
}

func journalctl(ctx context.Context, c *Call) error {
	o := c.Options()
	units, count, follow := o.List("-u --unit -t --identifier"), o.Int("-n --lines", -1), o.Bool("-f --follow")
	since, search := o.String("-S --since", "@0"), o.String("-g --grep", "")
	o.List("-o --output")
	o.Ignore("-a -b -e -l -q -x --all --boot --catalog --full --no-hostname --no-pager --pager-end --quiet --utc")
	o.Lacks("-U -k -p -r --disk-usage --dmesg --list-boots --priority --reverse --rotate --until --vacuum-size --vacuum-time")
	if _, err := o.Parse(); err != nil {
		return err
	}
	pattern, err := regexp.Compile(*search)
	if err != nil {
		return err
	}
	// Each log has a format of its own, so lines are not chosen by their time.
	from, understood := shell.ParseTime(*since)
	if !understood || from.After(c.Host.booted.Add(time.Second)) {
		c.NoEffect("journalctl --since")
	}
	services := c.Host.Services()
	if len(*units) > 0 {
		services = slices.DeleteFunc(services, func(s *Service) bool {
			return !slices.ContainsFunc(*units, func(name string) bool { return c.Host.unit(name) == s })
		})
	}
	read := func() (parts [][]byte) {
		for _, s := range services {
			own, journal := s.logs()
			parts = append(parts, lastLines(own, -1, pattern), lastLines(journal, -1, pattern))
		}
		return parts
	}
	shown := read()
	if *follow && *count < 0 {
		*count = 10
	}
	log := lastLines(bytes.Join(shown, nil), *count, nil)
	if len(log) == 0 {
		log = []byte("-- No entries --\n")
	}
	_, err = c.Stdout.Write(log)
	for *follow && err == nil && poll.Pause(ctx, shell.FollowInterval) {
		now := read()
		for i := range now {
			err = errors.Join(err, c.WriteNew(shown[i], now[i]))
		}
		shown = now
	}
	return err
}
