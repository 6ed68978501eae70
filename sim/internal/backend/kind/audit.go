package kind

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"path/filepath"

	"github.com/relapse-harness/relapse/internal/plumbing/pki"
	"github.com/relapse-harness/relapse/internal/protocol/record"
)

// serveAuditLog writes down the events that the API server sends. A log in the node would show the fault to whoever logs in, and
// could be emptied. It returns the server's URL, and the authority that alone has signed its certificate and that of its client.
func (c *Cluster) serveAuditLog() (url string, ca *pki.CA, _ error) {
	path := filepath.Join(c.Dir, record.AuditFile)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return "", nil, err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return "", nil, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", nil, err
	}
	ca = pki.NewCA("audit")
	server := &http.Server{TLSConfig: ca.Server(c.host), ErrorLog: log.New(c.Log("kind"), "audit: ", 0)}
	server.TLSConfig.ClientAuth, server.TLSConfig.ClientCAs = tls.RequireAndVerifyClientCert, ca.Pool()
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var events struct{ Items []json.RawMessage }
		if err := json.NewDecoder(r.Body).Decode(&events); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		for _, event := range events.Items {
			if _, err := file.Write(append(event, '\n')); err != nil {
				c.Crash(fmt.Errorf("write the audit log: %w", err))
			}
		}
	})
	go server.ServeTLS(listener, "", "") //nolint:errcheck // It serves until the process ends.
	return "https://" + c.passOn(listener.Addr().String()), ca, nil
}
