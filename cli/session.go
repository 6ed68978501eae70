package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/relapse-harness/relapse/batch"
	"github.com/relapse-harness/relapse/cli/control"
	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/judge/remediation"
	"github.com/relapse-harness/relapse/internal/judge/report"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/pipeline/format"
)

const (
	// upVariable names the folder of the run that a shell is set to.
	upVariable = "RELAPSE_UP"
	// upFile lies among the remediation's files, and holds an address.
	upFile = "up.json"
)

// address is how grade and down reach a platform that is up.
type address struct {
	URL string
	// StartedIn is the directory in which up was run.
	StartedIn string
}

// grade is the answer to relapse grade.
type grade struct {
	// Runs has the one run, or none if the platform ended with no verdict.
	Runs []report.Run
	// Out is the report's folder, as an absolute path.
	Out string
}

// session is a run that stays up between the user's commands.
type session struct {
	batch    *batch.Batch
	lifetime time.Duration
	end      context.CancelFunc
	server   *control.Server
	// requests carries each relapse grade to the run, which closes the channel once the verdict is in the report.
	requests chan chan struct{}

	// The rest belongs to the run's own goroutine.
	announced bool
	// request is the one that the run is working on.
	request chan struct{}
}

func newSession(b *batch.Batch, lifetime time.Duration, end context.CancelFunc) (s *session, err error) {
	s = &session{batch: b, lifetime: lifetime, end: end, requests: make(chan chan struct{})}
	// The server outlasts the run, so that down returns only when the platform is gone.
	s.server, err = control.Serve(context.Background(), control.Answers{"grade": s.grade, "down": s.down})
	return s, err
}

// awaitGrade is the run's remediation. It ends when a grade is asked for.
func (s *session) awaitGrade(ctx context.Context, console harness.Console) error {
	if !s.announced {
		s.announced = true
		// Nobody has been given the platform, as when up was killed, so there is no remediation to judge.
		if err := s.announce(console); err != nil {
			fmt.Fprintln(os.Stderr, "relapse: hand the platform to the shell:", err)
			s.end()
			<-ctx.Done()
			return ctx.Err()
		}
	}
	if s.request == nil && !s.takeRequest(ctx) {
		return ctx.Err()
	}
	return nil
}

// awaitNextGrade is called once a verdict is in the report. It reports whether another is asked for.
func (s *session) awaitNextGrade(ctx context.Context, _ report.Run) bool {
	if s.request == nil {
		return false
	}
	close(s.request)
	s.request = nil
	return s.takeRequest(ctx)
}

func (s *session) takeRequest(ctx context.Context) bool {
	select {
	case s.request = <-s.requests:
		return true
	case <-ctx.Done():
		return false
	}
}

// announce lets relapse up return.
func (s *session) announce(console harness.Console) error {
	script, err := remediation.Connect(console.Config, upVariable+"="+filepath.Dir(console.Dir), format.ByHandVariable+"=1")
	if err != nil {
		return err
	}
	if err := s.writeAddress(console.Dir); err != nil {
		return fmt.Errorf("write the platform's address: %w", err)
	}
	if console.Page != "" {
		fmt.Fprintln(s.batch.Stdout, "symptom:", text.Line(console.Page))
	}
	fmt.Fprintf(s.batch.Stdout,
		"The platform is up. relapse grade gives the verdict, and relapse down ends it. It ends by itself in %s.\n", s.lifetime)
	if err := detachOutput(); err != nil {
		return fmt.Errorf("detach from the terminal: %w", err)
	}
	time.AfterFunc(s.lifetime, s.end)
	pipe := os.NewFile(scriptFD, "script")
	_, err = pipe.WriteString(script)
	return errors.Join(err, pipe.Close())
}

func (s *session) writeAddress(dir string) error {
	here, err := os.Getwd()
	if err != nil {
		return err
	}
	return control.Save(filepath.Join(dir, upFile), address{URL: s.server.URL, StartedIn: here})
}

// detachOutput lets go of the caller's pipes, since a CI step is not over while any process holds them.
func detachOutput() error {
	null, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer null.Close()
	return errors.Join(unix.Dup2(int(null.Fd()), unix.Stdout), unix.Dup2(int(null.Fd()), unix.Stderr))
}

// grade answers with the report as it then is. If the run ends first, ctx ends, and the report has the run's last verdict.
func (s *session) grade(ctx context.Context) string {
	published := make(chan struct{})
	select {
	case s.requests <- published:
	case <-ctx.Done():
		return "{}"
	}
	select {
	case <-published:
	case <-ctx.Done():
	}
	answer := grade{Runs: s.batch.Report().Runs}
	answer.Out, _ = filepath.Abs(s.batch.Out)
	data, _ := json.Marshal(answer) // The same runs have just been written to the report.
	return string(data)
}

func (s *session) down(ctx context.Context) string {
	s.end()
	<-ctx.Done()
	return ""
}
