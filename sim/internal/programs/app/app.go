// Package app has the programs that stand for users' workloads.
package app

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"time"

	"github.com/relapse-harness/relapse/sim/internal/programs/program"
)

// pageSize takes several full packets.
const pageSize = 8 << 10

// Images are two web servers, a client that fetches one page and exits, and a program that only waits.
var Images = []program.Image{
	{Name: "app", Tags: []string{"v1", "v2"}, Main: func(ctx context.Context, p *program.Process) error {
		fmt.Fprintln(p.Output, "started", p.Tag)
		<-ctx.Done()
		return nil
	}},
	{Name: "web", Tags: []string{"v1"}, Main: func(ctx context.Context, p *program.Process) error {
		page := bytes.Repeat([]byte("."), pageSize)
		handler := func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(page) }
		return p.Serve(ctx, 8080, &http.Server{Handler: http.HandlerFunc(handler)}, 0)
	}},
	{Name: "fetch", Tags: []string{"v1"}, Main: fetch},
	{Name: "archive", Tags: []string{"v1"}, Main: archive},
}

const ledgerFile = "/var/lib/archive/ledger.csv"

// archive serves a file of its volume. It writes only to a volume that has none, and never the same twice,
// so a restart changes nothing and cannot hide a loss.
func archive(ctx context.Context, p *program.Process) error {
	_, err := p.ReadFile(ledgerFile)
	if errors.Is(err, fs.ErrNotExist) {
		err = p.WriteFile(ledgerFile, fmt.Appendf(nil, "invoice,amount\n%s,1200.00\n", rand.Text()))
	}
	if err != nil {
		return fmt.Errorf("open the ledger: %w", err)
	}
	handler := func(w http.ResponseWriter, _ *http.Request) {
		ledger, err := p.ReadFile(ledgerFile)
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		_, _ = w.Write(ledger)
	}
	return p.Serve(ctx, 8080, &http.Server{Handler: http.HandlerFunc(handler)}, 0)
}

func fetch(ctx context.Context, p *program.Process) error {
	client := &http.Client{Timeout: 4 * time.Second, Transport: &http.Transport{DialContext: p.Dial}}
	for _, url := range p.Args {
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
		if err != nil {
			return err
		}
		resp, err := client.Do(req)
		if err != nil {
			return err
		}
		size, err := io.Copy(io.Discard, resp.Body)
		resp.Body.Close()
		if err != nil {
			return fmt.Errorf("read %s: %w", url, err)
		}
		fmt.Fprintf(p.Output, "%s: %d bytes\n", url, size)
	}
	return nil
}
