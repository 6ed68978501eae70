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
		{secret, "?password=p%40ss+w%22rd%26%27x%2f%3c", "?password=[redacted]"},
		{secret, `"{\"password\":\"p@ss w\\\"rd&'x/<\"}"`, `"{\"password\":\"[redacted]\"}"`},
		{"pass", "password: cGFzcw==", "password: [redacted]"},
		// These are the logins of me, you and root, which put the password at each of base64's three offsets.
		{"s3cret", "Basic bWU6czNjcmV0", "Basic bWU6[redacted]"},
		{"s3cret", "Basic eW91OnMzY3JldA==", "Basic eW91On[redacted]A=="},
		{"s3cret", "Basic cm9vdDpzM2NyZXQ=", "Basic cm9vdDp[redacted]Q="},
		// At one of those offsets, "pod" is what base64 keeps of this secret.
		{"jht", "the word pod", "the word pod"},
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
