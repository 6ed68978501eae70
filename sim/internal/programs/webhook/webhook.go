// Package webhook has the admission webhooks that run as pods, over real TLS.
package webhook

import (
	"context"
	"encoding/json"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/relapse-harness/relapse/internal/protocol/fixture"
	"github.com/relapse-harness/relapse/sim/internal/programs/program"
)

// Images are the Vault injector, three validators, and two webhooks that allow everything. Each also converts custom resources.
var Images = []program.Image{
	{Name: "vault-k8s", Tags: []string{"1.7.0"}, Main: serve(inject)},
	{Name: "prometheus-operator", Tags: []string{"v0.53.1"}, Main: serve(validateRule)},
	{Name: "ingress-controller", Tags: []string{"v1"}, Main: serve(refuseSnippets)},
	{Name: "gatekeeper", Tags: []string{"v3"}, Main: serve(refuseHostNetwork)},
	{Name: "policy-webhook", Tags: []string{"v1"}, Main: serve(allow)},
	{Name: "conversion-webhook", Tags: []string{"v1"}, Main: serve(allow)},
}

func allow(context.Context, admission.Request) admission.Response { return admission.Allowed("") }

// Neutral answers reviews of both kinds. It admits everything, and its conversion changes nothing but the version.
func Neutral() (http.Handler, error) {
	quiet := admission.StandaloneOptions{Logger: logr.FromSlogHandler(slog.DiscardHandler)}
	hook, err := admission.StandaloneWebhook(&admission.Webhook{Handler: admission.HandlerFunc(allow)}, quiet)
	return byReview(hook, nil), err
}

func serve(decide admission.HandlerFunc) program.Main {
	return func(ctx context.Context, p *program.Process) error {
		flags := p.Flags(p.Pod)
		dir := flags.String("tls-dir", p.TLSDir(), "where the certificate and its key are")
		certName := flags.String("tls-cert", "tls.crt", "the certificate's name there")
		keyName := flags.String("tls-key", "tls.key", "the key's name there")
		moved := movedField{}
		flags.Func("field", "VERSION:PATH, once for each version, of a field that conversion moves", moved.add)
		if err := p.Parse(flags); err != nil {
			return err
		}
		config, err := p.TLS(*dir+"/"+*certName, *dir+"/"+*keyName)
		if err != nil {
			return err
		}
		options := admission.StandaloneOptions{Logger: logr.FromSlogHandler(p.Log().Handler())}
		hook, err := admission.StandaloneWebhook(&admission.Webhook{Handler: decide}, options)
		if err != nil {
			return err
		}
		mux := http.NewServeMux()
		mux.Handle("POST /", byReview(hook, moved))
		mux.HandleFunc("GET /health/ready", func(http.ResponseWriter, *http.Request) {})
		p.Log().Info("listening", "port", 8080)
		return p.Serve(ctx, 8080, &http.Server{Handler: mux, TLSConfig: config}, 300*time.Millisecond)
	}
}

func inject(_ context.Context, req admission.Request) admission.Response {
	var pod corev1.Pod
	if err := json.Unmarshal(req.Object.Raw, &pod); err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	if pod.Annotations[fixture.InjectAnnotation] != "true" || req.Namespace == metav1.NamespaceSystem || fixture.HasSidecar(&pod) {
		return admission.Allowed("")
	}
	pod.Annotations[fixture.InjectAnnotation+"-status"] = "injected"
	pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{Name: fixture.Sidecar, Image: fixture.Registry + "app:v1"})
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

func refuseSnippets(_ context.Context, req admission.Request) admission.Response {
	var ingress metav1.PartialObjectMetadata
	if err := json.Unmarshal(req.Object.Raw, &ingress); err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	for name := range ingress.Annotations {
		if strings.HasPrefix(name, "nginx.ingress.kubernetes.io/") && strings.HasSuffix(name, "-snippet") {
			return admission.Denied(name + " annotation cannot be used. Snippet directives are disabled by the Ingress administrator")
		}
	}
	return admission.Allowed("")
}

// refuseHostNetwork stands for one constraint. It sees every kind of object, and objects only to pods.
func refuseHostNetwork(_ context.Context, req admission.Request) admission.Response {
	var pod corev1.Pod
	isPod := req.Kind.Kind == "Pod" && json.Unmarshal(req.Object.Raw, &pod) == nil
	if isPod && pod.Spec.HostNetwork && req.Namespace != metav1.NamespaceSystem {
		return admission.Denied("[no-host-network] hostNetwork is not allowed")
	}
	return admission.Allowed("")
}
