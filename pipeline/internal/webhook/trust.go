package webhook

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/action"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
)

// diagnoseTrust is for a backend that serves. It reads that backend's Secrets only once the API server has failed to call it.
func (b *backend) diagnoseTrust(ctx context.Context) (*plan.Diagnosis, error) {
	if b.converts() {
		return nil, nil
	}
	calls, err := b.calls()
	if err != nil {
		return nil, plan.Unseen("whether the API server can call the webhooks that have endpoints: " + err.Error())
	}
	if !slices.ContainsFunc(b.names(), func(name string) bool { return calls[name].Failed > 0 }) {
		return nil, nil
	}
	secrets, err := b.mountedSecrets(ctx)
	if err != nil {
		return nil, plan.Unseen("why calls to " + b.owner.Name + " have failed: " + err.Error())
	}
	var evidence string
	var steps []plan.Step
	for _, hook := range b.hooks {
		bundle := hook.ClientConfig.CABundle
		secret, authority := distrusted(secrets, b.service.Name+"."+b.service.Namespace+".svc", bundle)
		if secret == nil {
			continue
		}
		evidence = fmt.Sprintf("the API server has failed to call webhook %s, whose caBundle lacks the authority of the certificate in Secret %s/%s", hook.Name, secret.Namespace, secret.Name)
		if authority == nil {
			return new(plan.Escalate(format.WebhookCAMismatch, b.owner.Name, evidence, "the Secret does not hold that authority: get it from whoever issued the certificate",
				b.Kubectl("describe", "secret", "-n", secret.Namespace, secret.Name))), nil
		}
		// The old authority stays, since a pod may still serve an older certificate than its Secret has.
		set := action.SetCABundle{Hook: action.Hook{Configuration: b.owner, Name: hook.Name}, From: bundle, To: slices.Concat(authority, bundle)}
		steps = append(steps, plan.Do(set, "add the Secret's authority to the caBundle of "+hook.Name, "the backend is healthy, and only not trusted").Lasting())
	}
	if len(steps) == 0 {
		return nil, nil
	}
	return new(plan.Repair(format.WebhookCAMismatch, b.owner.Name, evidence, steps...)), nil
}

func (b *backend) mountedSecrets(ctx context.Context) (secrets []corev1.Secret, err error) {
	services, err := b.Services()
	if services[b.service] == nil {
		return nil, err
	}
	d, err := b.Behind(services[b.service])
	if d == nil {
		return nil, cmp.Or(err, errors.New("its backend is not a Deployment"))
	}
	for _, volume := range d.Spec.Template.Spec.Volumes {
		var secret corev1.Secret
		if volume.Secret != nil {
			err = cmp.Or(err, client.IgnoreNotFound(b.kube.Get(ctx, client.ObjectKey{Namespace: d.Namespace, Name: volume.Secret.SecretName}, &secret)))
			secrets = append(secrets, secret)
		}
	}
	return secrets, err
}

// distrusted finds a Secret with a certificate for host, if the bundle vouches for none. The authority is one from that Secret that does.
func distrusted(secrets []corev1.Secret, host string, bundle []byte) (found *corev1.Secret, authority []byte) {
	for _, secret := range secrets {
		entries := slices.Sorted(maps.Keys(secret.Data))
		for _, entry := range entries {
			chain, _ := cert.ParseCertsPEM(secret.Data[entry])
			if len(chain) == 0 || chain[0].VerifyHostname(host) != nil {
				continue
			}
			if _, unknown := errors.AsType[x509.UnknownAuthorityError](verify(chain, bundle)); !unknown {
				return nil, nil
			}
			found, authority = &secret, nil
			for _, other := range entries {
				// Only certificates are copied, since an entry may hold a key too. The pair's own entry counts if it ends in an authority.
				candidates, _ := cert.ParseCertsPEM(secret.Data[other])
				candidates = slices.DeleteFunc(candidates, func(c *x509.Certificate) bool { return !c.IsCA })
				if encoded, _ := cert.EncodeCertificates(candidates...); verify(chain, encoded) == nil {
					authority = encoded
				}
			}
		}
	}
	return found, authority
}

func verify(chain []*x509.Certificate, bundle []byte) error {
	options := x509.VerifyOptions{Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool()}
	options.Roots.AppendCertsFromPEM(bundle)
	for _, intermediate := range chain[1:] {
		options.Intermediates.AddCert(intermediate)
	}
	_, err := chain[0].Verify(options)
	return err
}
