// Package control lets a user's other processes send commands to a run that waits for a person, as a drill and relapse up do.
package control

import (
	"cmp"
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
	"syscall"
	"time"

	"github.com/relapse-harness/relapse/internal/protocol/rundir"
)

// Answers has a function for each command's name.
type Answers map[string]func(context.Context) string

// Server answers commands on loopback.
type Server struct {
	// URL holds a secret, so it belongs in a file that only the user can read.
	URL    string
	cancel context.CancelFunc
	server *http.Server
}

// Serve answers commands until Close.
func Serve(ctx context.Context, answers Answers) (*Server, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("listen for commands: %w", err)
	}
	secret, mux := "/"+rand.Text()+"/", http.NewServeMux()
	for name, answer := range answers {
		mux.HandleFunc("POST "+secret+name, func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, answer(r.Context())) })
	}
	ctx, cancel := context.WithCancel(ctx)
	server := &http.Server{
		Handler:           mux,
		ReadHeaderTimeout: 10 * time.Second,
		BaseContext:       func(net.Listener) context.Context { return ctx },
	}
	go server.Serve(listener) //nolint:errcheck // It serves until it is closed.
	return &Server{URL: "http://" + listener.Addr().String() + secret, cancel: cancel, server: server}, nil
}

// Close ends the context of each command that is under way, and waits for its answer to be sent.
func (s *Server) Close() {
	s.cancel()
	_ = s.server.Shutdown(context.Background())
}

// ErrGone says that the run has ended.
var ErrGone = errors.New("the run has ended")

// Ask sends a command to a server's URL, and copies the answer to out.
func Ask(ctx context.Context, url, name string, out io.Writer) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url+name, nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return cmp.Or(ctx.Err(), ErrGone)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return ErrGone
	}
	_, err = io.Copy(out, response.Body)
	return err
}

// Find lists the folders of this user's live runs that have a file of this name among the remediation's files.
func Find(file string) (folders []string) {
	for _, folder := range rundir.All() {
		info, err := os.Stat(filepath.Join(folder, rundir.Site, file))
		if err == nil && ownedByUser(info) && rundir.Live(folder) {
			folders = append(folders, folder)
		}
	}
	return folders
}

// ownedByUser keeps another user of a shared temporary folder from posing as a run.
func ownedByUser(info os.FileInfo) bool {
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && int(stat.Uid) == os.Geteuid()
}

// Save leaves an address among the remediation's files, for the user's other processes. Only the user can read it.
func Save[T any](path string, address T) error {
	data, err := json.Marshal(address)
	if err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o600)
}

// Load reads what Save has left.
func Load[T any](path string) (address T, err error) {
	data, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(data, &address)
	}
	return address, err
}
