// Package webhook has the admission webhooks that run as pods, over real TLS.
package webhook

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/relapse-harness/relapse/internal/sim/program"
)

// What a pod asks the injector with, and what it gets.
const (
	InjectAnnotation = "vault.hashicorp.com/agent-inject"
	Sidecar          = "vault-agent"
)

// Images are the Vault injector, a validator of PrometheusRules, and a policy webhook that allows everything.
var Images = []program.Image{
	{Name: "vault-k8s", Tags: []string{"1.7.0"}, Main: serve(inject)},
	{Name: "prometheus-operator", Tags: []string{"v0.53.1"}, Main: serve(validateRule)},
	{Name: "policy-webhook", Tags: []string{"v1"}, Main: serve(func(context.Context, admission.Request) admission.Response { return admission.Allowed("") })},
}

func serve(decide admission.HandlerFunc) program.Main {
	return func(ctx context.Context, p *program.Process) error {
		flags := p.Flags(p.Pod)
		dir := flags.String("tls-dir", "/etc/webhook/certs", "where tls.crt and tls.key are")
		if err := flags.Parse(p.Args); err != nil {
			return err
		}
		cert, certErr := p.ReadFile(*dir + "/tls.crt")
		key, keyErr := p.ReadFile(*dir + "/tls.key")
		if err := errors.Join(certErr, keyErr); err != nil {
			return err
		}
		pair, err := tls.X509KeyPair(cert, key)
		if err != nil {
			return err
		}
		hook, err := admission.StandaloneWebhook(&admission.Webhook{Handler: decide}, admission.StandaloneOptions{Logger: logr.FromSlogHandler(p.Log().Handler())})
		if err != nil {
			return err
		}
		mux := http.NewServeMux()
		mux.Handle("POST /", hook)
		mux.HandleFunc("GET /health/ready", func(http.ResponseWriter, *http.Request) {})
		p.Log().Info("listening", "port", 8080)
		return p.Serve(ctx, 8080, &http.Server{Handler: mux, TLSConfig: &tls.Config{Certificates: []tls.Certificate{pair}}}, 300*time.Millisecond)
	}
}

// HasSidecar reports whether a pod runs the Vault agent.
func HasSidecar(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == Sidecar })
}

func inject(_ context.Context, req admission.Request) admission.Response {
	var pod corev1.Pod
	if err := json.Unmarshal(req.Object.Raw, &pod); err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	if pod.Annotations[InjectAnnotation] != "true" || req.Namespace == metav1.NamespaceSystem || HasSidecar(&pod) {
		return admission.Allowed("")
	}
	pod.Annotations[InjectAnnotation+"-status"] = "injected"
	pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{Name: Sidecar, Image: program.Registry + "app:v1"})
	mutated, err := json.Marshal(pod)
	if err != nil {
		return admission.Errored(http.StatusInternalServerError, err)
	}
	return admission.PatchResponseFromRaw(req.Object.Raw, mutated)
}

// validateRule checks a rule's shape. It does not parse PromQL.
func validateRule(_ context.Context, req admission.Request) admission.Response {
	var rule struct {
		Spec struct {
			Groups []struct {
				Rules []struct{ Alert, Record, Expr string }
			}
		}
	}
	if err := json.Unmarshal(req.Object.Raw, &rule); err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	for _, group := range rule.Spec.Groups {
		for _, r := range group.Rules {
			if r.Expr == "" || (r.Alert == "") == (r.Record == "") {
				return admission.Denied("Rules are not valid")
			}
		}
	}
	return admission.Allowed("")
}
