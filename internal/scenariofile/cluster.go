package scenariofile

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"net/netip"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/yaml"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/kit"
	"github.com/relapse-harness/relapse/internal/plumbing/manifest"
	"github.com/relapse-harness/relapse/internal/plumbing/strictyaml"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

func (c *compiler) manifests(at strictyaml.Place, documents string) []*unstructured.Unstructured {
	objects, err := manifest.Parse(documents)
	if err != nil {
		c.refuse(at, fmt.Errorf("in these manifests, %s", text.Clip(err.Error(), 300)))
	}
	c.require(at, len(objects) > 0, "these manifests have no object")
	for _, obj := range objects {
		c.require(at, obj.GetAPIVersion() != "" && obj.GetName() != "", "a "+text.Clip(obj.GetKind(), 80)+" in these manifests lacks apiVersion or metadata.name")
	}
	return objects
}

// inDefault puts objects where kubectl would.
func inDefault(p *harness.Platform, obj *unstructured.Unstructured) *unstructured.Unstructured {
	obj = obj.DeepCopy()
	if namespaced, _ := p.Kube.IsObjectNamespaced(obj); namespaced && obj.GetNamespace() == "" {
		obj.SetNamespace(corev1.NamespaceDefault)
	}
	return obj
}

// apply takes one object at a time, so that a custom resource can follow its definition.
func (c *compiler) apply(at strictyaml.Place, documents string) action {
	objects := c.manifests(at, documents)
	return silent(func(ctx context.Context, p *harness.Platform) error {
		for _, obj := range objects {
			document, err := inDefault(p, obj).MarshalJSON()
			if err := cmp.Or(err, p.Apply(ctx, string(document))); err != nil {
				return err
			}
		}
		return nil
	})
}

func (c *compiler) dryRun(at strictyaml.Place, documents string) action {
	objects := c.manifests(at, documents)
	return silent(func(ctx context.Context, p *harness.Platform) error {
		for _, obj := range objects {
			if err := p.Kube.Create(ctx, inDefault(p, obj), client.DryRunAll); err != nil {
				return err
			}
		}
		return nil
	})
}

// Patch changes objects.
type Patch struct {
	Objects
	// With is YAML or JSON, as text: a merge patch as for kubectl patch, or a list, which is a JSON patch.
	With string `json:"with"`
}

func (c *compiler) patch(patch Patch) action {
	data, err := yaml.YAMLToJSON([]byte(patch.With))
	c.refuse(patch.Place, err)
	c.require(patch.Place, bytes.HasPrefix(data, []byte("{")) || bytes.HasPrefix(data, []byte("[")), "with must hold keys and values, or a list of operations")
	return c.each(patch.Objects, func(ctx context.Context, p *harness.Platform, obj *unstructured.Unstructured) error {
		how := types.MergePatchType
		if data[0] == '[' {
			how = types.JSONPatchType
		} else if clientgoscheme.Scheme.Recognizes(obj.GroupVersionKind()) {
			how = types.StrategicMergePatchType
		}
		return p.Kube.Patch(ctx, obj, client.RawPatch(how, data))
	})
}

func (c *compiler) delete(o Objects) action {
	return c.each(o, func(ctx context.Context, p *harness.Platform, obj *unstructured.Unstructured) error {
		return client.IgnoreNotFound(p.Kube.Delete(ctx, obj, client.PropagationPolicy(metav1.DeletePropagationBackground)))
	})
}

func (c *compiler) cutOff(o Objects) action {
	c.require(o.Place, o.Kind == "Pod", "only a Pod can be cut off")
	return c.each(o, func(ctx context.Context, p *harness.Platform, pod *unstructured.Unstructured) error {
		ip, _, _ := unstructured.NestedString(pod.Object, "status", "podIP")
		address, err := netip.ParseAddr(ip)
		if err != nil {
			return fmt.Errorf("pod %s has no address", pod.GetName())
		}
		return p.CutOff(ctx, address)
	})
}

// Pod runs a new pod, and deletes it again.
type Pod struct {
	// Namespace is default by default.
	Namespace string `json:"namespace,omitempty"`
	// Fetch are URLs that it must get. With none, it only has to run.
	Fetch []string `json:"fetch,omitempty"`
}

func (c *compiler) pod(at strictyaml.Place, pod Pod) action {
	image, phase := "app:v1", corev1.PodRunning
	for _, url := range pod.Fetch {
		image, phase = "fetch:v1", corev1.PodSucceeded
		c.require(at, strings.HasPrefix(url, "http://"), "fetch takes URLs that begin with http://")
	}
	return silent(func(ctx context.Context, p *harness.Platform) error {
		return kit.RunPod(ctx, p, kit.Pod(cmp.Or(pod.Namespace, corev1.NamespaceDefault), image, pod.Fetch...), phase)
	})
}

// Certificate makes a new authority, and a pair that is good for every Service of the Secret's namespace.
type Certificate struct {
	// Secret gets all three, and is created if need be.
	Secret Key `json:"secret"`
	// CA, Cert and Key are its entries: ca.crt, tls.crt and tls.key by default.
	CA   string `json:"ca,omitempty"`
	Cert string `json:"cert,omitempty"`
	Key  string `json:"key,omitempty"`
	// TrustedBy is a webhook configuration, whose webhooks get the authority as their caBundle.
	TrustedBy *Objects `json:"trustedBy,omitempty"`
}

func (c *compiler) certificate(at strictyaml.Place, cert Certificate) action {
	c.require(at, cert.Secret != "", "a certificate needs a secret")
	key := cert.Secret.object()
	var read reader
	if cert.TrustedBy != nil {
		c.refuse(at, oneOf("kind of webhook configuration", cert.TrustedBy.Kind, webhookKinds...))
		read = c.reader(*cert.TrustedBy)
	}
	return silent(func(ctx context.Context, p *harness.Platform) error {
		issued := kit.NewCertificate(key.Namespace)
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
		_, err := controllerutil.CreateOrPatch(ctx, p.Kube, secret, func() error {
			secret.Data = map[string][]byte{cmp.Or(cert.CA, "ca.crt"): issued.CA, cmp.Or(cert.Cert, "tls.crt"): issued.Cert, cmp.Or(cert.Key, "tls.key"): issued.Key}
			return nil
		})
		if err != nil || read == nil {
			return err
		}
		configurations, err := read(ctx, p)
		for _, configuration := range configurations {
			err = cmp.Or(err, trust(ctx, p, &configuration, issued.CA))
		}
		return err
	})
}

var webhookKinds = []string{"ValidatingWebhookConfiguration", "MutatingWebhookConfiguration"}

func trust(ctx context.Context, p *harness.Platform, configuration *unstructured.Unstructured, ca []byte) error {
	hooks, _, _ := unstructured.NestedSlice(configuration.Object, "webhooks")
	operations := make([]string, len(hooks))
	for i := range hooks {
		operations[i] = fmt.Sprintf(`{"op":"add","path":"/webhooks/%d/clientConfig/caBundle","value":%q}`, i, base64.StdEncoding.EncodeToString(ca))
	}
	return p.Kube.Patch(ctx, configuration, client.RawPatch(types.JSONPatchType, []byte("["+strings.Join(operations, ",")+"]")))
}
