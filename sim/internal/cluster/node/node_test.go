package node

import (
	"context"
	"errors"
	"io"
	"net/netip"
	"syscall"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"
	k8stesting "k8s.io/client-go/testing"

	"github.com/relapse-harness/relapse/internal/plumbing/pki"
	"github.com/relapse-harness/relapse/internal/protocol/fixture"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
	"github.com/relapse-harness/relapse/sim/internal/cluster/network"
	"github.com/relapse-harness/relapse/sim/internal/programs/program"
)

const (
	namespace = "shop"
	testImage = fixture.Registry + "test:v1"
)

type lab struct {
	*WithT
	*Node
	limits chan string
}

func wait(ctx context.Context, _ *program.Process) error {
	<-ctx.Done()
	return nil
}

func newLab(t *testing.T, main program.Main, rules ...wire.ImageRule) lab {
	g, kube := NewWithT(t), fake.NewSimpleClientset()
	g.SetDefaultEventuallyTimeout(20 * time.Second)
	// The fake loses what happens between an informer's list and its watch.
	watching := make(chan struct{})
	kube.PrependWatchReactor("pods", func(action k8stesting.Action) (bool, watch.Interface, error) {
		defer close(watching)
		w, err := kube.Tracker().Watch(action.GetResource(), "")
		return true, w, err
	})
	factory := informers.NewSharedInformerFactory(kube, 0)
	registry, err := NewRegistry([]program.Image{{Name: "test", Tags: []string{"v1"}, Main: main}}, rules)
	g.Expect(err).NotTo(HaveOccurred())
	limits := make(chan string, 100)
	n, err := Start(t.Context(), Config{
		Client: kube, Informers: factory, CA: pki.NewCA("test"), PodLog: io.Discard,
		Network:  network.New(func(netip.AddrPort) (netip.AddrPort, bool) { return netip.AddrPort{}, false }),
		Registry: registry, Disks: &Disks{}, NotModelled: func(sentence string) { limits <- sentence },
		Refused: func(sentence string, _ bool) { limits <- sentence },
	}, "worker-1", 1, io.Discard)
	g.Expect(err).NotTo(HaveOccurred())
	factory.Start(t.Context().Done())
	<-watching
	return lab{g, n, limits}
}

func (l lab) create(policy corev1.RestartPolicy, c corev1.Container, volumes ...corev1.Volume) {
	l.Expect(l.Client.CoreV1().Pods(namespace).Create(l.ctx, &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "web", UID: "1"},
		Spec:       corev1.PodSpec{NodeName: l.name, RestartPolicy: policy, Containers: []corev1.Container{c}, Volumes: volumes},
	}, metav1.CreateOptions{})).Error().NotTo(HaveOccurred())
}

func (l lab) pod() (*corev1.Pod, error) {
	return l.Client.CoreV1().Pods(namespace).Get(l.ctx, "web", metav1.GetOptions{})
}

func (l lab) awaitEvent(reason, words string) {
	l.Eventually(func() (*corev1.EventList, error) {
		return l.Client.CoreV1().Events(namespace).List(l.ctx, metav1.ListOptions{})
	}).
		Should(HaveField("Items", ContainElement(And(HaveField("Reason", reason), HaveField("Message", ContainSubstring(words))))))
}

// deleteGracefully marks the pod as deleted, together with a change, and waits until the node has removed it.
func (l lab) deleteGracefully(change func(*corev1.Pod)) {
	// The fake has no graceful deletion and no conflicts, so a status write could undo a stored timestamp.
	l.Client.(*fake.Clientset).PrependReactor("update", "pods", func(action k8stesting.Action) (bool, runtime.Object, error) {
		return action.GetSubresource() == "status", nil, nil
	})
	pod, err := l.pod()
	l.Expect(err).NotTo(HaveOccurred())
	change(pod)
	pod.DeletionTimestamp = new(metav1.Now())
	l.Expect(l.Client.CoreV1().Pods(namespace).Update(l.ctx, pod, metav1.UpdateOptions{})).Error().NotTo(HaveOccurred())
	l.Eventually(func() error { _, err := l.pod(); return err }).Should(MatchError(apierrors.IsNotFound, "IsNotFound"))
}

func inPhase(phase corev1.PodPhase, container ...OmegaMatcher) OmegaMatcher {
	return And(HaveField("Status.Phase", phase), HaveField("Status.ContainerStatuses", ConsistOf(And(container...))))
}

