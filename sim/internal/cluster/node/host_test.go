package node

import (
	"encoding/base64"
	"fmt"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/relapse-harness/relapse/sim/internal/backend"
	"github.com/relapse-harness/relapse/sim/internal/cluster/shell"
)

// script is a pod's one container, which idles once it has run a script.
func script(commands, more string) string {
	return fmt.Sprintf("containers: [{name: c, image: busybox, command: [sh, -c, '%s; sleep 1000'], %s}]", commands, more)
}

func (l lab) applyAs(name, spec string) {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name)}}
	l.Expect(yaml.UnmarshalStrict([]byte("{nodeName: worker-1, "+spec+"}"), &pod.Spec)).To(Succeed())
	l.Expect(l.Client.CoreV1().Pods(namespace).Create(l.ctx, pod, metav1.CreateOptions{})).Error().NotTo(HaveOccurred())
}

func (l lab) statusOf(name string) func() (corev1.PodStatus, error) {
	return func() (corev1.PodStatus, error) {
		pod, err := l.Client.CoreV1().Pods(namespace).Get(l.ctx, name, metav1.GetOptions{})
		return pod.Status, err
	}
}

func (l lab) write(name, content string) {
	l.Expect(l.host.Load().WriteFile(name, []byte(content))).To(Succeed())
}

func (l lab) awaitDiskPressure(want corev1.ConditionStatus) {
	l.Eventually(func() (*corev1.Node, error) { return l.Client.CoreV1().Nodes().Get(l.ctx, l.name, metav1.GetOptions{}) }).
		Should(HaveField("Status.Conditions", ContainElement(And(HaveField("Type", corev1.NodeDiskPressure), HaveField("Status", want)))))
}

var running = HaveField("Phase", corev1.PodRunning)

func evicted(words string) OmegaMatcher {
	return And(HaveField("Phase", corev1.PodFailed), HaveField("Reason", "Evicted"), HaveField("Message", ContainSubstring(words)))
}

func TestAFullDiskEvictsAllButCriticalPods(t *testing.T) {
	l := newLab(t, wait)
	l.applyAs("ordinary", script(":", ""))
	l.applyAs("critical", "priority: 2000001000, "+script(":", ""))
	l.Eventually(l.statusOf("ordinary")).Should(running)
	l.Eventually(l.statusOf("critical")).Should(running)
	log, err := l.host.Load().Create("/var/log/big", false)
	l.Expect(err).NotTo(HaveOccurred())
	l.Expect(shell.Grow(log, 95<<30)).To(Succeed())
	l.Expect(log.Close()).To(Succeed())
	l.awaitDiskPressure(corev1.ConditionTrue)
	l.Eventually(l.statusOf("ordinary")).Should(evicted("The node was low on resource: ephemeral-storage. Threshold quantity"))
	l.applyAs("late", script(":", ""))
	l.Eventually(l.statusOf("late")).Should(evicted("Pod was rejected: The node had condition: [DiskPressure]"))
	l.Expect(l.host.Load().Remove("/var/log/big")).To(Succeed())
	l.awaitDiskPressure(corev1.ConditionFalse)
	l.Expect(l.statusOf("critical")()).To(running)
}

