package node

import (
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"
	k8stesting "k8s.io/client-go/testing"
	"sigs.k8s.io/yaml"

	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

func TestACapturedPodStartsWithNoTokenAndNoStepsInItsStatus(t *testing.T) {
	l := newLab(t, wait)
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "web", UID: "1"}}
	l.Expect(yaml.UnmarshalStrict([]byte(`
restartPolicy: Always
volumes: [{name: access, projected: {sources: [{serviceAccountToken: {path: token}}, {configMap: {name: kube-root-ca.crt}}]}}]
initContainers: [{name: first, image: busybox, command: [id]}]
containers:
- name: main
  image: busybox
  command: [id]
  volumeMounts: [{name: access, mountPath: `+accountDir+`}]
  readinessProbe: {tcpSocket: {port: 80}, initialDelaySeconds: 600}
  resources: {limits: {ephemeral-storage: 1Gi}}`), &pod.Spec)).To(Succeed())
	pod.Spec.NodeName, pod.Spec.NodeSelector = l.name, map[string]string{wire.CapturedNode: "true"}
	l.Expect(l.Client.CoreV1().Pods(namespace).Create(l.ctx, pod, metav1.CreateOptions{})).Error().NotTo(HaveOccurred())
	l.Eventually(l.pod).Should(inPhase(corev1.PodRunning, HaveField("Ready", true)))
	for _, action := range l.Client.(*fake.Clientset).Actions() {
		l.Expect(action.GetResource().Resource).NotTo(BeElementOf("serviceaccounts", "configmaps"))
		if update, ok := action.(k8stesting.UpdateAction); ok && action.Matches("update", "pods") {
			l.Expect(update.GetObject()).To(HaveField("Status.Phase", corev1.PodRunning))
		}
	}
	l.evictions.mu.Lock()
	defer l.evictions.mu.Unlock()
	l.Expect(l.evictions.manager).To(BeNil())
}
