package training

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/relapse-harness/relapse/cli/control"
	"github.com/relapse-harness/relapse/internal/protocol/rundir"
)

// Join opens another shell on a running drill, until either ends. With no folder, there must be just one drill.
func Join(ctx context.Context, folder string, out io.Writer) (err error) {
	if folder == "" {
		folder, err = onlyDrill()
		if err != nil {
			return err
		}
	}
	conn, err := control.Load[connection](filepath.Join(folder, rundir.Site, connectionFile))
	if err != nil {
		return fmt.Errorf("%s is not the folder of a running drill", folder)
	}
	joined, leave := context.WithCancel(ctx)
	defer leave()
	go func() {
		_ = control.Ask(joined, conn.URL, "end", io.Discard)
		leave()
	}()
	fmt.Fprintf(out, "You have joined the drill. It ends when its first shell does.\n\n%s\n", commandsHelp)
	err = runShell(joined, conn.Shell)
	if joined.Err() == nil {
		return err
	}
	fmt.Fprintln(out, "\nThe drill has ended.")
	return nil
}

// onlyDrill is the folder of the one drill that this user is running.
func onlyDrill() (string, error) {
	folders := control.Find(connectionFile)
	switch len(folders) {
	case 0:
		return "", errors.New("no drill of yours is at its prompt on this machine")
	case 1:
		return folders[0], nil
	}
	return "", fmt.Errorf("several drills are running; give one of these after --join: %s", strings.Join(folders, " "))
}
