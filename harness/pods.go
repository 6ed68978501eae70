package harness

import (
	"context"
	"fmt"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/remotecommand"

	"github.com/relapse-harness/relapse/internal/client/kube"
	"github.com/relapse-harness/relapse/internal/plumbing/tailbuf"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

// RunIn runs a shell command in a pod's first container, as kubectl exec does. It returns the output even if the command fails.
func (p *Platform) RunIn(ctx context.Context, pod *corev1.Pod, command string) (string, error) {
	config, err := kube.ConfigOf(p.kubeconfig)
	if err != nil {
		return "", fmt.Errorf("read the harness's kubeconfig: %w", err)
	}
	shell := []string{"sh", "-c", command}
	options := &corev1.PodExecOptions{Container: pod.Spec.Containers[0].Name, Command: shell, Stdout: true, Stderr: true}
	request := p.clientset.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("exec")
	executor, err := remotecommand.NewSPDYExecutor(config, http.MethodPost, request.VersionedParams(options, scheme.ParameterCodec).URL())
	if err != nil {
		return "", fmt.Errorf("prepare to enter pod %s/%s: %w", pod.Namespace, pod.Name, err)
	}
	const kept = 512 << 10
	printed := tailbuf.New(kept)
	err = executor.StreamWithContext(ctx, remotecommand.StreamOptions{Stdout: printed, Stderr: printed})
	output := printed.String()
	if err != nil {
		return output, fmt.Errorf("in pod %s/%s: %w: %s", pod.Namespace, pod.Name, err, text.LastLine(output))
	}
	return output, nil
}

// Log is the last lines that a pod's first container has printed.
func (p *Platform) Log(ctx context.Context, pod *corev1.Pod, lines int64) (string, error) {
	options := &corev1.PodLogOptions{Container: pod.Spec.Containers[0].Name, TailLines: &lines}
	result := p.clientset.CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, options).Do(ctx)
	log, err := result.Raw()
	if err != nil {
		// Raw's error lacks the server's own words.
		return "", fmt.Errorf("read the log of pod %s/%s: %w", pod.Namespace, pod.Name, result.Error())
	}
	return string(log), nil
}
