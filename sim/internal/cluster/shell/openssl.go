package shell

import (
	"context"
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"
	"time"

	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

func init() { register(map[string]Command{"openssl": openssl}) }

const opensslTime = "Jan _2 15:04:05 2006 MST"

// openssl reads certificates and keys. It makes none.
func openssl(ctx context.Context, c *Call) error {
	if len(c.Args) == 0 {
		return errors.New("usage: openssl x509 | pkey | verify | s_client")
	}
	subcommand := c.Args[0]
	// openssl's long options have one dash.
	c.Args = c.Args[1:]
	for i, arg := range c.Args {
		if strings.HasPrefix(arg, "-") {
			c.Args[i] = "-" + arg
		}
	}
	switch subcommand {
	case "x509":
		return showCertificate(c)
	case "pkey", "ec", "rsa":
		return showKey(c)
	case "verify":
		return verifyCertificate(c)
	case "s_client":
		return showServer(ctx, c)
	}
	return c.Subcommand(subcommand, "base64 ca crl dgst ecparam enc genpkey genrsa md5 pkcs12 pkcs8 rand req s_server sha1 sha256 version")
}

func (c *Call) certificates(name string) ([]*x509.Certificate, error) {
	data, err := c.ReadFile(name)
	if err != nil {
		return nil, err
	}
	chain, err := cert.ParseCertsPEM(data)
	if err != nil {
		return nil, fmt.Errorf("could not read a certificate from %s", name)
	}
	return chain, nil
}

func (c *Call) printPublicKey(key crypto.PublicKey) error {
	der, err := x509.MarshalPKIXPublicKey(key)
	if err != nil {
		return err
	}
	return pem.Encode(c.Stdout, &pem.Block{Type: "PUBLIC KEY", Bytes: der})
}

func showCertificate(c *Call) error {
	o := c.Options()
	in, checkEnd, extension := o.String("--in", "-"), o.Int("--checkend", -1), o.String("--ext", "")
	noOut, publicKey := o.Bool("--noout"), o.Bool("--pubkey")
	o.Ignore("--subject --issuer --startdate --enddate --dates --serial --text")
	o.Lacks("--CA --CAkey --days --fingerprint --hash --inform --modulus --nameopt --out --outform --req --sha1 --sha256 --signkey")
	if _, err := o.Parse(); err != nil {
		return err
	}
	chain, err := c.certificates(*in)
	if err != nil {
		return err
	}
	leaf := chain[0]
	from, to := leaf.NotBefore.In(gmt).Format(opensslTime), leaf.NotAfter.In(gmt).Format(opensslTime)
	var names []string
	for _, name := range leaf.DNSNames {
		names = append(names, "DNS:"+name)
	}
	for _, address := range leaf.IPAddresses {
		names = append(names, "IP Address:"+address.String())
	}
	alternatives := "X509v3 Subject Alternative Name:\n    " + strings.Join(names, ", ") + "\n"
	fields := map[string]string{
		"--subject":   "subject=" + leaf.Subject.String() + "\n",
		"--issuer":    "issuer=" + leaf.Issuer.String() + "\n",
		"--startdate": "notBefore=" + from + "\n",
		"--enddate":   "notAfter=" + to + "\n",
		"--dates":     "notBefore=" + from + "\nnotAfter=" + to + "\n",
		"--serial":    fmt.Sprintf("serial=%X\n", leaf.SerialNumber),
		"--text": fmt.Sprintf("Certificate:\n    Issuer: %s\n    Validity\n"+
			"        Not Before: %s\n        Not After : %s\n    Subject: %s\n%s",
			leaf.Issuer, from, to, leaf.Subject, alternatives),
	}
	for _, arg := range c.Args {
		fmt.Fprint(c.Stdout, fields[arg])
	}
	if *extension == "subjectAltName" {
		fmt.Fprint(c.Stdout, alternatives)
	}
	switch {
	case *checkEnd >= 0 && time.Until(leaf.NotAfter).Seconds() < float64(*checkEnd):
		fmt.Fprintln(c.Stdout, "Certificate will expire")
		return Exit(1)
	case *checkEnd >= 0:
		return c.println("Certificate will not expire")
	case *publicKey:
		return c.printPublicKey(leaf.PublicKey)
	case *noOut:
		return nil
	}
	return pem.Encode(c.Stdout, &pem.Block{Type: cert.CertificateBlockType, Bytes: leaf.Raw})
}

var gmt = time.FixedZone("GMT", 0)

func showKey(c *Call) error {
	o := c.Options()
	in, public := o.String("--in", "-"), o.Bool("--pubout")
	o.Ignore("--noout --check")
	o.Lacks("--modulus --out --outform --pubin --text")
	if _, err := o.Parse(); err != nil {
		return err
	}
	data, err := c.ReadFile(*in)
	if err != nil {
		return err
	}
	key, _ := keyutil.ParsePrivateKeyPEM(data) // Without a key, it is no signer.
	signer, ok := key.(crypto.Signer)
	if !ok {
		return fmt.Errorf("could not read a key from %s", *in)
	}
	if !*public {
		return nil
	}
	return c.printPublicKey(signer.Public())
}

func verifyCertificate(c *Call) error {
	o := c.Options()
	caFile := o.String("--CAfile", "/etc/ssl/certs/ca-certificates.crt")
	o.Lacks("--CApath --untrusted --purpose --verbose")
	operands, err := o.Parse()
	if err != nil {
		return err
	}
	config, err := c.clientTLS(request{caFile: *caFile})
	if err != nil {
		return err
	}
	return c.each(orStdin(operands), func(name string) error {
		chain, err := c.certificates(name)
		if err != nil {
			return err
		}
		_, err = chain[0].Verify(x509.VerifyOptions{Roots: config.RootCAs, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageAny}})
		if err != nil {
			return c.Fail(2, "%s: verification failed: %v", name, err)
		}
		return c.println(name + ": OK")
	})
}

// showServer prints the certificates that a server presents.
func showServer(ctx context.Context, c *Call) error {
	o := c.Options()
	address, serverName := o.String("--connect", "localhost:4433"), o.String("--servername", "")
	clientCert, clientKey := o.String("--cert", ""), o.String("--key", "")
	o.Ignore("--showcerts")
	o.Lacks("--CAfile --alpn --brief --quiet --starttls --tls1_2 --tls1_3 --verify --verify_return_error")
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
		return err
	}
	encoded, err := cert.EncodeCertificates(secure.ConnectionState().PeerCertificates...)
	if err != nil {
		return err
	}
	return c.WriteFile("-", append([]byte("CONNECTED(00000003)\n"), encoded...))
}
