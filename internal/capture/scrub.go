package capture

import (
	"encoding/base64"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"

	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/relapse-harness/relapse/internal/plumbing/secretforms"
)

// Nothing marks a value as a credential, so this file goes by its name, by its look, and by the values of the cluster's Secrets.

const (
	credentialWords = `passw(?:or)?d|passphrase|secret|token|credential|creds|` +
		`(?:api|access|private|license|licence|encryption|signing|master|account|shared|routing|service|client|auth)[-_.]?key`
	// settingName is a name in a text that may be a credential's. isCredentialName decides.
	settingName = `[\w.-]*(?i:passw|pass\b|passphrase|pwd|secret|token|cred|key|auth)[\w.-]*`
	// settingValue is quoted, or ends where a shell, a URL or JSON would end it.
	settingValue = `(\\"[^"\n]*\\"|"(?:[^"\\\n]|\\.)*"|'[^'\n]*'|[^\s"'&;{\[|>][^\s"'&;]*)`
)

var (
	credentialName = regexp.MustCompile(`(?i)` + credentialWords +
		`|(^|[-_./])(pass|pwd|auth|authorization|pat|dsn)$|(require|bind|db)pass|[-_.]key$`)
	// describingName says where a credential is, or how it is handled.
	describingName = regexp.MustCompile(`(?i)(names?|namespaces?|refs?|file|path|dir|method|type|mode|ttl|timeout|url|uri|endpoint|policy|` +
		`enabled?|seconds|duration|audiences?|issuer|length|version|provider|selector|source|uid|(topology|label|cache|partition|public).key)$`)
	// notLiteral is a switch, or stands for a value that is kept elsewhere.
	notLiteral = regexp.MustCompile(`^(?i:|true|false|null|none|yes|no|on|off|bearer|basic|\[redacted\]|\$\(\w+\)|\$\{[^}]*\}|\{\{.*|` +
		`(?-i:\$[A-Z_]+)|/(etc|var|run|tmp|mnt|opt|home|secrets?|vault)/\S*)$`)

	// Each of settings has a name and a value.
	settings = []*regexp.Regexp{
		regexp.MustCompile(`(?m)^[ \t-]*(` + settingName + `)[ \t]*:[ \t]+[|>][-+]?[ \t]*\n[ \t]+(\S.*)`),
		regexp.MustCompile(`name"?:[ \t]*["']?(` + settingName + `)["']?,?\s+"?value"?:[ \t]*` + settingValue),
		regexp.MustCompile(`(?m)^[ \t-]*(` + settingName + `)(?::| =)[ \t]+([^\s"'{\[|>].*)`),
		regexp.MustCompile(`(` + settingName + `)\\?["']?[ \t]*(?:=>|[:=])[ \t]*` + settingValue),
		regexp.MustCompile(`(?:^|\s)--?(` + settingName + `)[ \t]+([^\s-]\S*)`),
		regexp.MustCompile(`(?m)^[ \t]*(` + settingName + `)[ \t]+([^\s:={]\S*)[ \t]*$`),
		regexp.MustCompile(`<(` + settingName + `)>([^<]+)</`),
	}
	// Each of telltales has one group, which is a credential whatever it is called.
	telltales = []*regexp.Regexp{
		regexp.MustCompile(`(?s)(-----BEGIN [A-Z ]*PRIVATE KEY.*?(?:-----END [A-Z ]+-----|$))`),
		regexp.MustCompile(`\b(?:[Bb]earer|Basic|Authorization: \w+) ([\w+/=.~-]*[\dA-Z=][\w+/=.~-]{7,}|[\w+/=.~-]{7,}[\d=][\w+/=.~-]*)`),
		regexp.MustCompile(`\b(eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*|(?:AKIA|ASIA)[A-Z0-9]{16}|` +
			`(?:gh[pousr]_|github_pat_|glpat-|xox[abprs]-|hvs\.|sk_live_|sk-|AIza|sha256~)[\w-]{16,})`),
		regexp.MustCompile(`hooks\.slack\.com/services/([\w/]+)`),
		regexp.MustCompile(`https?://([^/\s:@]{16,})@`),
		regexp.MustCompile(`[\w.-]+:([^\s:@/]+)@tcp\(`),
		regexp.MustCompile(`\bcurl\b.* (?:-u|--user) ["']?[^\s:]+:([^\s"']+)`),
		regexp.MustCompile(`\bmysql\w*\b.* -p(\S+)`),
		// Some tools keep a compressed copy of a whole object in an annotation.
		regexp.MustCompile(`^(H4sI[\w+/=]+)$`),
	}
	// mayHoldCredential spares most texts all the patterns above.
	mayHoldCredential = []string{
		"pass", "pwd", "secret", "token", "cred", "key", "auth", "bearer", "basic", "eyj", "akia", "asia", "gh", "glpat-", "xox", "hvs.",
		"sk_", "sk-", "aiza", "sha256~", "hooks.slack", "@", "curl", "mysql", "h4si",
	}
	oneWord = regexp.MustCompile(`^[A-Za-z0-9+/_-]*[A-Za-z0-9]{20}[A-Za-z0-9+/_-]*=*$`)
)

