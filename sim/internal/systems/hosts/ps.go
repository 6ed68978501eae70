package hosts

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// psHeadings has the columns of ps, by the names that -o takes.
var psHeadings = map[string]string{
	"pid": "PID", "ppid": "PPID", "user": "USER", "uid": "UID", "comm": "COMMAND", "args": "COMMAND", "command": "COMMAND", "cmd": "CMD",
	"stat": "STAT", "tty": "TTY", "start": "START", "stime": "STIME", "lstart": "STARTED", "etime": "ELAPSED", "etimes": "ELAPSED",
	"%cpu": "%CPU", "pcpu": "%CPU", "%mem": "%MEM", "pmem": "%MEM", "c": "C", "vsz": "VSZ", "rss": "RSS", "time": "TIME",
}

// psCells leaves out what a process uses.
func psCells(s *Service) map[string]string {
	pid, since := s.Process()
	seconds, clock := int(time.Since(since).Seconds()), since.UTC().Format("15:04")
	elapsed := fmt.Sprintf("%02d:%02d", seconds/60%60, seconds%60)
	if seconds >= 3600 {
		elapsed = fmt.Sprintf("%02d:%s", seconds/3600, elapsed)
	}
	const longestName = 15
	return map[string]string{
		"pid": strconv.Itoa(pid), "ppid": "1", "user": "root", "uid": "0", "comm": s.Name[:min(len(s.Name), longestName)],
		"args": s.Name, "command": s.Name, "cmd": s.Name, "stat": "Ssl", "tty": "?", "start": clock, "stime": clock,
		"lstart": since.UTC().Format(time.ANSIC), "etime": elapsed, "etimes": strconv.Itoa(seconds),
	}
}

// ps shows the host's services.
func ps(_ context.Context, c *Call) error {
	// BSD's letters have no dash.
	if len(c.Args) > 0 && !strings.HasPrefix(c.Args[0], "-") {
		c.Args[0] = "-" + c.Args[0]
	}
	o := c.Options()
	formats, names, pids := o.List("-o --format"), o.List("-C"), o.List("-p --pid")
	forUser, full, noHeading := o.Bool("-u"), o.Bool("-f"), o.Bool("--no-headers --no-heading")
	o.Ignore("-A -a -e -w -x")
	operands, err := o.Parse()
	if err != nil {
		return err
	}
	columns := "pid,tty,time,comm=CMD"
	switch {
	case len(operands) > 0:
		return c.Unknown(strings.Join(c.Args, " "))
	case len(*formats) > 0:
		columns = strings.Join(*formats, ",")
	case *forUser:
		columns = "user,pid,%cpu,%mem,vsz,rss,tty,stat,start,time,args"
	case *full:
		columns = "user=UID,pid,ppid,c,stime,tty,time,cmd"
	}
	var keys, headings []string
	for column := range strings.SplitSeq(columns, ",") {
		key, heading, renamed := strings.Cut(column, "=")
		if psHeadings[key] == "" {
			return c.Unknown("-o " + key)
		}
		if !renamed {
			heading = psHeadings[key]
		}
		keys, headings = append(keys, key), append(headings, heading)
	}
	chosen := strings.FieldsFunc(strings.Join(slices.Concat(*names, *pids), ","), func(r rune) bool { return r == ',' })
	rows := c.processRows(keys, chosen)
	status := Exit(0)
	if len(rows) == 0 {
		status = 1
	}
	if !*noHeading && strings.Join(headings, "") != "" {
		rows = slices.Insert(rows, 0, headings)
	}
	if err := c.Table(rows...); err != nil {
		return err
	}
	return status
}

// processRows has the processes that are chosen by name or id, or all if none is.
func (c *Call) processRows(keys, chosen []string) (rows [][]string) {
	hasArguments := func(key string) bool { return key == "args" || key == "cmd" || key == "command" }
	incomplete := len(chosen) == 0 || slices.ContainsFunc(keys, hasArguments)
	for _, s := range c.Host.running() {
		cells := psCells(s)
		if len(chosen) > 0 && !slices.Contains(chosen, s.Name) && !slices.Contains(chosen, cells["pid"]) {
			continue
		}
		var row []string
		for _, key := range keys {
			if cells[key] == "" {
				cells[key], incomplete = "-", true
			}
			row = append(row, cells[key])
		}
		rows = append(rows, row)
	}
	if incomplete {
		c.Omits("what ps knows beyond the names, ids and ages of the host's services")
	}
	return rows
}