func TestOnlyThePodThatTakesTooMuchIsEvicted(t *testing.T) {
	inEmptyDir := func(settings, size string) string {
		return "volumes: [{name: v, emptyDir: {" + settings + "}}], " +
			script("fallocate -l "+size+" /v/big", "volumeMounts: [{name: v, mountPath: /v}]")
	}
	small := corev1.ResourceList{"ephemeral-storage": resource.MustParse("10Gi"), "memory": resource.MustParse("1Gi")}
	for want, spec := range map[string]string{
		"Container c was using 9":               script("fallocate -l 9G /big", ""),
		"low on resource: ephemeral-storage":    inEmptyDir("", "9G"),
		`EmptyDir volume "v" exceeds the limit`: inEmptyDir("sizeLimit: 1Gi", "2G"),
		"exceeds the total limit of containers": script("fallocate -l 2G /big", "resources: {limits: {ephemeral-storage: 1Gi}}"),
		"low on resource: memory":               script(":", "env: [{name: USES_MEMORY, value: 1Gi}]"),
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			l := newLab(t, wait)
			l.Expect(l.Resize(small)).To(Succeed())
			l.applyAs("modest", script(":", ""))
			l.Eventually(l.statusOf("modest")).Should(running)
			l.applyAs("greedy", spec)
			l.Eventually(l.statusOf("greedy")).Should(evicted(want))
			l.awaitDiskPressure(corev1.ConditionFalse)
			l.Expect(l.statusOf("modest")()).To(running)
			l.Expect(l.host.Load().Space().Used()).To(BeNumerically("<", 1<<20))
		})
	}
}

func TestAPodsResolvConf(t *testing.T) {
	const inCluster = "search shop.svc.cluster.local svc.cluster.local cluster.local"
	const nodes = "search corp.example\nnameserver 10.0.0.54\noptions rotate\n"
	for _, tt := range []struct{ spec, kubelet, want string }{
		{"dnsPolicy: ClusterFirst", "", inCluster + " corp.example\nnameserver 172.30.0.10\noptions ndots:5\n"},
		{"dnsPolicy: Default", "", nodes},
		{"dnsPolicy: ClusterFirst, hostNetwork: true", "", nodes},
		{"dnsPolicy: None, dnsConfig: {nameservers: [10.0.0.55]}", "", "nameserver 10.0.0.55\n"},
		{
			"dnsConfig: {searches: [corp.example, b.example], options: [{name: ndots, value: '2'}]}", "",
			inCluster + " corp.example b.example\nnameserver 172.30.0.10\noptions ndots:2\n",
		},
		{"dnsPolicy: ClusterFirst", "{resolvConf: '', clusterDNS: [10.0.0.56]}", inCluster + "\nnameserver 10.0.0.56\noptions ndots:5\n"},
	} {
		l := newLab(t, wait)
		l.write(resolvConfFile, nodes)
		if tt.kubelet != "" {
			l.write(ConfigFile, tt.kubelet)
			l.Expect(l.SetKubelet(true)).To(Succeed())
		}
		l.apply(tt.spec + ", " + script("cat /etc/resolv.conf", ""))
		l.Eventually(func() string { return l.logs("") }).Should(Equal(tt.want), tt.spec)
	}
}

func TestTheKubeletSaysWhatItMakesOfItsSettings(t *testing.T) {
	l := newLab(t, wait)
	l.write(ConfigFile, DefaultConfig+"cpuManagerPolicy: static\n")
	l.Expect(l.SetKubelet(true)).To(Succeed())
	l.Expect(l.limits).To(Receive(Equal("the kubelet's setting cpuManagerPolicy is not modelled, and was ignored")))
	l.Expect(l.limits).NotTo(Receive())
	l.write(ConfigFile, DefaultConfig+"evictionHard: {disk: 1}\n")
	l.Expect(l.SetKubelet(true)).To(MatchError(ContainSubstring("failed to load kubelet config file")))
}

func TestLeasesAreFiles(t *testing.T) {
	l := newLab(t, wait)
	for host := byte(2); host < 255; host++ {
		l.write(LeaseFolder+l.podAddress(host).String(), "gone")
	}
	l.apply(script(":", ""))
	l.awaitEvent("FailedCreatePodSandBox", "no IP addresses available in range set: 10.244.1.1-10.244.1.254")
	const lease = LeaseFolder + "10.244.1.77"
	l.Expect(l.host.Load().Remove(lease)).To(Succeed())
	l.Eventually(l.statusOf("web")).Should(And(running, HaveField("PodIP", "10.244.1.77")))
	l.Expect(l.host.Load().ReadFile(lease)).To(BeEquivalentTo(backend.SandboxID(namespace, "web") + "\r\neth0"))
	l.deleteGracefully(func(*corev1.Pod) {})
	l.Expect(l.host.Load().Stat(lease)).Error().To(HaveOccurred())
}

