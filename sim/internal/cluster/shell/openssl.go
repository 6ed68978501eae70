package shell

import (
	"context"
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"slices"
	"strings"

	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

func init() { register(map[string]Command{"openssl": openssl}) }

// openssl is the real one, but for s_client, which needs the virtual network, and for what readKeyFile answers.
func openssl(ctx context.Context, c *Call) error {
	if len(c.Args) > 0 && c.Args[0] == "s_client" {
		return showServer(ctx, c)
	}
	if answer := c.readKeyFile(); answer != nil {
		return c.WriteFile("-", answer)
	}
	return runProgram(ctx, c)
}

// readKeyFile answers the three questions that the built-in pipeline asks, so that it works where no program can be confined.
// It returns nil for any other, and for a file that it cannot read.
func (c *Call) readKeyFile() []byte {
	if len(c.Args) < 4 || c.Args[1] != "-in" {
		return nil
	}
	data, _ := c.Shell.Files.ReadFile(c.Shell.Abs(c.Args[2]))
	chain, _ := cert.ParseCertsPEM(data)
	key, _ := keyutil.ParsePrivateKeyPEM(data)
	signer, isKey := key.(crypto.Signer)
	switch question := c.Args[0] + " " + strings.Join(c.Args[3:], " "); {
	case question == "x509 -noout -enddate" && len(chain) > 0:
		return []byte(chain[0].NotAfter.UTC().Format("notAfter=Jan _2 15:04:05 2006 GMT\n"))
	case question == "x509 -noout -pubkey" && len(chain) > 0:
		return encodePublicKey(chain[0].PublicKey)
	case question == "pkey -pubout" && isKey:
		return encodePublicKey(signer.Public())
	}
	return nil
}

func encodePublicKey(key crypto.PublicKey) []byte {
	der, err := x509.MarshalPKIXPublicKey(key)
	if err != nil {
		return nil
	}
	return pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der})
}

// opensslCommands only read and write files.
var opensslCommands = strings.Fields(
	"base64 crl crl2pkcs7 dgst ec ecparam genpkey genrsa md5 pkcs7 pkcs8 pkey rand req rsa sha1 sha256 sha512 verify x509")

func realOpenSSL(ctx context.Context, in *invocation) error {
	if len(in.Args) == 0 || !slices.Contains(opensslCommands, in.Args[0]) {
		return in.NotModelled(strings.Join(append([]string{in.name}, in.Args[:min(len(in.Args), 1)]...), " "))
	}
	if in.Args[0] == "verify" {
		in.Flags = strings.Replace(in.Flags, "-purpose", "-purpose=", 1)
	}
	return in.parseAndRun(ctx, func(in *invocation) error {
		if in.Args[0] == "verify" && !in.has("-CAfile") {
			return in.NotModelled("openssl verify with the host's own authorities")
		}
		// Signing keeps its serial numbers beside the authority's certificate.
		if authority := in.given("-CA"); len(authority) > 0 {
			return in.scratch.stage(in.Shell.Abs(in.value(authority[0])+"/.."), withEntries)
		}
		return nil
	})
}

// showServer prints the certificates that a server presents, and nothing else of what the real s_client prints.
func showServer(ctx context.Context, c *Call) error {
	// openssl's long options have one dash.
	c.Args = c.Args[1:]
	for i, arg := range c.Args {
		if isFlag(arg) {
			c.Args[i] = "-" + arg
		}
	}
	o := c.Options()
	address, serverName := o.String("--connect", "localhost:4433"), o.String("--servername", "")
	clientCert, clientKey, wholeChain := o.String("--cert", ""), o.String("--key", ""), o.Bool("--showcerts")
	if _, err := o.Parse(); err != nil {
		return err
	}
	config, err := c.clientTLS(request{insecure: true, cert: *clientCert, key: *clientKey})
	if err != nil {
		return err
	}
	config.ServerName = *serverName
	conn, err := c.Shell.dial(ctx, "tcp", *address)
	if err != nil {
		return err
	}
	defer conn.Close()
	secure := tls.Client(conn, config)
	if err := secure.HandshakeContext(ctx); err != nil {
		return fmt.Errorf("shake hands with %s: %w", *address, err)
	}
	chain := secure.ConnectionState().PeerCertificates
	if !*wholeChain {
		chain = chain[:1]
	}
	encoded, err := cert.EncodeCertificates(chain...)
	if err != nil {
		return fmt.Errorf("encode the server's certificates: %w", err)
	}
	return c.WriteFile("-", append([]byte("CONNECTED(00000003)\n"), encoded...))
}
