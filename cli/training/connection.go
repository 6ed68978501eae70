package training

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/relapse-harness/relapse/cli/control"
	"github.com/relapse-harness/relapse/internal/judge/remediation"
	"github.com/relapse-harness/relapse/pipeline/format"
)

const (
	// connectionVariable names the connection file, in a drill's shells.
	connectionVariable = "RELAPSE_DRILL"
	connectionFile     = "drill.json"
)

var errNoDrill = errors.New("this command works only in a drill's shell; relapse drill starts one")

// connection is how other processes reach a drill. Only its user can read the file, and the URL holds a secret.
type connection struct {
	URL string
	// Shell is how each of the drill's shells is started.
	Shell remediation.Config
}

// serve answers the commands of a drill's shells. stop waits for those that are under way.
func (d *Drill) serve(ctx context.Context, shell remediation.Config) (_ connection, stop func(), err error) {
	server, err := control.Serve(ctx, control.Answers{"hint": d.hint, "check": d.check, "solution": d.solution, "end": awaitEnd})
	if err != nil {
		return connection{}, nil, err
	}
	path := filepath.Join(shell.Dir, connectionFile)
	shell.Env = slices.Concat(shell.Env, []string{connectionVariable + "=" + path, format.ByHandVariable + "=1"})
	shell.Reach = slices.Concat(shell.Reach, []string{server.URL})
	conn := connection{URL: server.URL, Shell: shell}
	// The trainee can read the file, and Hide is the scenario's name.
	shell.Hide = ""
	if err := control.Save(path, connection{URL: server.URL, Shell: shell}); err != nil {
		server.Close()
		return connection{}, nil, fmt.Errorf("save the drill's address: %w", err)
	}
	return conn, func() {
		_ = os.Remove(path)
		server.Close()
	}, nil
}

// awaitEnd answers when the drill ends, which is how a second shell learns of that.
func awaitEnd(ctx context.Context) string {
	<-ctx.Done()
	return ""
}

// InDrill reports whether this process was started from a drill's shell.
func InDrill() bool { return os.Getenv(connectionVariable) != "" }

// Ask prints the answer of this shell's drill to hint, check or solution.
func Ask(ctx context.Context, name string, out io.Writer) error {
	conn, err := control.Load[connection](os.Getenv(connectionVariable))
	if err != nil {
		return errNoDrill
	}
	return control.Ask(ctx, conn.URL, name, out)
}
