package hosts

import (
	"context"
	"crypto"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
)

// openssl has what it takes to tell whether a certificate and a key belong together.
func openssl(_ context.Context, c *Call) error {
	usage := errors.New("usage: openssl x509 -in FILE -noout -pubkey|-enddate|-subject, or openssl pkey -in FILE -pubout")
	has := func(flag string) bool { return slices.Contains(c.Args, flag) }
	in := slices.Index(c.Args, "-in") + 1
	if in == 0 || in == len(c.Args) {
		return usage
	}
	data, err := c.ReadFile(c.Args[in])
	if err != nil {
		return err
	}
	block, _ := pem.Decode(data)
	if block == nil {
		return fmt.Errorf("could not read PEM data from %s", c.Args[in])
	}
	var public crypto.PublicKey
	switch {
	case c.Args[0] == "x509" && (has("-pubkey") || has("-enddate") || has("-subject")):
		cert, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return err
		}
		if has("-subject") {
			fmt.Fprintf(c.Stdout, "subject=%s\n", cert.Subject)
		}
		if has("-enddate") {
			fmt.Fprintf(c.Stdout, "notAfter=%s GMT\n", cert.NotAfter.UTC().Format("Jan _2 15:04:05 2006"))
		}
		if !has("-pubkey") {
			return nil
		}
		public = cert.PublicKey
	case (c.Args[0] == "pkey" || c.Args[0] == "ec") && has("-pubout"):
		key, err := x509.ParseECPrivateKey(block.Bytes)
		if err != nil {
			return err
		}
		public = key.Public()
	default:
		return usage
	}
	der, err := x509.MarshalPKIXPublicKey(public)
	if err != nil {
		return err
	}
	return pem.Encode(c.Stdout, &pem.Block{Type: "PUBLIC KEY", Bytes: der})
}
