package capture

import (
	"encoding/base64"
	"encoding/json"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"sigs.k8s.io/yaml"
)

const password = "hunter2-Zq"

func scrubbed(t *testing.T, s *scrubber, document string) (after string, fields []string) {
	var object map[string]any
	NewWithT(t).Expect(yaml.Unmarshal([]byte(strings.ReplaceAll(document, "XX", password)), &object)).To(Succeed())
	fields = s.object(object)
	data, _ := json.Marshal(object)
	return string(data), fields
}

func TestCredentialsAreTakenOut(t *testing.T) {
	for _, document := range []string{
		`env: [{name: DB_PASSWORD, value: XX}]`,
		`env: [{name: ENCRYPTION_KEY, value: XX}]`,
		`env: [{name: DATABASE_URL, value: "postgres://app:XX@db/shop"}]`,
		`env: [{name: SOURCE, value: "app:XX@tcp(db)/shop"}]`,
		`env: [{name: JAVA_OPTS, value: "-Xmx1g -Dtrust.password=XX"}]`,
		`args: [--api-key=XX]`,
		`args: [--token, XX]`,
		`args: ["--db-password=a&XX"]`,
		`data: {app.env: "DB_PASSWORD=a;XX\n"}`,
		`data: {app.properties: "spring.datasource.password=two words XX\n"}`,
		`command: [sh, -c, "mysql -u root -pXX"]`,
		`command: [sh, -c, "curl -s -u me:XX https://a"]`,
		`command: [sh, -c, "login --password XX && run"]`,
		`httpHeaders: [{name: Authorization, value: Bearer XX}]`,
		`data: {app.yaml: "db:\n  password: two words XX\n"}`,
		`data: {app.yaml: "db:\n  password: |\n    XX\n"}`,
		`data: {app.yaml: "db:\n  token: >-\n    first\n\n    XX\n  port: 1\n"}`,
		`data: {values: "- name: API_TOKEN\n  value: |\n    first\n    XX\n"}`,
		`spec: {adminPass: XX}`,
		`spec: {passwords: {alice: XX}, tokens: [{name: ci, value: XX}]}`,
		`data: {app.yaml: "url: https://a/?x=1&token=XX"}`,
		`data: {values: "env:\n- name: API_TOKEN\n  value: XX\n"}`,
		`data: {app.json: '{"db": {"clientSecret": "XX"}}'}`,
		`data: {app.json: '[{"pass": "XX"}]'}`,
		`data: {app.ini: "[db]\npassword = \"XX\"\n"}`,
		`data: {app.xml: "<db><password>XX</password></db>"}`,
		`data: {redis.conf: "port 1\nrequirepass XX\n"}`,
		`data: {id: "-----BEGIN RSA PRIVATE KEY-----\nXX\n-----END RSA PRIVATE KEY-----"}`,
		`data: {ci: ghp_XXaaaaaaaaaaaaaaaaaaaa}`,
		`{kind: ConfigMap, binaryData: {store.jks: XX}}`,
		`metadata: {annotations: {example.com/api-token: XX}}`,
		`metadata: {annotations: {last-applied: '{"spec":{"env":[{"value":"XX","name":"TOKEN"}]}}'}}`,
		`spec: {database: {adminPassword: XX}}`,
		`message: 'login with password="XX" failed'`,
		`command: [sh, -c, 'KEYCLOAK_OPTS="-Ddb.password=XX" run']`,
		`args: ["--set=authMode=plain,secretName=db,password=XX"]`,
		`spec: {values: {image: {registry: {password: XX}}, imagePullSecrets: [{password: XX}]}}`,
		`exec: {command: [mysqladmin, ping, -uroot, -pXX]}`,
		`exec: {command: [redis-cli, -a, XX, ping]}`,
		`command: [curl, -u, "me:XX", "https://a"]`,
		`spec: {apiToken: {value: XX}}`,
		`data: {addon.yaml: "kind: Secret\nstringData:\n  first: one\n  db: XX\n"}`,
		`message: 'could not apply {"data":{"db":"XX"},"kind":"Secret"}'`,
	} {
		after, fields := scrubbed(t, newScrubber(), document)
		NewWithT(t).Expect(after).NotTo(ContainSubstring(password), document)
		NewWithT(t).Expect(fields).NotTo(BeEmpty(), document)
	}
}

func TestOrdinaryValuesStay(t *testing.T) {
	for _, document := range []string{
		`env: [{name: DB_PASSWORD, valueFrom: {secretKeyRef: {name: db, key: password}}}, {name: TOKEN_TTL, value: 1h}]`,
		`env: [{name: PASSWORD, value: $(OTHER)}, {name: COMMIT, value: 0123456789abcdef0123456789abcdef01234567}]`,
		`args: [--tls-private-key-file=/tls/key, --token-file, /t, --enable-token=true, --secret-name=db, --auth, --v=2]`,
		`spec: {volumes: [{secret: {secretName: db}}], tolerations: [{key: a}], topologyKey: zone, selector: {secret: a}}`,
		`data: {Corefile: ".:53 {\n  forward . /etc/resolv.conf\n}\n"}`,
		`message: 'MountVolume.SetUp failed for volume "tls" : secret "tls" not found'`,
		`message: 'Basic authentication is off'`,
		`spec: {versions: [{schema: {openAPIV3Schema: {description: "password: the user's"}}}]}`,
		`{spec: {hard: {secrets: "10", count/secrets: 1k}}, status: {used: {secrets: "2"}}}`,
		`spec: {validations: [{expression: "object.spec.automountServiceAccountToken == false"}]}`,
		`spec: {imagePullSecrets: [{name: registry}], motd: V2VsY29tZSB0byB0aGUgc2hvcCdzIGNsdXN0ZXI=, source: "data:,a%20b"}`,
	} {
		_, fields := scrubbed(t, newScrubber(), document)
		NewWithT(t).Expect(fields).To(BeEmpty(), document)
	}
}

