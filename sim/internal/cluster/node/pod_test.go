package node

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	"sigs.k8s.io/yaml"

	"github.com/relapse-harness/relapse/internal/protocol/wire"
	"github.com/relapse-harness/relapse/sim/internal/cluster/network"
	"github.com/relapse-harness/relapse/sim/internal/programs/program"
)

// apply creates the pod shop/web from the fields of its spec.
func (l lab) apply(spec string) {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "web", UID: "1"}}
	l.Expect(yaml.UnmarshalStrict([]byte("{nodeName: worker-1, "+spec+"}"), &pod.Spec)).To(Succeed())
	l.Expect(l.Client.CoreV1().Pods(namespace).Create(l.ctx, pod, metav1.CreateOptions{})).Error().NotTo(HaveOccurred())
}

func (l lab) configure(value string) {
	config := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "settings"}, Data: map[string]string{"mode": value}}
	_ = l.Client.CoreV1().ConfigMaps(namespace).Delete(l.ctx, config.Name, metav1.DeleteOptions{})
	l.Expect(l.Client.CoreV1().ConfigMaps(namespace).Create(l.ctx, config, metav1.CreateOptions{})).Error().NotTo(HaveOccurred())
}

func (l lab) logs(query string) string {
	request, response := httptest.NewRequest(http.MethodGet, "/?"+query, nil), httptest.NewRecorder()
	request.SetPathValue("namespace", namespace)
	request.SetPathValue("pod", "web")
	request.SetPathValue("container", "c")
	l.containerLogs(response, request)
	return response.Body.String()
}

func waits(reason, words string) OmegaMatcher {
	return HaveField("State.Waiting", And(Not(BeNil()), HaveField("Reason", reason), HaveField("Message", ContainSubstring(words))))
}

func endedWith(field, reason string, status int32) OmegaMatcher {
	return HaveField(field+".Terminated", And(Not(BeNil()), HaveField("Reason", reason), HaveField("ExitCode", status)))
}

