package shell

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var relativeTime = regexp.MustCompile(`^([-+]?\d+) *(s|sec|second|m|min|minute|h|hour|d|day|week)s?( ago)?$`)

// ParseTime reads the forms of a time that runbooks give to date -d and journalctl --since.
func ParseTime(text string) (time.Time, bool) {
	now := time.Now().UTC()
	switch text {
	case "now":
		return now, true
	case "today":
		return now.Truncate(24 * time.Hour), true
	case "yesterday":
		return now.AddDate(0, 0, -1), true
	}
	if epoch, ok := strings.CutPrefix(text, "@"); ok {
		return time.Unix(int64(number(epoch)), 0).UTC(), true
	}
	if parts := relativeTime.FindStringSubmatch(text); parts != nil {
		units := map[byte]time.Duration{'s': time.Second, 'm': time.Minute, 'h': time.Hour, 'd': 24 * time.Hour, 'w': 7 * 24 * time.Hour}
		offset := time.Duration(number(parts[1])) * units[parts[2][0]]
		if parts[3] != "" {
			offset = -offset
		}
		return now.Add(offset), true
	}
	for _, layout := range []string{time.RFC3339, time.DateTime, "2006-01-02 15:04", time.DateOnly, time.UnixDate, opensslTime} {
		if parsed, err := time.Parse(layout, text); err == nil {
			return parsed.UTC(), true
		}
	}
	return time.Time{}, false
}

func date(_ context.Context, c *Call) error {
	format := "%a %b %e %T %Z %Y"
	for i, arg := range c.Args {
		// The precision is optional and joined to its flag, which a flag parser cannot read.
		switch arg {
		case "-I":
			format, c.Args[i] = "%F", "-u"
		case "-Is", "-Iseconds", "--iso-8601=seconds":
			format, c.Args[i] = "%FT%T+00:00", "-u"
		}
	}
	o := c.Options()
	when := o.String("-d --date", "now")
	o.Ignore("-u --utc")
	o.Lacks("-I -R -f -r -s --iso-8601 --rfc-3339 --set")
	operands, err := o.Parse()
	if err != nil {
		return err
	}
	if len(operands) > 0 {
		format = strings.TrimPrefix(operands[0], "+")
	}
	t, ok := ParseTime(*when)
	if !ok {
		return c.NotModelled(fmt.Sprintf("the date %q", *when))
	}
	values := map[byte]string{'s': strconv.FormatInt(t.Unix(), 10), 'N': fmt.Sprintf("%09d", t.Nanosecond()), 'n': "\n", 't': "\t"}
	for letter, layout := range map[byte]string{
		'Y': "2006", 'y': "06", 'm': "01", 'd': "02", 'e': "_2", 'j': "002", 'H': "15", 'M': "04", 'S': "05", 'F': time.DateOnly,
		'T': time.TimeOnly, 'R': "15:04", 'D': "01/02/06", 'a': "Mon", 'A': "Monday", 'b': "Jan", 'B': "January", 'Z': "MST", 'z': "-0700",
	} {
		values[letter] = t.Format(layout)
	}
	line, unknown := expandPercent(format, values)
	if unknown != "" {
		return c.NotModelled("date's format " + unknown)
	}
	return c.println(line)
}
