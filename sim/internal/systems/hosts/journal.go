package hosts

import (
	"bytes"
	"context"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/sim/internal/cluster/shell"
)

// matching keeps the lines that match a pattern.
func matching(log []byte, pattern *regexp.Regexp) (kept []byte) {
	for line := range bytes.Lines(log) {
		if pattern.Match(bytes.TrimSuffix(line, []byte("\n"))) {
			kept = append(kept, line...)
		}
	}
	return kept
}

// beganAfter reports whether the host was started after a time, which is in one of the forms that date reads.
func (c *Call) beganAfter(ctx context.Context, when string) bool {
	switch {
	case when == "today" || when == "yesterday":
		when += " 00:00"
	case shortOffset.MatchString(when):
		when = shortOffset.ReplaceAllStringFunc(when, unitNames.Replace)
	}
	output, _ := c.Output(ctx, "date", "--date", when, "+%s")
	seconds, err := strconv.ParseInt(strings.TrimSpace(output), 10, 64)
	return err == nil && seconds <= c.Host.booted.Unix()
}

// shortOffset is a time such as -5m, whose unit date would take for a time zone.
var (
	shortOffset = regexp.MustCompile(`^-?\d+ ?[smhd]\b`)
	unitNames   = strings.NewReplacer("s", " seconds", "m", " minutes", "h", " hours", "d", " days")
)

func journalctl(ctx context.Context, c *Call) error {
	o := c.Options()
	units, count, follow := o.List("-u --unit -t --identifier"), o.Int("-n --lines", -1), o.Bool("-f --follow")
	since, search, format := o.String("-S --since", ""), o.String("-g --grep", ""), o.String("-o --output", "cat")
	quiet, toEnd := o.Bool("-q --quiet"), o.Bool("-e --pager-end")
	vacuumSize := o.String("--vacuum-size", "")
	o.Ignore("-a -b -l -x --all --boot --catalog --full --no-hostname --no-pager --utc")
	operands, err := o.Parse()
	switch {
	case err != nil:
		return err
	case len(operands) > 0:
		return c.Unknown(operands[0])
	case *vacuumSize != "":
		return c.vacuum(*vacuumSize)
	case *format != "cat" && *format != "short":
		return c.Unknown("--output " + *format)
	case *search == strings.ToLower(*search):
		*search = "(?i)" + *search
	}
	pattern, err := regexp.Compile(*search)
	if err != nil {
		return c.NotModelled("the pattern " + *search)
	}
	// Each log has a format of its own, so lines are not chosen by their time.
	if *since != "" && !c.beganAfter(ctx, *since) {
		c.Omits("the effect of journalctl --since")
	}
	var services []*Service
	for _, name := range *units {
		if c.Host.unit(name) == nil {
			return c.NotModelled("the service " + name)
		}
		services = append(services, c.Host.unit(name))
	}
	if len(services) == 0 {
		services = c.Host.Services()
	}
	services = slices.DeleteFunc(services, func(s *Service) bool { return s.NoUnit })
	read := func() (parts [][]byte) {
		for _, s := range services {
			own, journal := s.logs()
			parts = append(parts, matching(own, pattern), matching(journal, pattern))
		}
		return parts
	}
	shown := read()
	if *follow && *count < 0 {
		*count = 10
	}
	if *toEnd && *count < 0 {
		*count = 1000
	}
	log := shell.LastLines(bytes.Join(shown, nil), *count)
	if len(log) == 0 && !*quiet {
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
