package hosts

import (
	"context"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gliderlabs/ssh"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/internal/protocol/record"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
	"github.com/relapse-harness/relapse/sim/internal/cluster/disk"
	"github.com/relapse-harness/relapse/sim/internal/cluster/realnode"
)

// Real is a node that takes a simulated host's place. The host's Files are then only a copy, from which its inventory is made.
type Real struct {
	realnode.Node
	// StepKubeconfig is the identity of kubectl in the scenario's own commands.
	StepKubeconfig []byte

	// mirror is held while the copy is changed or read.
	mirror sync.Mutex
	canned []wire.CannedCommand
}

// RealVersion is how a real node's SSH server introduces itself.
const RealVersion = "relapse_node"

// statusLost is what ssh gives when the connection fails.
const statusLost = 255

// realLogin passes an SSH session on to the node.
func (h *Host) realLogin(conn ssh.Session) int {
	s := h.open(conn)
	login := realnode.Login{User: s.login, Command: conn.RawCommand(), SFTP: conn.Subsystem() != ""}
	pty, resized, hasTerminal := conn.Pty()
	if hasTerminal {
		login.Terminal = &realnode.Terminal{Name: pty.Term, Width: pty.Window.Width, Height: pty.Window.Height}
	}
	remote, err := h.Real.Open(login)
	if err != nil {
		fmt.Fprintln(conn.Stderr(), err)
		s.limit(record.RefusedChange, fmt.Sprintf("a session could not be opened on %s: %v", h.Name, err))
		return statusLost
	}
	go remote.Feed(conn)
	if hasTerminal {
		go func() {
			for window := range resized {
				remote.Resize(realnode.Terminal{Width: window.Width, Height: window.Height})
			}
		}()
	}
	return s.attend(conn.Context(), remote, conn, conn.Stderr())
}

// realRun is Run on the node.
func (h *Host) realRun(ctx context.Context, script string, output io.Writer) int {
	remote, err := h.Real.Open(realnode.Login{User: "root", Command: script, Kubeconfig: h.Real.StepKubeconfig})
	if err != nil {
		fmt.Fprintln(output, err)
		return statusLost
	}
	go remote.Feed(strings.NewReader(""))
	return h.newSession("").attend(ctx, remote, output, output)
}

// attend returns the command's status once all that it did is on record. What it left in the background is still followed.
func (s session) attend(ctx context.Context, remote realnode.Session, stdout, stderr io.Writer) int {
	defer context.AfterFunc(ctx, remote.HangUp)()
	status := make(chan int, 1)
	go func() {
		defer close(status)
		w := &witness{session: s, endJob: func() {}, recorded: map[string]string{}}
		defer func() { w.endJob() }()
		for {
			events, err := remote.Receive()
			if err != nil {
				return
			}
			for _, event := range events {
				w.note(event)
				// A client that has gone hangs up.
				switch {
				case event.Stdout != nil:
					_, _ = stdout.Write(event.Stdout)
				case event.Stderr != nil:
					_, _ = stderr.Write(event.Stderr)
				case event.Status != nil:
					status <- *event.Status
				case event.Last:
					return
				}
			}
		}
	}()
	if code, ended := <-status; ended {
		return code
	}
	return statusLost
}

// witness makes the same records of a real session as a simulated host would.
type witness struct {
	session
	// act numbers the latest command, and endJob takes it off the list of those that are running.
	act    int64
	endJob func()
	// recorded has the last verb for each file, since one write can be seen in parts.
	recorded map[string]string
}

func (w *witness) note(event realnode.Event) {
	if event.Command != nil {
		w.noteCommand(event.Command, event.Acts)
	}
	for _, unit := range event.Transient {
		w.record(record.Record{Verb: "start", Resource: "service", Name: unit, Summary: "start " + unit})
	}
	if file := event.Changed; file != nil {
		w.noteFile(*file)
	}
	for _, file := range event.Made {
		w.host.mirrorChange(wire.Writer{Act: disk.NextAct()}, file)
	}
	if limit := event.Limit; limit != nil {
		w.limit(record.Refusal(limit.OnlyLooks), limit.What+" is not modelled on "+w.host.Name+": "+limit.Why)
	}
}

// plumbing starts other programs, filters text or changes files. What those programs and files are is recorded instead.
var plumbing = strings.Fields(`awk base64 bash become capsh chgrp chmod chown cp dash env find flock gzip install ldconfig ln locale mawk
	mesg mkdir mktemp mv nice nohup python python3 rm rmdir rsync run-parts sed seq service setpriv setsid sh sort su sudo
	systemd-tty-ask-password-agent tee timeout touch truncate uniq xargs`)

func (w *witness) noteCommand(argv []string, acts []realnode.Act) {
	w.act = disk.NextAct()
	if w.login == "" {
		return
	}
	h, name := w.host, strings.TrimPrefix(path.Base(argv[0]), "-")
	line := text.Clip(text.Line(passwordFlag.ReplaceAllString(text.Command(argv...), "$1 [redacted]")), 300)
	fmt.Fprintf(h.fleet.Log, "%s %s@%s runs %s\n", time.Now().Format(time.RFC3339Nano), w.login, h.Name, line)
	endEarlier := w.endJob
	w.endJob = h.fleet.jobs.begin(h.Name, argv)
	endEarlier()
	at := slices.IndexFunc(h.Real.canned, func(answer wire.CannedCommand) bool {
		return path.Base(answer.Name) == name && answers(answer, argv[1:])
	})
	if at >= 0 {
		h.noteCanned(h.Real.canned[at])
		return
	}
	for _, act := range acts {
		clear(w.recorded)
		w.record(record.Record{Verb: act.Verb, Resource: act.Resource, Name: act.Name, Summary: line})
	}
	if len(acts) == 0 && !record.OnlyLooks(argv) && !slices.Contains(plumbing, name) {
		w.record(record.Record{Verb: "run", Resource: record.Command, Name: name, Command: argv, Summary: line})
	}
}

func (w *witness) noteFile(file realnode.File) {
	if w.act == 0 {
		w.act = disk.NextAct()
	}
	if !file.Unlisted {
		w.host.mirrorChange(wire.Writer{Act: w.act, Operator: w.login != ""}, file)
	}
	// A file in /tmp that no session has made can be a volume's.
	isTemporary := strings.HasPrefix(file.Path, "/tmp/") && !file.Unlisted
	if w.recorded[file.Path] != file.Verb && !isTemporary {
		w.recorded[file.Path] = file.Verb
		w.record(record.Record{Verb: file.Verb, Resource: "file", Name: file.Path, Summary: file.Verb + " " + text.Line(file.Path)})
	}
}
