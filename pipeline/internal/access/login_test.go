package access

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd/api"
)

func TestTheTimeOfALoginIsNotTheAPIServers(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, r.Header.Get("Authorization"))
	}))
	defer server.Close()
	const credential = `{"apiVersion":"client.authentication.k8s.io/v1","kind":"ExecCredential","status":{"token":"t"}}`
	logins := filepath.Join(t.TempDir(), "logins")
	s := ForCluster(&rest.Config{Host: server.URL, TLSClientConfig: rest.TLSClientConfig{Insecure: true}, ExecProvider: &api.ExecConfig{
		APIVersion: "client.authentication.k8s.io/v1", InteractiveMode: api.NeverExecInteractiveMode,
		// The login outlasts the deadline of the request that starts it.
		Command: "sh", Args: []string{"-c", `sleep 1.2; echo done >>"$1"; echo "$0"`, credential, logins},
	}})
	g := NewWithT(t)

	s.AwaitLogin(t.Context())

	g.Expect(os.ReadFile(logins)).To(BeEquivalentTo("done\n"))
	g.Expect(s.Fetch(t.Context(), time.Minute, "/api").Body).To(Equal("Bearer t"))
	g.Expect(os.ReadFile(logins)).To(BeEquivalentTo("done\n"), "it logged in again")
}
