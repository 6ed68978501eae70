package remediation

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

func TestSecretsAreFoundInSettingsAndInWhatIsInherited(t *testing.T) {
	for setting, secret := range map[string]string{
		"GITHUB_TOKEN=plain-words":                                   "plain-words",
		`LOGIN={"user":"a","password": "letmein"}`:                   "letmein",
		"SENTRY=http://letmein@sentry.example/1":                     "letmein",
		"AUTH_HEADER=Bearer letmein":                                 "letmein",
		"BASIC_AUTH=bob:letmein":                                     "letmein",
		"DB_PASS=letmein":                                            "letmein",
		"MYSQL_PWD=letmein":                                          "letmein",
		"DATABASE_URL=postgres://app:let%20me%20in@db/app":           "let me in",
		"BACKUP_PATH=s3://key:let/me/in@bucket":                      "let/me/in",
		"DATABASE=host=db password=letmein sslmode=require":          "letmein",
		"STATUS=https://status.example/?a=1&access_token=letmein&b=": "letmein",
		"CHAT=https://chat.example/hooks/T01/a1B2c3D4e5F6g7H8i9J0k1": "a1B2c3D4e5F6g7H8i9J0k1",
		"ROLE=0f8fad5b-d9cb-469f-a165-70867728950e":                  "0f8fad5b-d9cb-469f-a165-70867728950e",
	} {
		t.Run(setting, func(t *testing.T) {
			g := NewWithT(t)
			g.Expect(HoldsSecret(setting)).To(BeTrue())
			g.Expect(Secrets([]string{setting})).To(ContainElement(secret))
			name, value, _ := strings.Cut(setting, "=")
			t.Setenv(name, value)
			g.Expect(Secrets(nil)).To(ContainElement(secret))
		})
	}
}

func TestOrdinaryValuesStayReadable(t *testing.T) {
	g := NewWithT(t)
	for _, setting := range []string{"AUTHOR=someone", "URL=https://vault.example:8200/v1", "HOOK=vault-agent-injector-cfg-2", "PWD=/tmp/a1B2c3D4e5F6g7H8i9J0k1"} {
		g.Expect(HoldsSecret(setting)).To(BeFalse(), setting)
	}
	for name, value := range map[string]string{
		"SECRET_NAMESPACE": "kube-system", "KEYSPACE": "default", "AUTH_MODE": "kubernetes", "GITHUB_SHA": "0f8fad5bd9cb469fa16570867728950e",
	} {
		t.Setenv(name, value)
		g.Expect(Secrets(nil)).NotTo(ContainElement(value))
	}
}
