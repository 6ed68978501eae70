package openshift

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/relapse-harness/relapse/internal/client/kube"
	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/internal/protocol/clusteroperator"
	"github.com/relapse-harness/relapse/sim/internal/programs/program"
)

const checkerName = "kube-apiserver-operator"

// checker dials each validating webhook that must not fail, as OpenShift's supportability controller does.
type checker struct {
	*program.Process
	// kube has the webhooks and the checker's own status in a cache. A Service that was made a moment ago must be found, so live has none.
	kube, live client.Client
	// retryStep makes it wait 0, 1 and 2 of these before its three attempts.
	retryStep time.Duration
}

func runChecker(ctx context.Context, p *program.Process) error {
	flags := p.Flags(checkerName)
	retryStep := flags.Duration("retry-step", time.Second, "how much longer to wait before each attempt")
	if err := flags.Parse(p.Args); err != nil {
		return err
	}
	m, live, err := p.Manager(manager.Options{Client: program.OwnWrites()})
	if err != nil {
		return err
	}
	controller := program.PerCluster(m, "webhooks", &admissionv1.ValidatingWebhookConfiguration{})
	if err := controller.Complete(&checker{p, m.GetClient(), live, *retryStep}); err != nil {
		return err
	}
	return m.Start(ctx)
}

func (c *checker) Reconcile(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	var configurations admissionv1.ValidatingWebhookConfigurationList
	old, err := clusteroperator.Read(ctx, c.kube, clusteroperator.Checker)
	if err := errors.Join(err, c.kube.List(ctx, &configurations)); err != nil {
		return reconcile.Result{}, err
	}
	status := clusteroperator.Status{Conditions: slices.Clone(old.Conditions), Extension: old.Extension}
	var problems []string
	for _, configuration := range configurations.Items {
		registration, _ := strconv.Atoi(configuration.Annotations[registrationAnnotation])
		status.Extension.Registration = max(status.Extension.Registration, registration)
		for _, hook := range configuration.Webhooks {
			if hook.ClientConfig.Service == nil || ptr.Deref(hook.FailurePolicy, admissionv1.Fail) == admissionv1.Ignore {
				continue
			}
			if err := c.check(ctx, hook.ClientConfig, &status.Extension); err != nil {
				problems = append(problems, fmt.Sprintf("%s: %v", hook.Name, err))
			}
		}
	}
	degraded := degradedBy(problems)
	var result reconcile.Result
	if len(problems) > 0 {
		result.RequeueAfter = 2 * c.retryStep
	}
	if len(problems) > 0 && !meta.IsStatusConditionTrue(old.Conditions, "Degraded") {
		status.Extension.Blips++
		status.Extension.LastBlip = degraded.Message
		c.Log().Error("degraded", "message", degraded.Message)
	}
	if err := c.recordChange(ctx, meta.FindStatusCondition(old.Conditions, "Degraded"), degraded); err != nil {
		return result, err
	}
	meta.SetStatusCondition(&status.Conditions, degraded)
	if equality.Semantic.DeepEqual(status, old) {
		return result, nil
	}
	return result, clusteroperator.Write(ctx, c.kube, clusteroperator.Checker, status)
}

// degradedBy has the words of
// https://github.com/openshift/cluster-kube-apiserver-operator/tree/master/pkg/operator/webhooksupportabilitycontroller.
func degradedBy(problems []string) metav1.Condition {
	const source = "ValidatingAdmissionWebhookConfiguration"
	if len(problems) == 0 {
		return metav1.Condition{Type: "Degraded", Status: metav1.ConditionFalse, Reason: "AsExpected"}
	}
	var lines []string
	for _, problem := range slices.Sorted(slices.Values(problems)) {
		lines = append(lines, source+"Degraded: "+problem)
	}
	message := strings.Join(lines, "\n")
	reason := "WebhookServiceNotReady"
	switch strings.Count(message, "unable to find service") {
	case 0:
		reason = "WebhookServiceConnectionError"
	case len(problems):
		reason = "WebhookServiceNotFound"
	}
	return metav1.Condition{Type: "Degraded", Status: metav1.ConditionTrue, Reason: source + "_" + reason, Message: message}
}

// recordChange records a Normal event on the operator's own Deployment, as every OpenShift operator does:
// https://github.com/openshift/library-go/blob/master/pkg/operator/status/status_controller.go
func (c *checker) recordChange(ctx context.Context, old *metav1.Condition, now metav1.Condition) error {
	var change string
	switch {
	case old == nil:
		change = fmt.Sprintf("Degraded set to %s (%q)", now.Status, now.Message)
	case old.Status != now.Status:
		change = fmt.Sprintf("Degraded changed from %s to %s (%q)", old.Status, now.Status, now.Message)
	case old.Message != now.Message:
		change = fmt.Sprintf("Degraded message changed from %q to %q", old.Message, now.Message)
	default:
		return nil
	}
	event := kube.Warning(&metav1.ObjectMeta{Namespace: c.Namespace, Name: checkerName}, "Deployment", checkerName+"-status-controller",
		"OperatorStatusChanged", "Status for clusteroperator/"+clusteroperator.Checker+" changed: "+change)
	event.Type = corev1.EventTypeNormal
	return c.live.Create(ctx, event)
}

func (c *checker) check(ctx context.Context, config admissionv1.WebhookClientConfig, counts *clusteroperator.Extension) (err error) {
	ref := config.Service
	if err := c.live.Get(ctx, client.ObjectKey{Namespace: ref.Namespace, Name: ref.Name}, &corev1.Service{}); err != nil {
		return fmt.Errorf("unable to find service %s.%s: %w", ref.Name, ref.Namespace, err)
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(config.CABundle)
	host := ref.Name + "." + ref.Namespace + ".svc"
	for attempt := range time.Duration(3) {
		poll.Pause(ctx, attempt*c.retryStep)
		err = c.handshake(ctx, host, ptr.Deref(ref.Port, 443), roots)
		if err == nil {
			break
		}
		if _, lookup := errors.AsType[*net.DNSError](err); lookup {
			counts.FailedLookups++
		}
	}
	return err
}

func (c *checker) handshake(ctx context.Context, host string, port int32, roots *x509.CertPool) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	conn, err := c.Dial(ctx, "tcp", net.JoinHostPort(host, strconv.Itoa(int(port))))
	if err != nil {
		return err
	}
	defer conn.Close()
	return tls.Client(conn, &tls.Config{ServerName: host, RootCAs: roots}).HandshakeContext(ctx)
}
