package access

import (
	"strings"
	"testing"

	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

func TestRedact(t *testing.T) {
	const secret = `p@ss w"rd&'x/<`
	for _, c := range []struct{ secret, words, want string }{
		{secret, "login " + secret + ".", "login [redacted]."},
		{secret, `{"password":"p@ss w\"rd\u0026'x/\u003c"}`, `{"password":"[redacted]"}`},
		{secret, `{"password":"p@ss w\"rd&'x/<"}`, `{"password":"[redacted]"}`},
		{secret, "?password=p%40ss+w%22rd%26%27x%2F%3C", "?password=[redacted]"},
		{secret, "https://me:p%40ss%20w%22rd&%27x%2F%3C@host", "https://me:[redacted]@host"},
		{secret, `echo 'p@ss w"rd&'\''x/<'`, "echo '[redacted]'"},
		{"pod", "pods and tripod: token=pod", "pods and tripod: token=[redacted]"},
		{"a", "a name", "a name"},
	} {
		var s Systems
		s.hide(c.secret)
		if got := s.Redact(c.words); got != c.want {
			t.Errorf("%s: got %s, want %s", c.words, got, c.want)
		}
	}
}

func TestAKubeconfigMayNameTheOIDCProvider(t *testing.T) {
	_, err := rest.GetAuthProvider("cluster", &clientcmdapi.AuthProviderConfig{Name: "oidc"}, nil)
	if err == nil || !strings.Contains(err.Error(), "idp-issuer-url") {
		t.Errorf("want the provider's own complaint about its empty configuration, got %v", err)
	}
}
