// Package sshclient logs in to the hosts of a target.
package sshclient

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/relapse-harness/relapse/pipeline/format"
)

// Dialer is the way to a host: the network, or the client of a jump host.
type Dialer interface {
	DialContext(ctx context.Context, network, address string) (net.Conn, error)
}

// DialThrough verifies the host's key, and offers the target's key before any other method. It asks the agent if there is
// neither, or if the key has a passphrase.
func DialThrough(ctx context.Context, dialer Dialer, host format.Host, others ...ssh.AuthMethod) (*ssh.Client, error) {
	address := host.Address
	if _, _, err := net.SplitHostPort(address); err != nil {
		address = net.JoinHostPort(address, "22")
	}
	config := &ssh.ClientConfig{User: host.User, Auth: others}
	if err := trust(config, host, address); err != nil {
		return nil, err
	}
	useAgent := host.KeyFile == "" && len(others) == 0
	socket := os.Getenv("SSH_AUTH_SOCK")
	if host.KeyFile != "" {
		data, err := os.ReadFile(host.KeyFile)
		if err != nil {
			return nil, fmt.Errorf("reading the key of %s: %w", host.Name, err)
		}
		signer, err := ssh.ParsePrivateKey(data)
		_, useAgent = errors.AsType[*ssh.PassphraseMissingError](err)
		switch {
		case useAgent && socket == "":
			return nil, fmt.Errorf("%s has a passphrase: start an SSH agent, and give it the key with ssh-add", host.KeyFile)
		case useAgent:
		case err != nil:
			return nil, fmt.Errorf("%s: %w", host.KeyFile, err)
		default:
			config.Auth = append([]ssh.AuthMethod{ssh.PublicKeys(signer)}, others...)
		}
	}
	if useAgent && socket != "" {
		keys, err := net.Dial("unix", socket)
		if err != nil {
			return nil, fmt.Errorf("the SSH agent: %w", err)
		}
		defer keys.Close()
		config.Auth = append([]ssh.AuthMethod{ssh.PublicKeysCallback(agent.NewClient(keys).Signers)}, others...)
	}
	conn, err := dialer.DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	client, channels, requests, err := ssh.NewClientConn(conn, address, config)
	if err != nil {
		return nil, err
	}
	return ssh.NewClient(client, channels, requests), nil
}

// trust asks the server only for the kinds of key that are known, since it may prefer another.
func trust(config *ssh.ClientConfig, host format.Host, address string) (err error) {
	expect := func(key ssh.PublicKey) {
		if key.Type() == ssh.KeyAlgoRSA {
			config.HostKeyAlgorithms = append(config.HostKeyAlgorithms, ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256)
		}
		config.HostKeyAlgorithms = append(config.HostKeyAlgorithms, key.Type())
	}
	if host.Insecure {
		config.HostKeyCallback = ssh.InsecureIgnoreHostKey()
		return nil
	}
	if host.HostKey != "" {
		key, _, _, _, err := ssh.ParseAuthorizedKey([]byte(host.HostKey))
		if err != nil {
			return fmt.Errorf("hostKey of %s: %w", host.Name, err)
		}
		config.HostKeyCallback = ssh.FixedHostKey(key)
		expect(key)
		return nil
	}
	file := host.KnownHostsFile
	if home, _ := os.UserHomeDir(); file == "" {
		file = filepath.Join(home, ".ssh", "known_hosts")
	}
	config.HostKeyCallback, err = knownhosts.New(file)
	if err != nil {
		return fmt.Errorf("the host's key cannot be verified; give hostKey or knownHostsFile: %w", err)
	}
	// A key that cannot match makes the callback list those that would.
	stranger, _ := ssh.NewPublicKey(make(ed25519.PublicKey, ed25519.PublicKeySize))
	if mismatch, ok := errors.AsType[*knownhosts.KeyError](config.HostKeyCallback(address, &net.TCPAddr{}, stranger)); ok {
		for _, known := range mismatch.Want {
			if isAuthority(known) {
				config.HostKeyAlgorithms = append(certificateAlgorithms(), config.HostKeyAlgorithms...)
			} else {
				expect(known.Key)
			}
		}
	}
	return nil
}

// isAuthority reads the key's line again, because knownhosts does not pass on its marker.
func isAuthority(known knownhosts.KnownKey) bool {
	data, _ := os.ReadFile(known.Filename) // knownhosts has just read it.
	lines := strings.Split(string(data), "\n")
	return known.Line <= len(lines) && strings.HasPrefix(strings.TrimSpace(lines[known.Line-1]), "@cert-authority")
}

// certificateAlgorithms has every kind, since an authority can sign a key of any kind.
func certificateAlgorithms() []string {
	return slices.DeleteFunc(ssh.SupportedAlgorithms().HostKeys, func(name string) bool { return !strings.Contains(name, "-cert-") })
}
