package shell

import (
	"cmp"
	"context"
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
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

// showServer prints the certificates that a server presents and the verdict on them, and nothing of the session.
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
	authorities, hostname, strict := o.String("--CAfile", ""), o.String("--verify_hostname", ""), o.Bool("--verify_return_error")
	operands, err := o.Parse()
	if err != nil {
		return err
	}
	if len(operands) > 0 {
		*address = operands[0]
	}
	config, err := c.clientTLS(request{insecure: true, caFile: *authorities, cert: *clientCert, key: *clientKey})
	if err != nil {
		return err
	}
	// Go leaves an address out of the handshake, as OpenSSL does.
	host, _, _ := net.SplitHostPort(*address) // Dialling reports a bad address.
	config.ServerName = cmp.Or(*serverName, host)
	conn, err := c.dial(ctx, "tcp", *address)
	if err != nil {
		return err
	}
	defer conn.Close()
	secure := tls.Client(conn, config)
	if err := secure.HandshakeContext(ctx); err != nil {
		return fmt.Errorf("shake hands with %s: %w", *address, err)
	}
	state := secure.ConnectionState()
	code, verdict := verifyChain(state.PeerCertificates, config.RootCAs, *hostname)
	if code != 0 {
		fmt.Fprintf(c.Stderr, "verify error:num=%d:%s\n", code, verdict)
	}
	if code != 0 && *strict {
		return errors.New("certificate verify failed")
	}
	out := describeChain(state.PeerCertificates, *wholeChain)
	out += fmt.Sprintf("New, %s, Cipher is %s\nVerify return code: %d (%s)\n---\n",
		strings.Replace(tls.VersionName(state.Version), " ", "v", 1), tls.CipherSuiteName(state.CipherSuite), code, verdict)
	return c.WriteFile("-", []byte(out))
}

func describeChain(chain []*x509.Certificate, withEach bool) string {
	encode := func(certificate *x509.Certificate) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: cert.CertificateBlockType, Bytes: certificate.Raw}))
	}
	const stamp = "Jan _2 15:04:05 2006 GMT"
	var out strings.Builder
	out.WriteString("CONNECTED(00000003)\n---\nCertificate chain\n")
	for i, link := range chain {
		fmt.Fprintf(&out, " %d s:%s\n   i:%s\n   v:NotBefore: %s; NotAfter: %s\n",
			i, oneLine(link.Subject), oneLine(link.Issuer), link.NotBefore.UTC().Format(stamp), link.NotAfter.UTC().Format(stamp))
		if withEach {
			out.WriteString(encode(link))
		}
	}
	out.WriteString("---\nServer certificate\n")
	if !withEach {
		out.WriteString(encode(chain[0]))
	}
	fmt.Fprintf(&out, "subject=%s\nissuer=%s\n---\n", oneLine(chain[0].Subject), oneLine(chain[0].Issuer))
	return out.String()
}

// oneLine is a name as OpenSSL 3.0 prints it.
func oneLine(name pkix.Name) string {
	var parts []string
	for _, organization := range name.Organization {
		parts = append(parts, "O = "+organization)
	}
	return strings.Join(append(parts, "CN = "+name.CommonName), ", ")
}

// verifyChain gives the last of OpenSSL's errors for a chain, as s_client does:
// https://docs.openssl.org/3.0/man3/X509_STORE_CTX_get_error/.
func verifyChain(chain []*x509.Certificate, roots *x509.CertPool, hostname string) (code int, verdict string) {
	options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool(), DNSName: hostname}
	for _, link := range chain[1:] {
		options.Intermediates.AddCert(link)
	}
	_, err := chain[0].Verify(options)
	invalid, isInvalid := errors.AsType[x509.CertificateInvalidError](err)
	_, isMisnamed := errors.AsType[x509.HostnameError](err)
	top := chain[len(chain)-1]
	isSelfSigned := top.CheckSignature(top.SignatureAlgorithm, top.RawTBSCertificate, top.Signature) == nil
	switch {
	case err == nil:
		return 0, "ok"
	case isInvalid && invalid.Reason == x509.Expired:
		return 10, "certificate has expired"
	case isMisnamed:
		return 62, "hostname mismatch"
	case isSelfSigned && len(chain) == 1:
		return 18, "self-signed certificate"
	case isSelfSigned:
		return 19, "self-signed certificate in certificate chain"
	case len(chain) == 1:
		return 21, "unable to verify the first certificate"
	}
	return 20, "unable to get local issuer certificate"
}
