// Package access connects to the systems that a target names.
package access

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os/exec"
	"strings"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"github.com/vmware/govmomi/session"
	"github.com/vmware/govmomi/vim25"
	"github.com/vmware/govmomi/vim25/soap"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/relapse-harness/relapse/internal/sshclient"
	"github.com/relapse-harness/relapse/internal/text"
	"github.com/relapse-harness/relapse/pipeline/format"
)

// ErrNotConfigured means that the target does not have the system.
var ErrNotConfigured = errors.New("not configured")

// Systems makes each connection when it is first needed.
type Systems struct {
	format.Target
	// Kube reads and writes with no cache.
	Kube func() (client.Client, error)
}

// New connects to nothing yet.
func New(target format.Target) *Systems {
	ctrllog.SetLogger(logr.Discard())
	s := &Systems{Target: target}
	s.Kube = sync.OnceValues(s.connectKube)
	return s
}

func (s *Systems) connectKube() (client.Client, error) {
	if s.Kubernetes == nil {
		return nil, ErrNotConfigured
	}
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = s.Kubernetes.Kubeconfig
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: s.Kubernetes.Context}).ClientConfig()
	if err != nil {
		return nil, err
	}
	config.QPS, config.Burst, config.Timeout, config.WarningHandler = 50, 100, 15*time.Second, rest.NoWarnings{}
	return client.New(config, client.Options{})
}

// WithVCenter logs in for the length of one call, so that a restart of vpxd strands no session.
func (s *Systems) WithVCenter(ctx context.Context, call func(*vim25.Client) error) error {
	if s.VCenter == nil {
		return ErrNotConfigured
	}
	u, err := soap.ParseURL(s.VCenter.URL)
	if err != nil || u == nil {
		return errors.New("the vCenter url is not a URL")
	}
	transport := soap.NewClient(u, false)
	defer transport.CloseIdleConnections()
	if s.VCenter.CAFile != "" {
		if err := transport.SetRootCAs(s.VCenter.CAFile); err != nil {
			return err
		}
	}
	vim, err := vim25.NewClient(ctx, transport)
	if err != nil {
		return err
	}
	sessions := session.NewManager(vim)
	if err := sessions.Login(ctx, url.UserPassword(s.VCenter.Username, s.VCenter.Password)); err != nil {
		return err
	}
	defer sessions.Logout(ctx) //nolint:errcheck // The session expires by itself.
	return call(vim)
}

// Run runs a command on a host. It returns the output even if the command fails.
func Run(ctx context.Context, host format.Host, command string) (string, error) {
	conn, err := sshclient.Dial(ctx, host)
	if err != nil {
		return "", fmt.Errorf("ssh %s: %w", host.Name, err)
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	shell, err := conn.NewSession()
	if err != nil {
		return "", fmt.Errorf("ssh %s: %w", host.Name, err)
	}
	output, err := shell.CombinedOutput(command)
	return explain(host.Name+": "+command, output, err)
}

// RunBOSH runs the bosh command that is on PATH, for the target's deployment.
func (s *Systems) RunBOSH(ctx context.Context, args ...string) (string, error) {
	if s.BOSH == nil {
		return "", ErrNotConfigured
	}
	output, err := exec.CommandContext(ctx, "bosh", append([]string{"-n", "-d", s.BOSH.Deployment}, args...)...).CombinedOutput()
	return explain("bosh "+strings.Join(args, " "), output, err)
}

func explain(what string, output []byte, err error) (string, error) {
	if err != nil {
		err = fmt.Errorf("%s: %w: %s", what, err, text.LastLine(string(output)))
	}
	return string(output), err
}
