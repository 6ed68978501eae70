package etcd

import (
	"io"
	"strings"
	"sync"

	"github.com/relapse-harness/relapse/internal/plumbing/tailbuf"
)

// output is a member's log, with the host's paths and addresses in the place of the real ones. Each write is a whole line.
type output struct {
	mu    sync.Mutex
	file  io.Writer
	names *strings.Replacer
	// container is the log of the container that runs the member. While there is none, backlog keeps the lines for the next.
	container io.Writer
	backlog   *tailbuf.Buffer
}

const backlogSize = 64 << 10

func newOutput(file io.Writer) *output {
	return &output{file: file, names: strings.NewReplacer(), backlog: tailbuf.New(backlogSize)}
}

// rename also shows one real folder under another name.
func (o *output) rename(m *Member, folder, shown string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.names = strings.NewReplacer(append(m.cluster.siteAddresses(), m.onHost("/"), "", folder, shown)...)
}

func (o *output) Write(line []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	reader := o.container
	if reader == nil {
		reader = o.backlog
	}
	_, err := io.WriteString(io.MultiWriter(o.file, reader), o.names.Replace(string(line)))
	return len(line), err
}

func (o *output) shown(text string) string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.names.Replace(text)
}

func (o *output) attach(container io.Writer) (detach func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	_, _ = io.WriteString(container, o.backlog.String()) // A container's log takes everything.
	o.container, o.backlog = container, tailbuf.New(backlogSize)
	return func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		o.container = nil
	}
}
