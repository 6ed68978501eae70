package kubeadm

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"fmt"

	"k8s.io/client-go/util/keyutil"

	"github.com/relapse-harness/relapse/sim/internal/systems/hosts"
)

// makeAccountKey is kubeadm init phase certs sa, which makes the key that signs service accounts' tokens only if there is none.
func makeAccountKey(c *hosts.Call) error {
	const base, bits = "/etc/kubernetes/pki/sa", 2048
	if existing, err := c.ReadFile(base + ".key"); err == nil {
		if _, err := keyutil.ParsePrivateKeyPEM(existing); err != nil {
			return fmt.Errorf("file %s.key existed but it could not be loaded properly: %w", base, err)
		}
		_, err := fmt.Fprintln(c.Stdout, `[certs] Using the existing "sa" key`)
		return err
	}
	key, err := rsa.GenerateKey(rand.Reader, bits)
	if err != nil {
		return fmt.Errorf("make a key: %w", err)
	}
	public, err := x509.MarshalPKIXPublicKey(key.Public())
	if err != nil {
		return fmt.Errorf("encode the public key: %w", err)
	}
	fmt.Fprintln(c.Stdout, `[certs] Generating "sa" key and public key`)
	private := &pem.Block{Type: keyutil.RSAPrivateKeyBlockType, Bytes: x509.MarshalPKCS1PrivateKey(key)}
	return Files{
		base + ".key": pem.EncodeToMemory(private),
		base + ".pub": pem.EncodeToMemory(&pem.Block{Type: keyutil.PublicKeyBlockType, Bytes: public}),
	}.Write(c.Shell.Files)
}