func TestAHostPathWaitsForItsFolder(t *testing.T) {
	l := newLab(t, wait)
	l.apply("volumes: [{name: v, hostPath: {path: /mnt/data, type: Directory}}], " + script(":", "volumeMounts: [{name: v, mountPath: /v}]"))
	l.awaitEvent("FailedMount", "hostPath type check failed, /mnt/data is not a directory")
	l.Expect(l.host.Load().Mkdir("/mnt/data")).To(Succeed())
	l.Eventually(l.statusOf("web")).Should(running)
}

func TestARegistryWantsALogin(t *testing.T) {
	const image = "harbor.example/shop/busybox:1"
	for _, tt := range []struct {
		name, server, password string
		want                   OmegaMatcher
	}{
		{"right", "harbor.example", "new", HaveField("Ready", true)},
		{"old", "harbor.example", "old", waits("ImagePullBackOff", "https://harbor.example/v2/shop/busybox/manifests/1: 401 Unauthorized")},
		{"for another registry", "quay.example", "new", waits("ImagePullBackOff", "no basic auth credentials")},
	} {
		t.Run(tt.name, func(t *testing.T) {
			l := newLab(t, wait)
			l.Registry.RequireLogin(Login{Images: []string{"harbor.example/*"}, Username: "robot", Password: "new"})
			auth := base64.StdEncoding.EncodeToString([]byte("robot:" + tt.password))
			config := fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, tt.server, auth)
			l.Expect(l.Client.CoreV1().Secrets(namespace).Create(l.ctx, &corev1.Secret{
				ObjectMeta: metav1.ObjectMeta{Name: "login"}, Type: corev1.SecretTypeDockerConfigJson,
				Data: map[string][]byte{corev1.DockerConfigJsonKey: []byte(config)},
			}, metav1.CreateOptions{})).Error().NotTo(HaveOccurred())
			l.apply("imagePullSecrets: [{name: missing}, {name: login}], " +
				"containers: [{name: c, image: '" + image + "', command: [sleep, '1000']}]")
			l.Eventually(l.statusOf("web")).Should(HaveField("ContainerStatuses", ConsistOf(tt.want)))
			l.awaitEvent("FailedToRetrieveImagePullSecret", "(missing)")
		})
	}
}

func TestADeletedNodeComesBackOnlyWhenItsKubeletStarts(t *testing.T) {
	l := newLab(t, wait)
	nodes := l.Client.CoreV1().Nodes()
	l.Expect(nodes.Delete(l.ctx, l.name, metav1.DeleteOptions{})).To(Succeed())
	l.Expect(l.report()).To(Succeed())
	l.Expect(nodes.List(l.ctx, metav1.ListOptions{})).To(HaveField("Items", BeEmpty()))
	l.Expect(l.SetKubelet(true)).To(Succeed())
	l.Expect(nodes.List(l.ctx, metav1.ListOptions{})).To(HaveField("Items", HaveLen(1)))
}

func TestALocalVolumeStaysOnItsOwnNode(t *testing.T) {
	g, disks := NewWithT(t), &Disks{}
	anywhere := &corev1.PersistentVolume{}
	local := &corev1.PersistentVolume{Spec: corev1.PersistentVolumeSpec{NodeAffinity: &corev1.VolumeNodeAffinity{}}}
	for _, node := range []string{"worker-0", "worker-1"} {
		g.Expect(disks.home(node, "/mnt/disks/ssd0", local)).To(Equal(node))
		g.Expect(disks.home(node, "/data", anywhere)).To(Equal("worker-0"))
	}
}