func TestEncodedCredentialsAreTakenOut(t *testing.T) {
	encode := func(plain string) string { return base64.StdEncoding.EncodeToString([]byte(plain)) }
	for before, encoded := range map[string]string{
		"":                        encode("-----BEGIN EC PRIVATE KEY-----\n" + password + "\n-----END EC PRIVATE KEY-----\n"),
		"data:text/plain;base64,": encode("#cloud-config\npassword: " + password + "\n"),
		"data:,":                  "%7B%22auths%22%3A%7B%22a%22%3A%7B%22auth%22%3A%22" + password + "%22%7D%7D%7D",
		"object ":                 encode(`{"kind": "Secret", "data": {"db": "YQ=="}}`),
		"gzip ":                   encode(string(gzipped([]byte(password)))),
		"zip ":                    encode(string(tree{"original": password}.zip())),
	} {
		after, _ := scrubbed(t, newScrubber(), `source: "`+before+encoded+`"`)
		NewWithT(t).Expect(after).To(Equal(`{"source":"` + before + `[redacted]"}`))
	}
}

func TestASecretsValueIsFoundElsewhere(t *testing.T) {
	g, s := NewWithT(t), newScrubber()
	encoded := base64.StdEncoding.EncodeToString([]byte(password))
	after, _ := scrubbed(t, s, `{kind: Secret, data: {db: `+encoded+`}, metadata: {name: s, annotations: {copy: "was XX", team: shop}}}`)
	g.Expect(after).To(Equal(`{"data":{"db":""},"kind":"Secret","metadata":{"annotations":{"team":"shop"},"name":"s"}}`))
	s.learn()
	g.Expect(s.text("connecting with " + password + " and " + encoded)).To(Equal("connecting with [redacted] and [redacted]"))
}

func TestACredentialOfAnyFormIsTakenOutWhereverItStands(t *testing.T) {
	for form, value := range map[string]string{
		"lower case": "correcthorse", "hyphens": "correct-horse", "short": "xq7wzk", "digits": "73914628", "long": strings.Repeat("ab.c1", 200),
	} {
		encoded := base64.StdEncoding.EncodeToString([]byte(value))
		for _, source := range []string{
			`{kind: Secret, data: {password: ` + encoded + `}}`, `env: [{name: API_TOKEN, value: VV}]`,
			`{apiVersion: example.com/v1, kind: Database, spec: {password: VV}}`, `data: {app.ini: "password = VV"}`,
			`command: [sh, -c, 'curl -H "Authorization: Bearer VV" https://a']`,
		} {
			s := newScrubber()
			for _, document := range []string{
				source, `data: {login: "VV"}`, `args: [login, "VV"]`, `metadata: {annotations: {copy: ` + encoded + `}}`,
				`message: "login with VV failed"`, `{apiVersion: example.com/v1, kind: Client, spec: {login: "VV"}}`,
			} {
				after, _ := scrubbed(t, s, strings.ReplaceAll(document, "VV", value))
				NewWithT(t).Expect(after).NotTo(Or(ContainSubstring(value), ContainSubstring(encoded)), "%s, after %s", form, source)
				s.learn()
			}
		}
	}
}

func TestAPasswordThatIsAWordSparesNamesAndHidesNoOther(t *testing.T) {
	g, s := NewWithT(t), newScrubber()
	scrubbed(t, s, `env: [{name: A_PASSWORD, value: postgres}, {name: B_PASSWORD, value: password}]`)
	s.learn()
	_, fields := scrubbed(t, s, `spec: {serviceAccount: postgres, mountPath: /var/lib/postgresql,
  env: [{name: A, valueFrom: {secretKeyRef: {name: postgres, key: password}}}]}`)
	g.Expect(fields).To(BeEmpty())
	g.Expect(s.text("password=" + password)).NotTo(ContainSubstring(password))
	g.Expect(s.text("token: |\n  a\n  b\nport: 1\n")).To(Equal("token: |\n  [redacted]\nport: 1\n"))
}

func TestWhatIsOnlyGuessedToBeACredentialSparesIdentifiers(t *testing.T) {
	g, s := NewWithT(t), newScrubber()
	scrubbed(t, s, `{apiVersion: example.com/v1, kind: ExternalSecret, spec: {secretKey: DB_PASSWORD, args: [--taint-key=example.com/gpu]}}`)
	scrubbed(t, s, `data: {app.env: "ADMIN_PASSWORD=XX;Server=db"}`)
	s.learn()
	_, fields := scrubbed(t, s, `spec: {tolerations: [{key: example.com/gpu}], env: [{name: A, valueFrom: {secretKeyRef: {key: DB_PASSWORD}}}]}`)
	g.Expect(fields).To(BeEmpty())
	g.Expect(s.text("DB_PASSWORD=abc12 and " + password)).To(Equal("DB_PASSWORD=[redacted] and [redacted]"))
}
