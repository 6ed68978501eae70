package webhook

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/relapse-harness/relapse/internal/plumbing/pki"
	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/sim/internal/programs/program"
)

// renewingTag is the first release that replaces an expired authority: https://github.com/cert-manager/cert-manager/issues/7138.
const renewingTag = "v1.15.3"

// CertManager is a webhook that is its own issuer, as cert-manager's is. It does cainjector's work for its authority too.
var CertManager = program.Image{Name: "cert-manager-webhook", Tags: []string{"v1.15.1", renewingTag}, Main: runCertManager}

// errExpired has cert-manager's words, from the same report.
var errExpired = errors.New("internal error: CA certificate has expired, try again later")

// issuer keeps an authority in a Secret, and the serving certificate in memory.
type issuer struct {
	kube              kubernetes.Interface
	namespace, secret string
	hosts             []string
	renews            bool

	// signedBy is the authority of the serving certificate.
	signedBy []byte
	serving  atomic.Pointer[tls.Certificate]
}

func runCertManager(ctx context.Context, p *program.Process) error {
	flags := p.Flags("webhook")
	secret := flags.String("dynamic-serving-ca-secret-name", "cert-manager-webhook-ca", "the Secret that holds the authority")
	hosts := flags.String("dynamic-serving-dns-names", "cert-manager-webhook."+p.Namespace+".svc", "the serving certificate's names")
	if err := p.Parse(flags); err != nil {
		return err
	}
	kube, err := kubernetes.NewForConfig(p.Kube)
	if err != nil {
		return err
	}
	options := admission.StandaloneOptions{Logger: logr.FromSlogHandler(p.Log().Handler())}
	hook, err := admission.StandaloneWebhook(&admission.Webhook{Handler: admission.HandlerFunc(requireSecretName)}, options)
	if err != nil {
		return err
	}
	i := &issuer{kube: kube, namespace: p.Namespace, secret: *secret, hosts: strings.Split(*hosts, ","), renews: p.Tag == renewingTag}
	p.Log().Info("using dynamic certificate generating using CA stored in Secret resource", "secret_name", *secret)
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		for live := true; live; live = poll.Pause(ctx, 300*time.Millisecond) {
			if err := i.sync(ctx); err != nil {
				p.Log().Error("Failed to generate serving certificate, retrying...", "err", err)
			}
		}
	}()
	health := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if _, err := i.certificate(nil); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	})}
	ended := make(chan error, 2)
	server := &http.Server{Handler: hook, TLSConfig: &tls.Config{GetCertificate: i.certificate}}
	go func() { ended <- p.Serve(ctx, 8080, server, 300*time.Millisecond) }()
	go func() { ended <- p.Serve(ctx, 6080, health, 300*time.Millisecond) }()
	return <-ended
}

func (i *issuer) certificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	serving := i.serving.Load()
	if serving == nil {
		return nil, errors.New("no tls.Certificate available yet, try again later")
	}
	return serving, nil
}

// sync makes the caBundles and the serving certificate follow the Secret.
func (i *issuer) sync(ctx context.Context) error {
	ca, err := i.authority(ctx)
	if err != nil {
		return err
	}
	if err := i.inject(ctx, ca.Cert); err != nil {
		return fmt.Errorf("inject the authority: %w", err)
	}
	if time.Now().After(ca.Expires()) {
		return errExpired
	}
	if !bytes.Equal(i.signedBy, ca.Cert) {
		pair := ca.Issue(pki.Subject{Name: i.hosts[0], Hosts: i.hosts, Expires: ca.Expires()})
		i.serving.Store(new(pair.TLS()))
		i.signedBy = ca.Cert
	}
	return nil
}

// authority makes a new one if the Secret is missing, or holds none.
func (i *issuer) authority(ctx context.Context) (*pki.CA, error) {
	secrets := i.kube.CoreV1().Secrets(i.namespace)
	secret, err := secrets.Get(ctx, i.secret, metav1.GetOptions{})
	missing := apierrors.IsNotFound(err)
	if missing {
		secret = &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: i.secret}}
	} else if err != nil {
		return nil, fmt.Errorf("read the authority: %w", err)
	}
	ca, err := pki.LoadCA(pki.Pair{Cert: secret.Data[corev1.TLSCertKey], Key: secret.Data[corev1.TLSPrivateKeyKey]})
	if err == nil && (!i.renews || time.Now().Before(ca.Expires())) {
		return ca, nil
	}
	ca = pki.NewExpiringCA(i.secret, time.Now().AddDate(1, 0, 0))
	secret.Data = map[string][]byte{"ca.crt": ca.Cert, corev1.TLSCertKey: ca.Cert, corev1.TLSPrivateKeyKey: ca.Key}
	if missing {
		_, err = secrets.Create(ctx, secret, metav1.CreateOptions{})
	} else {
		_, err = secrets.Update(ctx, secret, metav1.UpdateOptions{})
	}
	if err != nil {
		return nil, fmt.Errorf("store a new authority: %w", err)
	}
	return ca, nil
}

// inject sets the caBundle of the validating webhooks that ask for it: https://cert-manager.io/docs/concepts/ca-injector/.
func (i *issuer) inject(ctx context.Context, bundle []byte) error {
	configurations := i.kube.AdmissionregistrationV1().ValidatingWebhookConfigurations()
	list, err := configurations.List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, configuration := range list.Items {
		asks := configuration.Annotations["cert-manager.io/inject-ca-from-secret"] == i.namespace+"/"+i.secret
		stale := false
		for n := range configuration.Webhooks {
			config := &configuration.Webhooks[n].ClientConfig
			stale = stale || !bytes.Equal(config.CABundle, bundle)
			config.CABundle = bundle
		}
		if !asks || !stale {
			continue
		}
		if _, err := configurations.Update(ctx, &configuration, metav1.UpdateOptions{}); err != nil {
			return err
		}
	}
	return nil
}

// requireSecretName stands for all of cert-manager's validation.
func requireSecretName(_ context.Context, req admission.Request) admission.Response {
	var certificate struct{ Spec struct{ SecretName string } }
	if err := json.Unmarshal(req.Object.Raw, &certificate); err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	if req.Kind.Kind == "Certificate" && certificate.Spec.SecretName == "" {
		return admission.Denied("spec.secretName: Required value: must be specified")
	}
	return admission.Allowed("")
}