func isCredentialName(name string) bool {
	return credentialName.MatchString(name) && !describingName.MatchString(name)
}

// looksGenerated is true of one word that no person chose. A hash or an identifier has letters of one case only.
func looksGenerated(value string) bool {
	const longest = 256
	return len(value) <= longest && oneWord.MatchString(value) && strings.ContainsAny(value, "0123456789") &&
		value != strings.ToLower(value) && value != strings.ToUpper(value)
}

// scrubber takes credentials out of objects and logs.
type scrubber struct {
	// values are the credentials that have been met. known redacts those that had been met at the last call of learn.
	values sets.Set[string]
	known  secretforms.Redactor
	// secretNames are not credentials, though they stand in fields such as passwordSecret.
	secretNames sets.Set[string]
	// changed has the fields of the current object from which something was taken.
	changed sets.Set[string]
}

func newScrubber() *scrubber {
	return &scrubber{values: sets.New[string](), known: secretforms.NewRedactor(nil), secretNames: sets.New[string]()}
}

func (s *scrubber) learn() { s.known = secretforms.NewRedactor(s.values.UnsortedList()) }

// remember passes over a plain word such as postgres, since taking that out everywhere would ruin the capture.
func (s *scrubber) remember(value string) {
	const shortest, longest = 8, 512
	if len(value) >= shortest && len(value) <= longest && strings.Trim(value, "abcdefghijklmnopqrstuvwxyz-") != "" {
		s.values.Insert(value)
	}
}

// object returns the names of the fields from which it took a credential.
func (s *scrubber) object(fields map[string]any) []string {
	s.changed = sets.New[string]()
	s.fields(fields, false)
	return sets.List(s.changed)
}

// structural fields hold names and schemas, which other objects and the API server depend on.
var structural = sets.New("labels", "matchLabels", "matchExpressions", "selector", "nodeSelector", "managedFields", "ownerReferences",
	"openAPIV3Schema", "imagePullSecrets", "involvedObject", "finalizers", "apiVersion", "kind", "name", "namespace", "image", "caBundle")

// freeForm fields hold whatever their author chose, under names of the author's own.
var freeForm = sets.New("data", "annotations", "env", "args", "command")

func (s *scrubber) fields(fields map[string]any, free bool) {
	switch fields["kind"] {
	case Secrets.Kind:
		s.secret(fields)
	case "ConfigMap":
		binary, _ := fields["binaryData"].(map[string]any)
		for key := range binary {
			binary[key] = ""
			s.changed.Insert(key)
		}
	}
	for key, value := range fields {
		name := key
		if variable, named := fields["name"].(string); named && key == "value" {
			name = variable
		}
		// A reference to another object has to survive, even if a Secret happens to hold that name.
		if free && key != "name" || !structural.Has(key) && !strings.HasSuffix(key, "Name") {
			fields[key] = s.value(name, value, free && key != "valueFrom" || freeForm.Has(key))
		}
	}
}

