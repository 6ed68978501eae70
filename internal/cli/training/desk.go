package training

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/relapse-harness/relapse/internal/judge/remediation"
	"github.com/relapse-harness/relapse/internal/protocol/rundir"
)

const (
	// deskVariable names the desk's file, in a drill's shells.
	deskVariable = "RELAPSE_DRILL"
	deskFile     = "drill.json"
)

// desk is how other processes reach a drill. Only its user can read the file, and the URL holds a secret.
type desk struct {
	URL       string
	Variables []string
}

// openDesk answers the commands of a drill. Closing it waits for those that are under way.
func openDesk(ctx context.Context, dir string, variables []string, d *Drill) (_ desk, closeDesk func(), err error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return desk{}, nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	secret, path, mux := "/"+rand.Text()+"/", filepath.Join(dir, deskFile), http.NewServeMux()
	for name, answer := range map[string]func(context.Context) string{
		"hint": d.hint, "check": d.check, "solution": d.solution,
		"end": func(ctx context.Context) string { <-ctx.Done(); return "" },
	} {
		mux.HandleFunc("POST "+secret+name, func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, answer(r.Context())) })
	}
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second, BaseContext: func(net.Listener) context.Context { return ctx }}
	go server.Serve(l) //nolint:errcheck // It serves until it is closed.
	closeDesk = func() { cancel(); _ = os.Remove(path); _ = server.Shutdown(context.Background()) }
	open := desk{"http://" + l.Addr().String() + secret, append(variables, deskVariable+"="+path)}
	data, err := json.Marshal(open)
	if err = errors.Join(err, os.WriteFile(path, data, 0o600)); err != nil {
		closeDesk()
	}
	return open, closeDesk, err
}

var errNoDrill = errors.New("this command works only in a drill's shell; relapse drill starts one")

func readDesk(path string) (d desk, err error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return d, errNoDrill
	}
	return d, json.Unmarshal(data, &d)
}

func (d desk) ask(ctx context.Context, name string, out io.Writer) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, d.URL+name, nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return errors.New("the drill has ended")
	}
	defer response.Body.Close()
	_, err = io.Copy(out, response.Body)
	return err
}

// Ask prints the answer of this shell's drill to hint, check or solution.
func Ask(ctx context.Context, name string, out io.Writer) error {
	d, err := readDesk(os.Getenv(deskVariable))
	if err != nil {
		return err
	}
	return d.ask(ctx, name, out)
}

// Join opens another shell on a running drill, until either ends. With no folder, there must be just one drill.
func Join(ctx context.Context, folder string, out io.Writer) error {
	folders := []string{folder}
	if folder == "" {
		folders = slices.DeleteFunc(rundir.All(), func(dir string) bool {
			_, err := readDesk(filepath.Join(dir, rundir.Site, deskFile))
			return err != nil || !rundir.Live(dir)
		})
	}
	if len(folders) > 1 {
		return fmt.Errorf("several drills are running; give one of these after --join: %s", strings.Join(folders, " "))
	} else if len(folders) == 0 {
		return errors.New("no drill of yours is at its prompt on this machine")
	}
	dir := filepath.Join(folders[0], rundir.Site)
	d, err := readDesk(filepath.Join(dir, deskFile))
	if err != nil {
		return fmt.Errorf("%s is not the folder of a running drill", folders[0])
	}
	joined, leave := context.WithCancel(ctx)
	defer leave()
	go func() { _ = d.ask(joined, "end", io.Discard); leave() }()
	fmt.Fprintf(out, "You have joined the drill. It ends when its first shell does.\n\n%s\n", strings.TrimSuffix(help, "  exit                get the verdict\n"))
	if err := runShell(joined, remediation.Environ("", d.Variables), dir); joined.Err() == nil {
		return err
	}
	fmt.Fprintln(out, "\nThe drill has ended.")
	return nil
}
