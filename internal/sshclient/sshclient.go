// Package sshclient logs in to the hosts of a target.
package sshclient

import (
	"context"
	"fmt"
	"net"
	"os"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/relapse-harness/relapse/pipeline/format"
)

// Dial verifies the host's key, and offers the target's key before any other method.
func Dial(ctx context.Context, host format.Host, others ...ssh.AuthMethod) (*ssh.Client, error) {
	hostKey, _, _, _, err := ssh.ParseAuthorizedKey([]byte(host.HostKey))
	if err != nil {
		return nil, fmt.Errorf("hostKey of %s: %w", host.Name, err)
	}
	config := &ssh.ClientConfig{User: host.User, HostKeyCallback: ssh.FixedHostKey(hostKey), Auth: others}
	if host.KeyFile != "" {
		data, err := os.ReadFile(host.KeyFile)
		if err != nil {
			return nil, err
		}
		signer, err := ssh.ParsePrivateKey(data)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", host.KeyFile, err)
		}
		config.Auth = append([]ssh.AuthMethod{ssh.PublicKeys(signer)}, others...)
	}
	conn, err := (&net.Dialer{Timeout: 10 * time.Second}).DialContext(ctx, "tcp", host.Address)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	client, channels, requests, err := ssh.NewClientConn(conn, host.Address, config)
	if err != nil {
		return nil, err
	}
	return ssh.NewClient(client, channels, requests), nil
}
