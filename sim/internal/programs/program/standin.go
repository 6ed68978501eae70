package program

import (
	"flag"
	"strings"
)

// StandIn describes the pod of a site's own image, in whose place a program runs.
type StandIn struct {
	// TLSDir is the mount that has a tls.crt, if any.
	TLSDir string
}

// Parse reads the container's arguments. A stand-in passes over those that were meant for the site's own program.
func (p *Process) Parse(flags *flag.FlagSet) error {
	if p.StandIn == nil {
		return flags.Parse(p.Args)
	}
	var known []string
	for i, arg := range p.Args {
		name, _, hasValue := strings.Cut(strings.TrimLeft(arg, "-"), "=")
		if !strings.HasPrefix(arg, "-") || flags.Lookup(name) == nil {
			continue
		}
		known = append(known, arg)
		if !hasValue && i+1 < len(p.Args) {
			known = append(known, p.Args[i+1])
		}
	}
	return flags.Parse(known)
}

// TLSDir is where the program's certificate is mounted by default.
func (p *Process) TLSDir() string {
	if p.StandIn != nil && p.StandIn.TLSDir != "" {
		return p.StandIn.TLSDir
	}
	return "/etc/webhook/certs"
}
