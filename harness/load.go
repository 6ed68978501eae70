package harness

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/relapse-harness/relapse/internal/judge/alerts"
	"github.com/relapse-harness/relapse/internal/judge/rbac"
	"github.com/relapse-harness/relapse/internal/judge/sitefile"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

// Files is the content of the files that Options name.
type Files struct {
	// Grant is the roles, made out to the remediation's user.
	Grant      string
	Rules      alerts.Rules
	AlertToken string
	// Site is nil if there is no site file.
	Site *sitefile.Site
	// Release is zero for the linked control plane.
	Release Release
}

// Distribution is the one that the site file asks for, if there is one and it does.
func (f Files) Distribution() Distribution {
	if f.Site == nil {
		return ""
	}
	return f.Site.Distribution
}

// Load finds every mistake in the options that needs no scenario, and reads their files. An error names an option by its flag.
func (o Options) Load(ctx context.Context) (files *Files, err error) {
	if err := o.check(); err != nil {
		return nil, err
	}
	files = &Files{}
	files.Grant, err = loadGrant(o.RBAC)
	if err != nil {
		return nil, fmt.Errorf("--rbac %s: %w", o.RBAC, err)
	}
	files.Rules, err = alerts.Load(o.Rules...)
	if err != nil {
		return nil, err
	}
	files.AlertToken, err = loadToken(o.AlertToken)
	if err != nil {
		return nil, fmt.Errorf("--alert-token: %w", err)
	}
	for _, item := range o.ExpectAlert {
		if _, name := SplitExpected(item); !slices.Contains(files.Rules.Alerts(), name) {
			return nil, fmt.Errorf("--expect-alert: %w", text.Unknown("alert", name, files.Rules.Alerts()))
		}
	}
	if o.Site != "" {
		files.Site, err = sitefile.Load(ctx, o.Site)
		if err != nil {
			return nil, fmt.Errorf("site: %w", err)
		}
	}
	if err := o.checkCapture(files.Site); err != nil {
		return nil, err
	}
	files.Release, err = o.loadRelease(ctx, files)
	if err != nil {
		return nil, err
	}
	return files, nil
}

func (o Options) check() error {
	hasRules := len(o.Rules) > 0
	for _, need := range []struct {
		flag, needed string
		unmet        bool
	}{
		{"--control-watch", "--daemon", o.ControlWatch != 0 && !o.Daemon},
		{"--start-early", "--daemon", o.StartEarly && !o.Daemon},
		{"--isolate-read", "--isolate", len(o.IsolateRead) > 0 && !o.Isolate.Sandboxed()},
		{"--expect-alert", "--rules", len(o.ExpectAlert) > 0 && !hasRules},
		{"--allow-alert", "--rules", len(o.AllowAlert) > 0 && !hasRules},
		{"--alert-webhook", "--rules", o.AlertWebhook != "" && !hasRules},
		{"--alert-token", "--alert-webhook", o.AlertToken != "" && o.AlertWebhook == ""},
		{"--node-image", "--backend kind", o.NodeImage != "" && o.Backend != Kind},
	} {
		if need.unmet {
			return fmt.Errorf("%s needs %s", need.flag, need.needed)
		}
	}
	switch {
	case o.Backend != "" && o.Backend != Embedded && o.Backend != Kind:
		return text.Unknown("backend", string(o.Backend), []string{string(Embedded), string(Kind)})
	case o.Timeout < 0:
		return errors.New("--timeout must be more than 0")
	case o.ControlWatch < 0:
		return errors.New("--control-watch must be more than 0")
	case o.Isolate == Isolated && o.AlertWebhook != "":
		return errors.New("--alert-webhook cannot reach a remediation that has a network of its own; use --isolate=files")
	}
	if err := o.Env.Validate(); err != nil {
		return fmt.Errorf("--env: %w", err)
	}
	for _, path := range o.IsolateRead {
		if _, err := os.Stat(path); err != nil {
			return fmt.Errorf("--isolate-read: %w", err)
		}
	}
	if o.AlertWebhook != "" {
		if err := alerts.CheckWebhook(o.AlertWebhook); err != nil {
			return fmt.Errorf("--alert-webhook: %w", err)
		}
	}
	return nil
}

func loadGrant(path string) (string, error) {
	if path == "" {
		return "", nil
	}
	roles, err := text.ReadFile(path, 1<<20)
	if err != nil {
		return "", err
	}
	return rbac.Grant(string(roles))
}

func loadToken(path string) (string, error) {
	if path == "" {
		return "", nil
	}
	content, err := text.ReadFile(path, 64<<10)
	if err != nil {
		return "", err
	}
	words := strings.Fields(string(content))
	if len(words) != 1 {
		return "", fmt.Errorf("%s must hold the token and nothing else", path)
	}
	return words[0], nil
}

// SplitExpected takes an item of ExpectAlert apart. The scope is empty for an alert that every scenario has to cause.
func SplitExpected(item string) (scope, name string) {
	scope, name, scoped := strings.Cut(item, "=")
	if !scoped {
		return "", item
	}
	return scope, name
}
