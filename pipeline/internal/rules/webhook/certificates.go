package webhook

import (
	"context"
	"crypto/x509"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/pipeline/internal/rule"
)

// mountedSecrets names the Secrets that the backend's pods mount.
func (b *backend) mountedSecrets() (names []string) {
	for _, w := range b.index.Behind(b.services[b.service]) {
		for _, mounted := range rule.Where(w.Spec().Volumes, func(v corev1.Volume) bool { return v.Secret != nil }) {
			names = append(names, mounted.Secret.SecretName)
		}
	}
	return names
}

// secrets reads the backend's own Secrets, which doctor's role does not allow. Call it only after calls have failed.
func (b *backend) secrets(ctx context.Context) (secrets []corev1.Secret, _ error) {
	for _, name := range b.mountedSecrets() {
		var secret corev1.Secret
		err := b.Kube.Get(ctx, client.ObjectKey{Namespace: b.service.Namespace, Name: name}, &secret)
		if client.IgnoreNotFound(err) != nil {
			return nil, rule.Optional("the certificate of "+b.owner.Name, err)
		}
		secrets = append(secrets, secret)
	}
	return secrets, nil
}

// servingCertificate is a certificate that a backend's pods mount.
type servingCertificate struct {
	*x509.Certificate
	secret string
}

func (b *backend) certificates(ctx context.Context) (found []servingCertificate, _ error) {
	secrets, err := b.secrets(ctx)
	for _, secret := range secrets {
		for _, key := range slices.Sorted(maps.Keys(secret.Data)) {
			chain, _ := cert.ParseCertsPEM(secret.Data[key]) // Most entries are not certificates.
			if len(chain) > 0 && len(chain[0].DNSNames) > 0 {
				found = append(found, servingCertificate{chain[0], secret.Namespace + "/" + secret.Name})
			}
		}
	}
	return found, err
}

// host is the name that the API server expects in the backend's certificate.
func (b *backend) host() string { return b.service.Name + "." + b.service.Namespace + ".svc" }

// lastAuthority is the longest-lasting certificate of the caBundle that ends first, or nil.
func (b *backend) lastAuthority() (first *x509.Certificate) {
	for _, hook := range b.hooks {
		authorities, err := cert.ParseCertsPEM(hook.ClientConfig.CABundle)
		if err != nil {
			continue
		}
		last := slices.MaxFunc(authorities, func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) })
		if first == nil || last.NotAfter.Before(first.NotAfter) {
			first = last
		}
	}
	return first
}
