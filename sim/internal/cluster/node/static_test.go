package node

import (
	"context"
	"fmt"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/relapse-harness/relapse/sim/internal/cluster/disk"
	"github.com/relapse-harness/relapse/sim/internal/cluster/native"
	"github.com/relapse-harness/relapse/sim/internal/cluster/shell"
)

func TestAStaticPodFollowsItsManifestAndNotItsMirror(t *testing.T) {
	l, files, happened := newLab(t, wait), shell.NewMemory(), make(chan string, 10)
	const name = ManifestDir + "/db.yaml"
	write := func(comment, folder string) {
		l.Expect(files.WriteFile(name, fmt.Appendf(nil, `# %s
{apiVersion: v1, kind: Pod, metadata: {name: db}, spec: {hostNetwork: true,
  containers: [{name: db, image: db, command: [db, /data/file], volumeMounts: [{name: data, mountPath: /data}]}],
  volumes: [{name: data, hostPath: {path: %s}}]}}`, comment, folder))).To(Succeed())
	}
	program := &native.Program{Run: func(ctx context.Context, process native.Process) error {
		onHost, _ := process.HostPath(process.Args[0])
		happened <- "start " + onHost
		<-ctx.Done()
		happened <- "stop " + onHost
		return nil
	}}
	pods := l.Client.CoreV1().Pods("default")
	mirror := func() (*corev1.Pod, error) { return pods.Get(l.ctx, "db-worker-1", metav1.GetOptions{}) }
	write("", "/old")
	l.Expect(l.RunStaticPods(l.ctx, disk.New("host", files), func(*corev1.Container) *native.Program { return program })).To(Succeed())
	files.Watch(func(string) { l.ReadManifests() })
	l.Eventually(happened).Should(Receive(Equal("start /old/file")))
	l.Expect(mirror()).To(inPhase(corev1.PodRunning, HaveField("Ready", true)))

	l.Expect(pods.Delete(l.ctx, "db-worker-1", metav1.DeleteOptions{})).To(Succeed())
	l.Eventually(mirror).Should(inPhase(corev1.PodRunning, HaveField("RestartCount", BeZero())))
	write("only a comment", "/old")
	l.Expect(happened).NotTo(Receive())

	l.Expect(l.SetKubelet(false)).To(Succeed())
	write("", "/new")
	l.Expect(happened).NotTo(Receive(), "only a kubelet that runs reads its manifests")
	l.Expect(l.SetKubelet(true)).To(Succeed())
	l.Expect(happened).To(Receive(Equal("stop /old/file")))
	l.Eventually(happened).Should(Receive(Equal("start /new/file")))

	l.Expect(files.WriteFile(name, []byte("kind: [Pod"))).To(Succeed())
	l.Expect(happened).To(Receive(Equal("stop /new/file")))
	l.Expect(string(l.Log())).To(ContainSubstring("Could not process manifest file"))
	l.Eventually(func() (*corev1.PodList, error) { return pods.List(l.ctx, metav1.ListOptions{}) }).Should(HaveField("Items", BeEmpty()))
}
