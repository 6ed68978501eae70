package step

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"time"

	"gomodules.xyz/jsonpatch/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/plumbing/pki"
	"github.com/relapse-harness/relapse/internal/plumbing/strictyaml"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

// Certificate makes a new authority, and a pair that is good for every Service of the Secret's namespace.
type Certificate struct {
	// Secret gets the authority's certificate and the pair. It is created if need be.
	Secret Key `json:"secret"`
	// CA is the Secret's entry for the authority: ca.crt by default.
	CA string `json:"ca,omitempty"`
	// Cert is the entry for the certificate: tls.crt by default.
	Cert string `json:"cert,omitempty"`
	// Key is the entry for its key: tls.key by default.
	Key string `json:"key,omitempty"`
	// Expires is when the certificate runs out, counted from the step: 10s, or -1h for an hour ago. The default is a year.
	Expires Offset `json:"expires,omitempty"`
	// CAExpires is the same for the authority.
	CAExpires Offset `json:"caExpires,omitempty"`
	// Authority makes the pair the authority's own, for a server that issues its certificates itself.
	Authority bool `json:"authority,omitempty"`
	// TrustedBy gets the authority as its caBundle: a webhook configuration, or a CustomResourceDefinition with a conversion webhook.
	TrustedBy *Objects `json:"trustedBy,omitempty"`
}

// WebhookKinds are the kinds of webhook configuration.
var WebhookKinds = []string{"ValidatingWebhookConfiguration", "MutatingWebhookConfiguration"}

const definitionKind = "CustomResourceDefinition"

func init() {
	declare(definition[Certificate]{
		key: "certificate", group: kubernetes,
		doc:     "Makes a new authority, and a certificate that is good for every Service in the Secret's namespace.",
		example: "certificate: {secret: policy/tls, expires: -1h, trustedBy: {kind: ValidatingWebhookConfiguration, name: policy}}",
		compile: func(c *Compiler, s Step, cert Certificate) Action { return withoutOutput(c.certificate(s.Place, cert)) },
	})
}

func (c *Compiler) certificate(at strictyaml.Place, cert Certificate) harness.Step {
	c.Require(at, cert.Secret != "", "a certificate needs a secret")
	c.Require(at, !cert.Authority || cert.Expires == 0, "an authority's own pair runs out at caExpires, so leave out expires")
	var readClients reader
	if cert.TrustedBy != nil {
		kinds := append([]string{definitionKind}, WebhookKinds...)
		c.Refuse(at, OneOf("kind of webhook configuration", cert.TrustedBy.Kind, kinds...))
		readClients = c.reader(*cert.TrustedBy)
	}
	return func(ctx context.Context, p *harness.Platform) error {
		ca, err := cert.issue(ctx, p)
		if err != nil || readClients == nil {
			return err
		}
		clients, err := readClients(ctx, p)
		if err != nil {
			return fmt.Errorf("read what is to trust the certificate: %w", err)
		}
		for i := range clients {
			if err := trust(ctx, p, &clients[i], ca); err != nil {
				return fmt.Errorf("set the caBundle of %s: %w", clients[i].GetName(), err)
			}
		}
		return nil
	}
}

// issue writes the Secret, and returns the authority's certificate.
func (cert Certificate) issue(ctx context.Context, p *harness.Platform) ([]byte, error) {
	key := cert.Secret.Object()
	ca := pki.NewExpiringCA("webhook-ca", cert.CAExpires.fromNow())
	pair := ca.Issue(pki.Subject{Name: "webhook", Hosts: []string{"*." + key.Namespace + ".svc"}, Expires: cert.Expires.fromNow()})
	if cert.Authority {
		pair = ca.Pair
	}
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
	_, err := controllerutil.CreateOrPatch(ctx, p.Kube, secret, func() error {
		secret.Data = map[string][]byte{
			cmp.Or(cert.CA, "ca.crt"):    ca.Cert,
			cmp.Or(cert.Cert, "tls.crt"): pair.Cert,
			cmp.Or(cert.Key, "tls.key"):  pair.Key,
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("write Secret %s: %w", key, err)
	}
	return ca.Cert, nil
}

// trust sets every caBundle of a webhook configuration or a CustomResourceDefinition.
func trust(ctx context.Context, p *harness.Platform, obj *unstructured.Unstructured, ca []byte) error {
	operations := []jsonpatch.Operation{}
	if obj.GetKind() == definitionKind {
		operations = append(operations, jsonpatch.NewOperation("add", "/spec/conversion/webhook/clientConfig/caBundle", ca))
	}
	hooks, _, _ := unstructured.NestedSlice(obj.Object, "webhooks")
	for i := range hooks {
		operations = append(operations, jsonpatch.NewOperation("add", fmt.Sprintf("/webhooks/%d/clientConfig/caBundle", i), ca))
	}
	patch, err := json.Marshal(operations)
	if err != nil {
		return fmt.Errorf("encode the patch: %w", err)
	}
	return p.Kube.Patch(ctx, obj, client.RawPatch(types.JSONPatchType, patch))
}

// Offset is a time counted from now, such as 10s or -1h.
type Offset time.Duration

// UnmarshalText checks it as it is read.
func (o *Offset) UnmarshalText(data []byte) error {
	parsed, err := time.ParseDuration(string(data))
	if err != nil || parsed == 0 {
		return fmt.Errorf("%q is not a time such as 10s or -1h", text.Clip(string(data), 80))
	}
	*o = Offset(parsed)
	return nil
}

// fromNow is a year from now if the offset was left out.
func (o Offset) fromNow() time.Time {
	return time.Now().Add(cmp.Or(time.Duration(o), 365*24*time.Hour))
}
