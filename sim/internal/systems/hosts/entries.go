package hosts

import (
	"bytes"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// entry is a line of the journal.
type entry struct {
	at time.Time
	// source is the process, as in kubelet[1003].
	source, message string
}

// logTimes are the forms in which the components' lines begin with their time: RFC 3339, which may be in JSON, and klog's.
var (
	rfcTime  = regexp.MustCompile(`^.{0,40}?(\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[+-]\d\d:\d\d))`)
	klogTime = regexp.MustCompile(`^[IWEF](\d{4} \d\d:\d\d:\d\d\.\d{6})`)
)

func timeOf(line []byte) (at time.Time, found bool) {
	if match := klogTime.FindSubmatch(line); match != nil {
		now := time.Now()
		at, err := time.ParseInLocation("2006 0102 15:04:05.000000", fmt.Sprintf("%d %s", now.Year(), match[1]), time.Local)
		if at.After(now.AddDate(0, 0, 1)) {
			at = at.AddDate(-1, 0, 0)
		}
		return at, err == nil
	}
	if match := rfcTime.FindSubmatch(line); match != nil {
		at, err := time.Parse(time.RFC3339Nano, string(match[1]))
		return at, err == nil
	}
	return time.Time{}, false
}

// entries has the service's own lines and the supervisor's, in the order of their times. A line with no time has that of the one before.
func (s *Service) entries() []entry {
	var own []byte
	if s.Log != nil {
		own, _ = s.Log() // A log that cannot be read is empty.
	}
	s.mu.Lock()
	all, starts := slices.Clone(s.journal), slices.Clone(s.starts)
	s.mu.Unlock()
	at := starts[0].at
	for line := range bytes.Lines(s.rotation.since(own)) {
		if written, found := timeOf(line); found {
			at = written
		}
		for len(starts) > 1 && !at.Before(starts[1].at) {
			starts = starts[1:]
		}
		all = append(all, entry{at, fmt.Sprintf("%s[%d]", s.Name, starts[0].pid), strings.TrimSuffix(string(line), "\n")})
	}
	sortByTime(all)
	return all
}

func sortByTime(entries []entry) {
	slices.SortStableFunc(entries, func(a, b entry) int { return a.at.Compare(b.at) })
}

// outputTimes has the layout of the time in each of journalctl's formats. cat prints only the message.
var outputTimes = map[string]string{
	"cat": "", "short": "Jan 02 15:04:05", "short-precise": "Jan 02 15:04:05.000000", "short-iso": "2006-01-02T15:04:05-0700",
}

// printEntries leaves out the host's name if that is empty.
func (c *Call) printEntries(entries []entry, layout, hostname string) error {
	var lines bytes.Buffer
	for _, e := range entries {
		if layout != "" {
			fmt.Fprintf(&lines, "%s %s: ", e.at.UTC().Format(layout), strings.TrimSpace(hostname+" "+e.source))
		}
		lines.WriteString(e.message + "\n")
	}
	return c.WriteNew(nil, lines.Bytes())
}

// last keeps all for a negative count.
func last(entries []entry, count int) []entry {
	if count < 0 {
		return entries
	}
	return entries[max(0, len(entries)-count):]
}

// offset is a time such as -5m or "90 min ago", whose unit date might take for a time zone.
var offset = regexp.MustCompile(`^(?:-(\d+) ?([smhd])[a-z]*|(\d+) ?([smhd])[a-z]* ago)$`)

// readTime takes the forms of systemd.time(7) that are in common use. An empty one is the zero time.
func (c *Call) readTime(ctx context.Context, when string) (time.Time, error) {
	match := offset.FindStringSubmatch(when)
	switch {
	case when == "":
		return time.Time{}, nil
	case match != nil && !strings.Contains(when, "mo") && !strings.Contains(when, "ms"):
		amount, _ := strconv.Atoi(match[1] + match[3]) // The pattern takes only digits.
		unit := map[string]time.Duration{"s": time.Second, "m": time.Minute, "h": time.Hour, "d": 24 * time.Hour}[match[2]+match[4]]
		return time.Now().Add(-time.Duration(amount) * unit), nil
	case when == "today" || when == "yesterday":
		when += " 00:00"
	}
	output, _ := c.Output(ctx, "date", "--date", when, "+%s%N")
	nanoseconds, err := strconv.ParseInt(strings.TrimSpace(output), 10, 64)
	if err != nil {
		return time.Time{}, c.NotModelled("the time " + when)
	}
	return time.Unix(0, nanoseconds), nil
}
