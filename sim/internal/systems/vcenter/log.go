package vcenter

import (
	"fmt"
	"time"

	"github.com/relapse-harness/relapse/internal/plumbing/tailbuf"
)

// serviceLog keeps the end of a log on the appliance.
type serviceLog struct {
	service string
	lines   *tailbuf.Buffer
}

func newServiceLog(service string) serviceLog { return serviceLog{service, tailbuf.New(128 << 10)} }

// write has the layout of the lines in https://github.com/kubernetes/kops/issues/2747.
func (l serviceLog) write(level, part, message string) {
	now := time.Now().UTC().Format("2006-01-02T15:04:05.000Z")
	fmt.Fprintf(l.lines, "%s %s %s[06876] [Originator@6876 sub=%s] %s\n", now, level, l.service, part, message)
}

func (l serviceLog) read() ([]byte, error) { return []byte(l.lines.String()), nil }
