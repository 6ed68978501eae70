package tools

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"

	"github.com/relapse-harness/relapse/internal/client/nsxclient"
	"github.com/relapse-harness/relapse/pipeline/format"
)

// nsxAPI calls the manager for a runbook on a machine that has no curl.
func nsxAPI(args []string) error {
	if len(args) != 2 || args[0] != http.MethodGet && args[0] != http.MethodPut {
		return errors.New("usage: nsx-api GET PATH, or nsx-api PUT PATH <JSON")
	}
	if os.Getenv("NSX_URL") == "" {
		return errors.New("NSX_URL is not set: this platform has no NSX")
	}
	client, err := nsxclient.New(format.Endpoint{
		URL:      os.Getenv("NSX_URL"),
		Username: os.Getenv("NSX_USERNAME"),
		Password: os.Getenv("NSX_PASSWORD"),
		CAFile:   os.Getenv("NSX_CACERT"),
	})
	if err != nil {
		return err
	}
	var body []byte
	if args[0] == http.MethodPut {
		body, err = io.ReadAll(os.Stdin)
		if err != nil {
			return fmt.Errorf("read the request's body: %w", err)
		}
	}
	reply, err := client.Do(context.Background(), args[0], args[1], body)
	if err == nil {
		_, err = os.Stdout.Write(reply)
	}
	return err
}