func TestOrdinaryPods(t *testing.T) {
	const (
		once    = "restartPolicy: Never, "
		program = "name: c, image: 'relapse.invalid/test:v1'"
		sleeper = "name: c, image: busybox, command: [sleep, '1000']"
		shared  = "volumeMounts: [{name: v, mountPath: /v}]"
	)
	for _, tt := range []struct {
		name, spec    string
		want          OmegaMatcher
		reason, event string
	}{
		{"a script's status", once + "containers: [{name: c, image: alpine, args: [sh, -c, exit 3]}]",
			inPhase(corev1.PodFailed, endedWith("State", "Error", 3)), "Started", "container c"},
		{"no such command", once + "containers: [{name: c, image: alpine, command: [./no-such]}]",
			inPhase(corev1.PodFailed, endedWith("State", "StartError", 128)), "Pulling", "alpine"},
		{"a back-off that grows", "containers: [{name: c, image: alpine, command: ['false']}]",
			inPhase(corev1.PodRunning, waits("CrashLoopBackOff", "back-off 2s"), HaveField("RestartCount", int32(2))), "BackOff", "restarting"},
		{"a failed init container", "initContainers: [{name: i, image: alpine, command: ['false']}], containers: [{" + program + "}]",
			And(inPhase(corev1.PodPending, waits("PodInitializing", "")),
				HaveField("Status.InitContainerStatuses", ConsistOf(waits("CrashLoopBackOff", "")))), "BackOff", "container i"},
		{"an init container's file", once + "volumes: [{name: v, emptyDir: {}}], " +
			"initContainers: [{name: i, image: alpine, command: [touch, /v/f], " + shared + "}], " +
			"containers: [{name: c, image: alpine, command: [cat, /v/f], " + shared + "}]",
			inPhase(corev1.PodSucceeded), "Started", "container i"},
		{"a sidecar", once + "initContainers: [{name: s, image: alpine, command: [sleep, '1000'], restartPolicy: Always}], " +
			"containers: [{name: c, image: alpine, command: ['true']}]",
			inPhase(corev1.PodSucceeded), "Killing", "Stopping container s"},
		{"a missing Secret", "containers: [{" + program + ", envFrom: [{secretRef: {name: gone}}]}]",
			inPhase(corev1.PodPending, waits("CreateContainerConfigError", `secret "gone" not found`)), "Failed", "gone"},
		{"a missing key", "containers: [{" + program + ", env: [{name: A, valueFrom: {configMapKeyRef: {name: settings, key: x}}}]}]",
			inPhase(corev1.PodPending, waits("CreateContainerConfigError", "couldn't find key x in ConfigMap shop/settings")), "Failed", "key"},
		{"a missing item", "containers: [{" + program + ", " + shared + "}], " +
			"volumes: [{name: v, projected: {sources: [{configMap: {name: settings, items: [{key: x, path: x}]}}]}}]",
			inPhase(corev1.PodPending, waits("ContainerCreating", "")), "FailedMount", "non-existent config key: x"},
		{"variables", once + "containers: [{name: c, image: alpine, command: [test, $(B), =, fast-web], " +
			"envFrom: [{configMapRef: {name: settings}}], " +
			"env: [{name: A, valueFrom: {fieldRef: {fieldPath: metadata.name}}}, {name: B, value: $(mode)-$(A)}]}]",
			inPhase(corev1.PodSucceeded), "Started", ""},
		{"declared use", "containers: [{" + sleeper + ", env: [{name: USES_MEMORY, value: 65Mi}], resources: {limits: {memory: 64Mi}}}]",
			inPhase(corev1.PodRunning, endedWith("LastTerminationState", "OOMKilled", 137)), "BackOff", ""},
		{"an exec probe", "containers: [{" + sleeper + ", readinessProbe: {timeoutSeconds: 9, exec: {command: [cat, /tmp/up]}}}]",
			inPhase(corev1.PodRunning, HaveField("Ready", false)), "Unhealthy", "Readiness probe failed: cat"},
		{"a liveness probe", "containers: [{" + program + ", livenessProbe: {tcpSocket: {port: 9}}}]",
			inPhase(corev1.PodRunning, HaveField("RestartCount", BeNumerically(">", 0))), "Killing", "failed liveness probe"},
		{"a start-up probe", once + "containers: [{" + sleeper + ", startupProbe: {tcpSocket: {port: 9}}}]",
			inPhase(corev1.PodFailed), "Killing", "failed startup probe"},
		{"a deadline", "activeDeadlineSeconds: 1, containers: [{" + program + "}]",
			And(HaveField("Status.Phase", corev1.PodFailed), HaveField("Status.Reason", "DeadlineExceeded")), "DeadlineExceeded", ""},
		{"a bad name", "containers: [{name: c, image: 'Web::1'}]",
			inPhase(corev1.PodPending, waits("InvalidImageName", "")), "InspectFailed", "Web::1"},
		{"a site's job", once + "containers: [{name: c, image: 'corp.example/migrate:7'}]",
			inPhase(corev1.PodSucceeded), "Started", ""},
	} {
		t.Run(tt.name, func(t *testing.T) {
			t.Parallel()
			l := newLab(t, wait, wire.ImageRule{Image: "corp.example/migrate", Succeeds: true})
			l.configure("fast")
			l.apply(tt.spec)
			l.Eventually(l.pod).Should(tt.want)
			l.awaitEvent(tt.reason, tt.event)
			l.Expect(l.limits).NotTo(Receive())
		})
	}
}

func TestDeclaredRegistry(t *testing.T) {
	l := newLab(t, wait)
	l.Registry.Declare([]string{"corp.example/web:v1"})
	l.apply("containers: [{name: c, image: 'corp.example/web:v2'}]")
	l.Eventually(l.pod).Should(inPhase(corev1.PodPending, waits("ImagePullBackOff", "corp.example/web:v2: not found")))
	l.Registry.Declare([]string{"corp.example/*"})
	l.Eventually(l.pod).Should(inPhase(corev1.PodRunning, HaveField("Ready", true)))
	l.Eventually(l.limits).Should(Receive(ContainSubstring("only idles")))
}

func TestARepairedFileEndsACrashLoop(t *testing.T) {
	l := newLab(t, wait)
	l.configure("broken")
	l.apply("volumes: [{name: v, configMap: {name: settings}}], containers: [{name: c, image: alpine, " +
		"command: [sh, -c, 'echo first; cat /v/mode; grep -q good /v/mode && sleep 1000'], volumeMounts: [{name: v, mountPath: /v}]}]")
	l.Eventually(l.pod).Should(inPhase(corev1.PodRunning, waits("CrashLoopBackOff", "")))
	l.configure("good")
	l.Eventually(l.logs).WithArguments("").Should(Equal("first\ngood"))
	l.Expect(l.logs("previous=true")).To(Equal("first\nbroken"))
	l.Expect(l.logs("tailLines=1&timestamps=true")).To(MatchRegexp(`^\d{4}-\S+Z good$`))
}

