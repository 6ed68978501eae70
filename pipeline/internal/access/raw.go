package access

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func (s *Systems) core() (*corev1client.CoreV1Client, error) {
	if s.config == nil {
		return nil, ErrNotConfigured
	}
	return corev1client.NewForConfig(s.tuned())
}

// Crash is a container that has exited with an error, and is not ready.
type Crash struct {
	Pod *corev1.Pod
	// LastWords are the end of its log.
	LastWords string
}

// FindCrash reads the logs of the crashing containers among some pods, until one has the words. It is nil if none does.
func (s *Systems) FindCrash(ctx context.Context, pods []corev1.Pod, words string) (*Crash, error) {
	core, err := s.core()
	if err != nil {
		return nil, err
	}
	for _, pod := range pods {
		for _, c := range pod.Status.ContainerStatuses {
			if pod.DeletionTimestamp != nil || !crashing(c) {
				continue
			}
			// The status can lag behind a restart, so the last words may be in either log.
			var unread []error
			for _, previous := range []bool{false, true} {
				options := &corev1.PodLogOptions{Container: c.Name, TailLines: new(int64(20)), Previous: previous}
				log, logErr := core.Pods(pod.Namespace).GetLogs(pod.Name, options).DoRaw(ctx)
				if logErr != nil {
					unread = append(unread, logErr)
					continue
				}
				for _, line := range slices.Backward(strings.Split(string(log), "\n")) {
					if strings.Contains(line, words) {
						return &Crash{&pod, line}, nil
					}
				}
			}
			if len(unread) == 2 {
				err = cmp.Or(err, unread[0])
			}
		}
	}
	return nil, err
}

// crashing allows for a container with no probe, which counts as ready for a moment after each backoff.
func crashing(c corev1.ContainerStatus) bool {
	const justRestarted = 5 * time.Second
	exit := cmp.Or(c.State.Terminated, c.LastTerminationState.Terminated)
	return exit != nil && exit.ExitCode != 0 && (!c.Ready || c.State.Running == nil || time.Since(c.State.Running.StartedAt.Time) < justRestarted)
}

// Calls counts an API server's calls to one webhook since it started.
type Calls struct{ Failed, Slow float64 }

// SlowCall is the edge of a bucket of the API server's histogram.
const SlowCall = 2500 * time.Millisecond

// WebhookCalls reads the metrics of whichever API server answers. They are by the webhook's name.
func (s *Systems) WebhookCalls(ctx context.Context) (map[string]Calls, error) {
	core, err := s.core()
	if err != nil {
		return nil, err
	}
	body, err := core.RESTClient().Get().AbsPath("/metrics").SetHeader("Accept", "text/plain").Stream(ctx)
	if err != nil {
		return nil, fmt.Errorf("the API server's metrics: %w", err)
	}
	defer body.Close()
	return countCalls(body)
}

func countCalls(metrics io.Reader) (map[string]Calls, error) {
	const prefix = "apiserver_admission_webhook_"
	// The whole is megabytes, nearly all about other things.
	var wanted bytes.Buffer
	lines := bufio.NewScanner(metrics)
	for lines.Scan() {
		if bytes.HasPrefix(lines.Bytes(), []byte(prefix)) {
			wanted.WriteString(lines.Text() + "\n")
		}
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(&wanted)
	calls := map[string]Calls{}
	for name, family := range families {
		for _, metric := range family.GetMetric() {
			labels := model.LabelSet{}
			for _, label := range metric.GetLabel() {
				labels[model.LabelName(label.GetName())] = model.LabelValue(label.GetValue())
			}
			hook, value := calls[string(labels["name"])], metric.GetUntyped().GetValue()
			switch edge, _ := strconv.ParseFloat(string(labels["le"]), 64); {
			case name == prefix+"rejection_count" && labels["error_type"] == "calling_webhook_error":
				hook.Failed += value
			case name == prefix+"admission_duration_seconds_count":
				hook.Slow += value
			case name == prefix+"admission_duration_seconds_bucket" && edge == SlowCall.Seconds():
				hook.Slow -= value
			}
			calls[string(labels["name"])] = hook
		}
	}
	return calls, cmp.Or(lines.Err(), err)
}

// Lapsed lists the control plane's leases that nobody renews, by this machine's clock.
func Lapsed(ctx context.Context, c client.Reader) (lapsed []coordinationv1.Lease, err error) {
	for _, name := range []string{"kube-controller-manager", "kube-scheduler"} {
		var lease coordinationv1.Lease
		if err := c.Get(ctx, client.ObjectKey{Namespace: metav1.NamespaceSystem, Name: name}, &lease); client.IgnoreNotFound(err) != nil {
			return nil, err
		}
		if s := lease.Spec; s.RenewTime != nil && time.Since(s.RenewTime.Time) > time.Duration(ptr.Deref(s.LeaseDurationSeconds, 0))*time.Second {
			lapsed = append(lapsed, lease)
		}
	}
	return lapsed, nil
}
