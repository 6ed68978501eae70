package remediation

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/relapse-harness/relapse/pipeline/format"
)

func TestConfinementOfFiles(t *testing.T) {
	root := machine(t)
	for command, refused := range map[string]string{
		`cat ../.kube/config; touch new "$(mktemp -p "$ROOT")" "$RELAPSE_FINDINGS"; mkdir -p "$XDG_CACHE_HOME/helm"`: "",

		"echo x >>~/.kube/config":           "home/.kube/config",
		"touch ~/new":                       "home/new",
		"rm $ROOT/run/private/harness.conf": "run/private/harness.conf",
	} {
		g, p := NewWithT(t), begin(t, Config{Command: "set -e; " + command, Dir: root + "/run/site", Env: []string{"ROOT=" + root}})
		<-p.Exited
		if refused == "" {
			g.Expect(p.Err).NotTo(HaveOccurred(), p.Output())
			g.Expect(p.Refused()).To(BeEmpty())
			continue
		}
		g.Expect(p.Err).To(HaveOccurred(), command)
		g.Expect(p.Refused()).To(HaveExactElements("write to " + root + "/" + refused))
	}
}

func TestAHomeThatIsTheCurrentFolderKeepsItsKubeconfig(t *testing.T) {
	root := machine(t)
	t.Chdir(root + "/home")
	c := Config{Command: "exec 2>/dev/null; touch new && echo new; touch .kube/config || echo kept", Dir: root + "/run/site"}
	NewWithT(t).Expect(finish(t, c)).To(Equal("new\nkept\n"))
}

func TestConfinementOfTheNetwork(t *testing.T) {
	g, platform, other := NewWithT(t), serve(t, "platform"), serve(t, "other")
	free, err := net.Listen("tcp", "127.0.0.1:0")
	g.Expect(err).NotTo(HaveOccurred())
	free.Close()
	c := Config{
		Command: fmt.Sprintf("relapse serve %s & until relapse get http://%[1]s; do :; done; relapse get %s; relapse get %s || echo refused",
			free.Addr(), platform, other),
		Target: format.Target{NSX: &format.Endpoint{URL: platform}},
	}
	p := begin(t, c)
	<-p.Exited
	g.Expect(get("http://"+free.Addr().String())).To(BeZero(), "a receiver must be reached from outside")
	p.Kill()
	g.Expect(p.Output()).To(Equal("its own\nplatform\nrefused\n"))
	g.Expect(p.Refused()).To(HaveExactElements("connect to " + strings.TrimPrefix(other, "http://")))

	c.Isolation.Mode = Unconfined
	g.Expect(finish(t, c)).To(Equal("its own\nplatform\nother\n"))
}

func TestAShellFallsBackOnStandInsThatRefuse(t *testing.T) {
	g, home, site := NewWithT(t), t.TempDir(), t.TempDir()
	g.Expect(os.WriteFile(home+"/ssh", []byte("#!/bin/sh\necho the real one\n"), 0o700)).To(Succeed())
	t.Setenv("PATH", home+":"+os.Getenv("PATH"))
	t.Setenv("TMPDIR", t.TempDir())
	for _, cache := range []string{home, os.DevNull} {
		t.Setenv("XDG_CACHE_HOME", cache)
		path, err := WriteScript(Config{Dir: site})
		g.Expect(err).NotTo(HaveOccurred())
		output, _ := exec.Command("bash", "-c", `. "$0"; hash ssh; command -v ssh; rm -r "$1/bin"; ssh db-1; echo $?`, path, site).CombinedOutput()
		g.Expect(output).To(MatchRegexp(`^%s/bin/ssh\nssh: .* not up.*\n255\n$`, site))
	}
}