func TestAPodWhoseNameComesBackIsNotRemovedAtOnce(t *testing.T) {
	for _, tt := range []struct{ owner, generateName string }{{"StatefulSet", "web-"}, {"Cluster", ""}} {
		t.Run(tt.owner, func(t *testing.T) {
			t.Parallel()
			l := newLab(t, wait)
			l.apply("containers: [{name: c, image: 'relapse.invalid/test:v1'}]")
			l.Eventually(l.pod).Should(inPhase(corev1.PodRunning, HaveField("Ready", true)))
			deleted := time.Now()
			l.deleteGracefully(func(pod *corev1.Pod) {
				pod.GenerateName = tt.generateName
				pod.OwnerReferences = []metav1.OwnerReference{{Kind: tt.owner, Name: "web", Controller: new(true)}}
			})
			l.Expect(time.Since(deleted)).To(BeNumerically(">=", time.Second))
		})
	}
}

func TestPowerCut(t *testing.T) {
	l := newLab(t, wait)
	l.apply("containers: [{name: c, image: 'relapse.invalid/test:v1'}]")
	l.Eventually(l.pod).Should(inPhase(corev1.PodRunning, HaveField("Ready", true)))
	l.SetPower(false)
	l.Eventually(l.Containers).Should(ConsistOf(HaveField("State", "Exited")))
	l.Expect(l.pod()).To(inPhase(corev1.PodRunning, HaveField("Ready", true)), "nothing is left to say so")
	l.SetPower(true)
	l.Eventually(l.pod).Should(inPhase(corev1.PodRunning, HaveField("Ready", true), endedWith("LastTerminationState", "Unknown", 255)))
}

func TestStandInAnswersOnTheSitesPort(t *testing.T) {
	l := newLab(t, func(ctx context.Context, p *program.Process) error {
		if err := p.Parse(p.Flags("test")); err != nil {
			return err
		}
		greet := func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "hello") }
		return p.Serve(ctx, programPort, &http.Server{Handler: http.HandlerFunc(greet)}, 0)
	}, wire.ImageRule{Image: "corp.example/*", Program: "test:v1"})
	l.apply("containers: [{name: c, image: corp.example/web, args: [serve, --port=9443], readinessProbe: {exec: {command: [/own]}}}]")
	l.Eventually(l.pod).Should(inPhase(corev1.PodRunning, HaveField("Ready", true)))
	conn, err := l.Network.Dial(t.Context(), network.Place{}, netip.MustParseAddrPort("10.244.1.2:9443"))
	l.Expect(err).NotTo(HaveOccurred())
	l.Expect(io.WriteString(conn, "GET / HTTP/1.0\r\n\r\n")).Error().NotTo(HaveOccurred())
	l.Expect(io.ReadAll(conn)).To(HaveSuffix("hello"))

	_, err = NewRegistry(l.Registry.programs, []wire.ImageRule{{Image: "web", Program: "tset:v1"}})
	l.Expect(err).To(MatchError(ContainSubstring(`unknown program "tset:v1"`)))
}

func TestClientErrorsReachTheLog(t *testing.T) {
	g := NewWithT(t)
	const body = `{"kind": "Status", "apiVersion": "v1", "message": "endpointslices is forbidden"}`
	var log strings.Builder
	transport := clientErrors{&log, utilcache.NewExpiring()}.wrap(roundTripper(func(*http.Request) (*http.Response, error) {
		return &http.Response{StatusCode: http.StatusForbidden, Body: io.NopCloser(strings.NewReader(body))}, nil
	}))
	resp, err := transport.RoundTrip(httptest.NewRequest(http.MethodGet, "/apis/x", nil))
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(io.ReadAll(resp.Body)).To(BeEquivalentTo(body))
	g.Expect(log.String()).To(Equal("[ERROR] GET /apis/x: endpointslices is forbidden\n"))
}

func TestAProgramThatOutgrowsItsLimitIsKilled(t *testing.T) {
	l := newLab(t, func(_ context.Context, p *program.Process) error {
		p.HoldMemory(40 << 20)
		_, _ = io.WriteString(p.Output, "fits\n")
		p.HoldMemory(50 << 20)
		return nil
	})
	l.apply("restartPolicy: Never, containers: [{name: c, image: 'relapse.invalid/test:v1', resources: {limits: {memory: 64Mi}}}]")
	l.Eventually(l.pod).Should(inPhase(corev1.PodFailed, endedWith("State", "OOMKilled", 137)))
	l.Expect(l.logs("")).To(Equal("fits\n"))
}
