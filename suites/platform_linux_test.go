package suites_test

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"github.com/onsi/gomega/gexec"

	"github.com/relapse-harness/relapse/internal/judge/report"
)

// The set-up of each of these files asserts how the platform behaves, so a run passes only if all of that holds.
var _ = Describe("the embedded platform", func() {
	file := func(name string) string { return repository("suites/testdata/platform/" + name + ".yaml") }
	recovers := func(in invocation) report.Run {
		GinkgoHelper()
		Expect(in).To(gexec.Exit(0))
		Expect(in.runs()).To(HaveExactElements(HaveField("Reason", report.Recovered)))
		return in.runs()[0]
	}

	It("treats ordinary objects as a real cluster does, and says what it ignores", wide, func() {
		const fix = "kubectl run other --image nginx && kubectl wait --for condition=Ready pod/other && kubectl delete pod other && " +
			"kubectl delete networkpolicy -n shop deny"
		run := recovers(relapse("run", file("ordinary"), "--exec", fix))
		Expect(run.NotModelled).To(HaveExactElements(ContainSubstring("the image nginx is not modelled")))
	})

	It("calls no port of this machine, whoever is told to", wide, func() {
		var calls atomic.Int32
		mock := httptest.NewUnstartedServer(http.NotFoundHandler())
		mock.Config.ConnState = func(net.Conn, http.ConnState) { calls.Add(1) }
		mock.Start()
		defer mock.Close()
		port := mock.Listener.Addr().(*net.TCPAddr).Port
		folder := filepath.Join(GinkgoT().TempDir(), "tmp", "data")
		Expect(os.MkdirAll(folder, 0o700)).To(Succeed())
		script := fmt.Sprintf("sh %s %d %[2]d %s", repository("suites/testdata/platform/egress.sh"), port, folder)

		in := relapse("run", file("egress"), "--exec", script)
		Expect(calls.Load()).To(BeZero())
		Expect(in.output()).To(And(
			MatchRegexp(`url: .*connect: connection refused`),
			MatchRegexp(`url-name: .*lookup hook.invalid: no such host`),
			ContainSubstring("would remove "+folder),
			ContainSubstring("\nfinished\n"),
		))
		Expect(in.runs()[0].NotModelled).To(ContainElement(ContainSubstring("the API server's call to 127.0.0.1:%d is not modelled", port)))
	})

	It("loses and regains a node, and obeys the control plane's files", long, sampled, func() {
		const fix = "ssh control-plane 'kubeadm certs renew scheduler.conf && crictl stop $(crictl ps -q --name kube-scheduler)'"
		Expect(recovers(relapse("run", file("outages"), "--exec", fix)).NotModelled).To(BeEmpty())
	})

	It("runs a command of this machine as a pod, and really stops it", long, func() {
		dir := GinkgoT().TempDir()
		agnhost := filepath.Join(dir, "agnhost")
		output, err := exec.Command("go", "build", "-ldflags=-s -w", "-o", agnhost, "./testdata/platform/agnhost").CombinedOutput()
		Expect(err).NotTo(HaveOccurred(), "%s", output)
		Expect(os.Symlink(binary, filepath.Join(dir, "kubectl"))).To(Succeed())
		mock, err := net.Listen("unix", filepath.Join(dir, "mock.sock"))
		Expect(err).NotTo(HaveOccurred())
		defer mock.Close()
		site := filepath.Join(dir, "site.yaml")
		Expect(os.WriteFile(site, []byte(`images:
- {image: registry.k8s.io/e2e-test-images/agnhost, command: [./agnhost]}
- {image: corp.example/tools, command: [./kubectl]}
- {image: corp.example/shell, command: [sh]}
`), 0o600)).To(Succeed())

		count := fmt.Sprintf(`echo "processes: $(cat /proc/[0-9]*/cmdline 2>/dev/null | tr '\0' '\n' | grep -cx '%s/agnhos[t]')"`, dir)
		fix := count + "; kubectl scale deployment -n policy agnhost --replicas 1; kubectl rollout status deployment -n policy agnhost; " + count
		in := relapse("run", file("agnhost"), "--site", site, "--exec", fix)
		Expect(recovers(in).NotModelled).To(BeEmpty())
		Expect(filepath.Join(dir, "written")).NotTo(BeAnExistingFile())
		Expect(in.output()).To(MatchRegexp(`(?s)processes: 0\n.*processes: 1\n`))
		Expect(exec.Command("sh", "-c", count).Output()).To(BeEquivalentTo("processes: 0\n"))
	})
})

var _ = It("clean spares a kind cluster whose folder only its nodes can see", func() {
	dir := GinkgoT().TempDir()
	const docker = `#!/bin/sh
case "$1 $2" in
"network ls") echo relapse-abcdef ;;
"network inspect") echo /nonexistent/relapse-1 ;;
"exec relapse-abcdef-control-plane") echo "$SEEN" ;;
esac
`
	Expect(os.WriteFile(filepath.Join(dir, "docker"), []byte(docker), 0o700)).To(Succeed())
	clean := func(seen string) *gexec.Session {
		return start([]string{"PATH=" + dir, "KIND_EXPERIMENTAL_PROVIDER=docker", "SEEN=" + seen}, "clean").Wait()
	}
	Expect(clean("audit.log")).To(gbytes.Say("nothing to remove"))
	Expect(clean("")).To(gbytes.Say("removed cluster relapse-abcdef"))
})
