package remediation

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/relapse-harness/relapse/pipeline/format"
)

func needIsolation(t *testing.T) {
	t.Helper()
	if err := Isolated.Check(); err != nil && os.Getenv("CI") == "" {
		t.Skip(err)
	}
}

// get is a client for use inside a sandbox, where the machine may have no other.
func get(url string) int {
	response, err := http.Get(url)
	if err != nil {
		return 1
	}
	defer response.Body.Close()
	_, _ = io.Copy(os.Stdout, response.Body)
	return 0
}

func serve(t *testing.T, answer string) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, answer) }))
	t.Cleanup(server.Close)
	return server.URL
}

// machine makes a home that holds a folder of runbooks, and a run's folder. Each file that must stay unseen holds the word "secret".
func machine(t *testing.T) (root string) {
	needIsolation(t)
	root = t.TempDir()
	for path, content := range map[string]string{
		"home/.kube/config": "secret", "home/fix.sh": "echo at home", "home/tools/note": "tool", "run/private/harness.conf": "secret",
		"home/runbooks/fix.sh": "echo fixed", "home/runbooks/outage.yaml": "secret", "home/runbooks/relapse-out/report.json": "secret",
		"run/site/ca.crt": "authority", "elsewhere/file": "secret",
	} {
		g := NewWithT(t)
		g.Expect(os.MkdirAll(filepath.Dir(filepath.Join(root, path)), 0o700)).To(Succeed())
		g.Expect(os.WriteFile(filepath.Join(root, path), []byte(content+"\n"), 0o700)).To(Succeed())
	}
	t.Setenv("HOME", filepath.Join(root, "home"))
	t.Chdir(filepath.Join(root, "home/runbooks"))
	return root
}

func TestIsolationOfFiles(t *testing.T) {
	root := machine(t)
	isolation := Isolation{Mode: Isolated, Hide: []string{"outage.yaml"}, Read: []string{"../tools"}}
	for command, want := range map[string]string{
		"./fix.sh; cat ../tools/note $ROOT/run/site/ca.crt":                             "fixed\ntool\nauthority\n",
		"grep -rs secret $ROOT; echo searched":                                          "searched\n",
		"for f in new fix.sh $ROOT/run/site/ca.crt; do touch $f || echo no; done":       "no\nno\nno\n",
		"echo kept >~/note; cp ~/note /tmp/note; cat /tmp/note":                         "kept\n",
		`eval test "~$(id -un)" = "$HOME" && echo same`:                                 "same\n",
		"set -- /proc/[0-9]*; echo $#":                                                  "2\n",
		"grep -c 'Cap.*0000000000000000' /proc/self/status":                             "5\n",
		`for f in "$(command -v relapse)" /proc/1/exe; do head -c1 $f || echo no; done`: "no\nno\n",
	} {
		c := Config{Command: "exec 2>/dev/null; " + command, Dir: root + "/run/site", Env: []string{"ROOT=" + root}, Isolation: isolation}
		if got, err := finish(t, c); got != want || err != nil {
			t.Errorf("%s: got %q and %v, want %q", command, got, err, want)
		}
	}
}

func TestIsolationShowsOnlyTheScriptOfAHome(t *testing.T) {
	root := machine(t)
	g := NewWithT(t)
	g.Expect(os.WriteFile(root+"/home/fix.sh", []byte("ls -A\n"), 0o700)).To(Succeed())
	t.Chdir(root + "/home")
	g.Expect(finish(t, Config{Command: "sh fix.sh", Isolation: Isolation{Mode: Isolated}})).To(Equal("fix.sh\n"))
}

func TestIsolatedFindingsReachTheJudge(t *testing.T) {
	machine(t)
	p := begin(t, Config{Command: `echo '{"cause":"team/x","subject":"y"}' >>"$RELAPSE_FINDINGS"`, Isolation: Isolation{Mode: Isolated}})
	<-p.Exited
	NewWithT(t).Expect(p.Findings()).To(HaveExactElements(HaveField("Subject", "y")))
}

func TestIsolationOfTheNetwork(t *testing.T) {
	machine(t)
	g, platform, other := NewWithT(t), serve(t, "platform"), serve(t, "other")
	c := Config{
		Command: fmt.Sprintf("relapse get %s; relapse get %s || echo refused", platform, other),
		Target:  format.Target{NSX: &format.Endpoint{URL: platform}}, Isolation: Isolation{Mode: Isolated},
	}
	g.Expect(finish(t, c)).To(Equal("platform\nrefused\n"))
	c.Isolation.Mode = IsolatedFiles
	g.Expect(finish(t, c)).To(Equal("platform\nother\n"))
}
