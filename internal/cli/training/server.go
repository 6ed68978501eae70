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
	"time"

	"github.com/relapse-harness/relapse/internal/judge/remediation"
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
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return connection{}, nil, fmt.Errorf("listen for the drill's commands: %w", err)
	}
	path, secret := filepath.Join(shell.Dir, connectionFile), "/"+rand.Text()+"/"
	shell.Env = slices.Concat(shell.Env, []string{connectionVariable + "=" + path})
	shell.Reach = slices.Concat(shell.Reach, []string{listener.Addr().String()})
	conn := connection{URL: "http://" + listener.Addr().String() + secret, Shell: shell}
	if err := conn.save(path); err != nil {
		return connection{}, nil, errors.Join(err, listener.Close())
	}

	mux := http.NewServeMux()
	answers := map[string]func(context.Context) string{"hint": d.hint, "check": d.check, "solution": d.solution, "end": awaitEnd}
	for name, answer := range answers {
		mux.HandleFunc("POST "+secret+name, func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, answer(r.Context())) })
	}
	ctx, cancel := context.WithCancel(ctx)
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second, BaseContext: func(net.Listener) context.Context { return ctx }}
	go server.Serve(listener) //nolint:errcheck // It serves until it is closed.
	return conn, func() {
		cancel()
		_ = os.Remove(path)
		_ = server.Shutdown(context.Background())
	}, nil
}

// awaitEnd answers when the drill ends, which is how a second shell learns of that.
func awaitEnd(ctx context.Context) string {
	<-ctx.Done()
	return ""
}

func (c connection) save(path string) error {
	// The trainee can read the file, and Hide is the scenario's name.
	c.Shell.Hide = ""
	data, err := json.Marshal(c)
	if err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o600)
}

func loadConnection(path string) (connection, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return connection{}, errNoDrill
	}
	var c connection
	if err := json.Unmarshal(data, &c); err != nil {
		return connection{}, fmt.Errorf("read %s: %w", path, err)
	}
	return c, nil
}

func (c connection) ask(ctx context.Context, name string, out io.Writer) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.URL+name, nil)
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

// InDrill reports whether this process was started from a drill's shell.
func InDrill() bool { return os.Getenv(connectionVariable) != "" }

// Ask prints the answer of this shell's drill to hint, check or solution.
func Ask(ctx context.Context, name string, out io.Writer) error {
	conn, err := loadConnection(os.Getenv(connectionVariable))
	if err != nil {
		return err
	}
	return conn.ask(ctx, name, out)
}