func (s *scrubber) secret(fields map[string]any) {
	metadata, _ := fields["metadata"].(map[string]any)
	annotations, _ := metadata["annotations"].(map[string]any)
	if name, named := metadata["name"].(string); named {
		s.secretNames.Insert(name)
	}
	data, _ := fields["data"].(map[string]any)
	for key, value := range data {
		encoded, _ := value.(string)
		decoded, _ := base64.StdEncoding.DecodeString(encoded) // An embedded Secret may have a template here.
		plain := strings.TrimSpace(string(decoded))
		if isCredentialName(key) || looksGenerated(plain) || !describingName.MatchString(key) && !strings.ContainsAny(plain, ".\n") {
			s.remember(plain)
		}
		maps.DeleteFunc(annotations, func(_ string, note any) bool {
			words, _ := note.(string)
			return len(plain) > 3 && key != "namespace" && (strings.Contains(words, encoded) || strings.Contains(words, plain))
		})
	}
	emptySecret(fields, func(string) bool { return false })
}

func (s *scrubber) value(name string, value any, free bool) any {
	switch v := value.(type) {
	case map[string]any:
		s.fields(v, free)
	case []any:
		// A flag's value may be the next argument.
		flag := ""
		for i, item := range v {
			itemName := name
			word, _ := item.(string)
			if isCredentialName(flag) && !strings.HasPrefix(word, "-") {
				itemName = flag
			}
			v[i], flag = s.value(itemName, item, free), ""
			if strings.HasPrefix(word, "-") && !strings.ContainsAny(word, "= ") {
				flag = word
			}
		}
	case string:
		scrubbed := s.setting(name, v, free)
		if scrubbed != v {
			s.changed.Insert(name)
		}
		return scrubbed
	}
	return value
}

func (s *scrubber) setting(name, value string, free bool) string {
	if s.isLiteral(value) && (isCredentialName(name) || free && (name == "KEY" || looksGenerated(value))) {
		s.remember(value)
		return secretforms.Mask
	}
	// kubectl's last-applied-configuration is a whole object.
	var inner map[string]any
	if strings.HasPrefix(value, "{") && utiljson.Unmarshal([]byte(value), &inner) == nil {
		before, _ := json.Marshal(inner) // It has just been JSON.
		s.fields(inner, false)
		if after, _ := json.Marshal(inner); !slices.Equal(before, after) {
			return string(after)
		}
		return value
	}
	return s.text(value)
}

func (s *scrubber) isLiteral(value string) bool {
	value = strings.Trim(value, "\\\"' \r\n")
	return !notLiteral.MatchString(value) && !s.secretNames.Has(value)
}

// text takes credentials out of a file of settings, a command line or a log.
func (s *scrubber) text(words string) string {
	words = s.known.Text(words)
	lower := strings.ToLower(words)
	if !slices.ContainsFunc(mayHoldCredential, func(sign string) bool { return strings.Contains(lower, sign) }) {
		return words
	}
	for _, pattern := range telltales {
		words = s.mask(pattern, words, func(string) bool { return true })
	}
	for _, pattern := range settings {
		words = s.mask(pattern, words, isCredentialName)
	}
	return words
}

// mask replaces the pattern's last group, where its first group passes the test. It keeps the value's quotes.
func (s *scrubber) mask(pattern *regexp.Regexp, words string, named func(string) bool) string {
	var out strings.Builder
	done := 0
	for _, at := range pattern.FindAllStringSubmatchIndex(words, -1) {
		start, end := at[len(at)-2], at[len(at)-1]
		value := strings.Trim(words[start:end], `\"'`)
		if !named(words[at[2]:at[3]]) || !s.isLiteral(value) {
			continue
		}
		s.remember(value)
		start += strings.Index(words[start:end], value)
		out.WriteString(words[done:start] + secretforms.Mask)
		done = start + len(value)
	}
	return out.String() + words[done:]
}