func TestPodRunsAndStopsItsProgram(t *testing.T) {
	listening := make(chan struct{})
	l := newLab(t, func(ctx context.Context, p *program.Process) error {
		// It never closes the listener: that is the node's job.
		if _, err := p.Listen(80); err != nil {
			return err
		}
		close(listening)
		<-ctx.Done()
		return nil
	})
	l.create(corev1.RestartPolicyAlways, corev1.Container{Image: testImage})
	l.Eventually(listening).Should(BeClosed())
	l.Eventually(l.pod).Should(And(inPhase(corev1.PodRunning, HaveField("Ready", true)), HaveField("Status.PodIP", "10.244.1.2")))
	place := network.Place{IP: netip.MustParseAddr("10.244.1.2")}
	l.Expect(l.Network.Listen(place, 80)).Error().To(MatchError(syscall.EADDRINUSE))

	l.deleteGracefully(func(*corev1.Pod) {})
	l.Expect(l.Network.Listen(place, 80)).Error().NotTo(HaveOccurred())
}

func TestPodStatus(t *testing.T) {
	crash := errors.New("no config")
	for _, tt := range []struct {
		name, image string
		policy      corev1.RestartPolicy
		exit        error
		want        OmegaMatcher
	}{
		{"crash loop", testImage, corev1.RestartPolicyAlways, crash, inPhase(corev1.PodRunning,
			HaveField("RestartCount", BeNumerically(">", 0)), HaveField("Ready", false),
			HaveField("State.Waiting", And(Not(BeNil()), HaveField("Reason", "CrashLoopBackOff"))),
			HaveField("LastTerminationState.Terminated.Message", "no config"))},
		{"failed", testImage, corev1.RestartPolicyNever, crash, inPhase(corev1.PodFailed, HaveField("State.Terminated.ExitCode", int32(1)))},
		{"completed", testImage, corev1.RestartPolicyOnFailure, nil, inPhase(corev1.PodSucceeded, endedWith("State", "Completed", 0))},
		{"unknown tag", testImage + "0", corev1.RestartPolicyNever, nil, inPhase(corev1.PodPending, waits("ImagePullBackOff", "not found"))},
		{"foreign image idles", "nginx", corev1.RestartPolicyNever, crash, inPhase(corev1.PodRunning, HaveField("Ready", true))},
	} {
		t.Run(tt.name, func(t *testing.T) {
			l := newLab(t, func(context.Context, *program.Process) error { return tt.exit })
			l.create(tt.policy, corev1.Container{Image: tt.image, TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError})
			l.Eventually(l.pod).Should(tt.want)
		})
	}
}

func TestSandboxErrorHoldsAPod(t *testing.T) {
	l := newLab(t, wait)
	l.SetSandboxError(errors.New("agent is down"))
	l.create(corev1.RestartPolicyAlways, corev1.Container{Image: testImage})
	l.awaitEvent("FailedCreatePodSandBox", "agent is down")
	l.Eventually(l.pod).Should(And(inPhase(corev1.PodPending, waits("ContainerCreating", "")), HaveField("Status.PodIP", "")))
	l.SetSandboxError(nil)
	l.Eventually(l.pod).Should(inPhase(corev1.PodRunning, HaveField("Ready", true)))
}

func TestSecretVolume(t *testing.T) {
	read := make(chan string, 1)
	start := func(name string) lab {
		l := newLab(t, func(_ context.Context, p *program.Process) error {
			data, err := p.ReadFile("/etc/tls/key")
			read <- string(data)
			return err
		})
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "tls"}, Data: map[string][]byte{"key": []byte("content")}}
		l.Expect(l.Client.CoreV1().Secrets(namespace).Create(l.ctx, secret, metav1.CreateOptions{})).Error().NotTo(HaveOccurred())
		mounts := []corev1.VolumeMount{{Name: "v", MountPath: "/etc/tls/"}}
		l.create(corev1.RestartPolicyNever, corev1.Container{Image: testImage, VolumeMounts: mounts},
			corev1.Volume{Name: "v", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: name}}})
		return l
	}
	start("tls").Eventually(read).Should(Receive(Equal("content")))
	start("other").awaitEvent("FailedMount", `secret "other" not found`)
}

func TestKubeletDecidesReadiness(t *testing.T) {
	l := newLab(t, wait)
	for _, want := range []corev1.ConditionStatus{corev1.ConditionFalse, corev1.ConditionTrue} {
		l.Expect(l.SetKubelet(want == corev1.ConditionTrue)).To(Succeed())
		l.Expect(l.Client.CoreV1().Nodes().Get(l.ctx, l.name, metav1.GetOptions{})).
			To(HaveField("Status.Conditions", ContainElement(And(HaveField("Type", corev1.NodeReady), HaveField("Status", want)))))
	}
}
