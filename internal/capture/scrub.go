package capture

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/relapse-harness/relapse/internal/plumbing/secretforms"
)

// Nothing marks a value as a credential, so this file goes by its name, by its look, and by the values of the cluster's Secrets.

const (
	credentialWords = `passw(?:or)?d|passphrase|secret|token|credential|creds|` +
		`(?:api|access|private|license|licence|encryption|signing|master|account|shared|routing|service|client|auth)[-_.]?key`
	// settingName is a name in a text that may be a credential's. isCredentialName decides.
	settingName = `[\w.-]*(?i:passw|pass\b|passphrase|pwd|secret|token|cred|key|auth)[\w.-]*`
	// settingValue is quoted, or ends where a shell, a URL or JSON would end it. The second half of == is no value.
	settingValue = `(\\"[^"\n]*\\"|"(?:[^"\\\n]|\\.)*"|'[^'\n]*'|[^\s"'&;{\[|>=][^\s"'&;]*)`
)

var (
	credentialName = regexp.MustCompile(`(?i)` + credentialWords +
		`|(^|[-_./])(pass|pwd|auth|authorization|pat|dsn)$|(require|bind|db)pass|[-_.]key$|(?-i:[a-z](Pass|Pwd))$`)
	// Each member of a field that has a collectionName is a credential, whatever it is called.
	collectionName = regexp.MustCompile(`(?i)(passwords|tokens|(api|access)[-_.]?keys)$`)
	// describingName says where a credential is, or how it is handled.
	describingName = regexp.MustCompile(`(?i)(names?|namespaces?|refs?|file|path|dir|method|type|mode|ttl|timeout|url|uri|endpoint|policy|` +
		`enabled?|seconds|duration|audiences?|issuer|length|version|provider|selector|source|uid|(topology|label|cache|partition|public).key)$`)
	// notLiteral is a switch, or stands for a value that is kept elsewhere.
	notLiteral = regexp.MustCompile(`^(?i:|true|false|null|none|yes|no|on|off|bearer|basic|\[redacted\]|\$\(\w+\)|\$\{[^}]*\}|\{\{.*|` +
		`(?-i:\$[A-Z_]+)|/(etc|var|run|tmp|mnt|opt|home|secrets?|vault)/\S*)$`)

	// Each of settings has a name and a value.
	settings = []*regexp.Regexp{
		regexp.MustCompile(`name"?:[ \t]*["']?(` + settingName + `)["']?,?\s+"?value"?:[ \t]*` + settingValue),
		regexp.MustCompile(`(?m)^[ \t-]*(` + settingName + `)(?::| =)[ \t]+([^\s"'{\[|>].*)`),
		regexp.MustCompile(`(?:^|\s)--?(` + settingName + `)[ \t]+([^\s-]\S*)`),
		regexp.MustCompile(`(?m)^[ \t]*(` + settingName + `)[ \t]+([^\s:={]\S*)[ \t]*$`),
		regexp.MustCompile(`<(` + settingName + `)>([^<]+)</`),
	}
	// wholeValues are settings with an argument or a line to themselves, which can hold an & or a semicolon. Java's can hold a space.
	wholeValues = []*regexp.Regexp{
		regexp.MustCompile(`(?m)^[ \t-]*(` + settingName + `)=([^\s"'&;{\[|>=]\S*)[ \t\r]*$`),
		regexp.MustCompile(`(?m)^[ \t]*(\w[\w-]*\.` + settingName + `)=([^\s"'{\[].*)`),
	}
	// blockStart has a name, and the indentation of a value that takes several lines of YAML.
	blockStart = regexp.MustCompile(`(` + settingName + `)(?:["']?\s+value)?[ \t]*:[ \t]+[|>][-+]?[ \t\r]*\n([ \t]+)`)
	// assignment and assigned are apart, so that the value of an ordinary setting is searched too.
	assignment = regexp.MustCompile(`(` + settingName + `)\\?["']?[ \t]*(?:=>|:=|[:=])[ \t]*`)
	assigned   = regexp.MustCompile(`^` + settingValue)
	// Each of telltales has one group, which is a credential whatever it is called.
	telltales = []*regexp.Regexp{
		regexp.MustCompile(`(?s)(-----BEGIN [A-Z ]*PRIVATE KEY.*?(?:-----END [A-Z ]+-----|$))`),
		regexp.MustCompile(`\b(?:[Bb]earer|Basic) ([\w+/=.~-]*[\dA-Z=][\w+/=.~-]{7,}|[\w+/=.~-]{7,}[\d=][\w+/=.~-]*)`),
		regexp.MustCompile(`\b(?:Authorization: \w+|(?i:authorization["']?[:=] ?["']?(?:bearer|basic|token))) ([\w+/=.~-]+)`),
		regexp.MustCompile(`\b(eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*|(?:AKIA|ASIA)[A-Z0-9]{16}|` +
			`(?:gh[pousr]_|github_pat_|glpat-|xox[abprs]-|hvs\.|sk_live_|sk-|AIza|sha256~)[\w-]{16,})`),
		regexp.MustCompile(`hooks\.slack\.com/services/([\w/]+)`),
		regexp.MustCompile(`https?://([^/\s:@]{16,})@`),
		regexp.MustCompile(`[\w.-]+:([^\s:@/]+)@tcp\(`),
	}
	// Each of logins is a command line, whose one group is a password that follows a flag of one letter.
	logins = []*regexp.Regexp{
		regexp.MustCompile(`\bcurl\b.* (?:-u|--user) ["']?[^\s:]+:([^\s"']+)`),
		regexp.MustCompile(`\bmysql\w*\b.* -p(\S+)`),
		regexp.MustCompile(`\bredis-cli\b.* -a (\S+)`),
	}
	// A text that has the manifest of a Secret also has secretData.
	secretManifest = regexp.MustCompile(`\bkind"?: *["']?Secret\b`)
	secretData     = []*regexp.Regexp{
		regexp.MustCompile(`\b(?:data|stringData):[ \t\r]*\n[ \t]+(\S.*(?:\n[ \t]+.*)*)`),
		regexp.MustCompile(`\b(?:data|stringData)"?:\s*\{([^}]+)\}`),
	}
	inBase64  = regexp.MustCompile(`([A-Za-z0-9+/]{20,}=*)`)
	inDataURL = regexp.MustCompile(`\bdata:[\w/;=+-]*,([^\s"]*%[^\s"]+)`)
	// mayHoldCredential spares most texts all the patterns above.
	mayHoldCredential = []string{
		"pass", "pwd", "secret", "token", "cred", "key", "auth", "bearer", "basic", "eyj", "akia", "asia", "gh", "glpat-", "xox", "hvs.",
		"sk_", "sk-", "aiza", "sha256~", "hooks.slack", "@", "curl", "mysql", "redis-cli",
	}
	// identifier is a text that may be a name, a key or a path, which the API server validates.
	identifier = regexp.MustCompile(`^[\w./-]*$`)
	keyName    = regexp.MustCompile(`^[A-Za-z_.-]+$`)
	oneWord    = regexp.MustCompile(`^[A-Za-z0-9+/_-]*[A-Za-z0-9]{20}[A-Za-z0-9+/_-]*=*$`)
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
	// secretValues and ofSecrets are the same for those that a Secret holds. No other is sure enough to be taken out of
	// Kubernetes' own identifiers, without which an object does not load.
	secretValues sets.Set[string]
	ofSecrets    secretforms.Redactor
	// vagueValues and vague are the same for those that are not distinctive.
	vagueValues sets.Set[string]
	vague       secretforms.Redactor
	// custom says that the current object is a custom resource.
	custom bool
	// secretNames are not credentials, though they stand in fields such as passwordSecret.
	secretNames sets.Set[string]
	// changed has the fields of the current object from which something was taken.
	changed sets.Set[string]
}

func newScrubber() *scrubber {
	s := &scrubber{
		values: sets.New[string](), secretValues: sets.New[string](), vagueValues: sets.New[string](),
		secretNames: sets.New[string](), changed: sets.New[string](),
	}
	s.learn()
	return s
}

func (s *scrubber) learn() {
	s.known, s.vague = secretforms.NewRedactor(s.values.UnsortedList()), secretforms.NewRedactor(s.vagueValues.UnsortedList())
	s.ofSecrets = secretforms.NewRedactor(s.secretValues.Intersection(s.values).UnsortedList())
}

// isDistinctive is false for a value such as postgres, a number or a whole file, which can also stand where it is no credential.
func isDistinctive(value string) bool {
	const shortest, longest = 8, 512
	return len(value) >= shortest && len(value) <= longest &&
		strings.Trim(value, "abcdefghijklmnopqrstuvwxyz-") != "" && strings.Trim(value, "0123456789") != ""
}

func (s *scrubber) remember(value string) {
	if isDistinctive(value) {
		s.values.Insert(value)
	} else {
		s.vagueValues.Insert(value)
	}
}

// object returns the names of the fields from which it took a credential.
func (s *scrubber) object(fields map[string]any) []string {
	group := (&unstructured.Unstructured{Object: fields}).GroupVersionKind().Group
	s.changed = sets.New[string]()
	s.custom = !scheme.Scheme.IsGroupRegistered(group) && group != Definitions.Group && group != APIServices.Group
	s.fields("", fields, false)
	return sets.List(s.changed)
}

// structural fields hold names, schemas and a quota's numbers, which other objects and the API server depend on.
var structural = sets.New("labels", "matchLabels", "matchExpressions", "selector", "nodeSelector", "managedFields", "ownerReferences",
	"openAPIV3Schema", "involvedObject", "finalizers", "hard", "used")

// naming fields are structural where they hold text. In a chart's values, an image may hold its registry's login.
var naming = sets.New("apiVersion", "kind", "name", "namespace", "image", "caBundle")

// freeForm fields hold whatever their author chose, under names of the author's own.
var freeForm = sets.New("data", "annotations", "env", "args", "command", "httpHeaders", "parameters", "volumeAttributes")

func (s *scrubber) fields(parent string, fields map[string]any, free bool) {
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
		if key == "value" {
			name = cmp.Or(parent, key)
			if variable, named := fields["name"].(string); named {
				name = variable
			}
		}
		if collectionName.MatchString(parent) && (key == "value" || fields["name"] == nil && !describingName.MatchString(key)) {
			name = parent
		}
		_, isText := value.(string)
		isReference := isText && (naming.Has(key) || strings.HasSuffix(key, "Name"))
		// A reference to another object has to survive, even if a Secret happens to hold that name.
		if free && key != "name" || !structural.Has(key) && !isReference {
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
		mayBeOne := looksGenerated(plain) || !describingName.MatchString(key) && !strings.ContainsAny(plain, ".\n")
		if isCredentialName(key) || mayBeOne && isDistinctive(plain) {
			s.remember(plain)
			s.secretValues.Insert(plain)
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
		s.fields(name, v, free)
	case []any:
		if name == "command" || name == "args" {
			s.commandLine(name, v)
		}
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
	case int64, float64:
		// The mask would not pass for a number in the object's schema.
		if digits, _ := json.Marshal(v); isCredentialName(name) && string(digits) != "0" { // It has just been JSON.
			s.remember(string(digits))
			s.changed.Insert(name)
			return int64(0)
		}
	}
	return value
}

// commandLine finds a login whose program and password are separate arguments, as in a probe.
func (s *scrubber) commandLine(name string, arguments []any) {
	line := fmt.Sprintln(arguments...)
	for _, pattern := range logins {
		match := pattern.FindStringSubmatch(line)
		if match == nil || !s.isLiteral(match[1]) {
			continue
		}
		for i, argument := range arguments {
			word, _ := argument.(string)
			if flag, found := strings.CutSuffix(word, match[1]); found && !strings.Contains(flag, " ") {
				arguments[i] = flag + secretforms.Mask
				s.changed.Insert(name)
			}
		}
	}
}

// namesAKey is true of a reference such as secretKey: DB_PASSWORD. Its value is how other credentials are recognised.
func namesAKey(name, value string) bool {
	return strings.HasSuffix(strings.ToLower(name), "key") && keyName.MatchString(value) && isCredentialName(value)
}

func (s *scrubber) setting(name, value string, free bool) string {
	if s.isLiteral(value) && (isCredentialName(name) || free && (name == "KEY" || looksGenerated(value))) {
		if !namesAKey(name, value) {
			s.remember(value)
		}
		return secretforms.Mask
	}
	// kubectl's last-applied-configuration is a whole object.
	var inner map[string]any
	if strings.HasPrefix(value, "{") && utiljson.Unmarshal([]byte(value), &inner) == nil {
		before, _ := json.Marshal(inner) // It has just been JSON.
		s.fields(name, inner, false)
		if after, _ := json.Marshal(inner); !slices.Equal(before, after) {
			return string(after)
		}
		return value
	}
	if !free && !s.custom && identifier.MatchString(value) {
		return s.recognised(s.ofSecrets.Text(value))
	}
	return s.text(value)
}

func (s *scrubber) isLiteral(value string) bool {
	value = strings.Trim(value, "\\\"' \r\n")
	return !notLiteral.MatchString(value) && !s.secretNames.Has(value)
}

// text takes credentials out of a file of settings, a command line or a log.
// The vague values go last, since one of them may be the very word by which another credential is recognised.
func (s *scrubber) text(words string) string { return s.vague.Text(s.recognised(s.known.Text(words))) }

func (s *scrubber) recognised(words string) string {
	words = s.mask(words, matches(inBase64, words), s.hidesInBase64)
	if strings.Contains(words, "data:") {
		words = s.mask(words, matches(inDataURL, words), s.hidesInURL)
	}
	lower := strings.ToLower(words)
	if !slices.ContainsFunc(mayHoldCredential, func(sign string) bool { return strings.Contains(lower, sign) }) {
		return words
	}
	certain := slices.Concat(telltales, logins)
	if secretManifest.MatchString(words) {
		certain = slices.Concat(secretData, certain)
	}
	for _, pattern := range certain {
		words = s.mask(words, matches(pattern, words), func(string) bool { return true })
	}
	words = s.mask(words, blocks(words), isCredentialName)
	for _, pattern := range settings {
		words = s.mask(words, matches(pattern, words), isCredentialName)
	}
	// The credential may be only the first part of a whole value, so that part is remembered too.
	s.mask(words, assignments(words), isCredentialName)
	for _, pattern := range wholeValues {
		words = s.mask(words, matches(pattern, words), isCredentialName)
	}
	return s.mask(words, assignments(words), isCredentialName)
}

// hidesInBase64 is also true of gzip and zip, in which some tools keep a copy of a whole object.
func (s *scrubber) hidesInBase64(encoded string) bool {
	decoded, _ := base64.RawStdEncoding.DecodeString(strings.TrimRight(encoded, "=")) // What is no base64 gives no text.
	plain := string(decoded)
	return strings.HasPrefix(plain, "\x1f\x8b\x08") || strings.HasPrefix(plain, "PK\x03\x04") || s.hides(plain)
}

func (s *scrubber) hidesInURL(encoded string) bool {
	plain, err := url.PathUnescape(encoded)
	return err == nil && s.hides(plain)
}

func (s *scrubber) hides(plain string) bool {
	return utf8.ValidString(plain) && (s.setting("", plain, false) != plain || s.vague.Text(plain) != plain)
}

func matches(pattern *regexp.Regexp, words string) [][]int {
	return pattern.FindAllStringSubmatchIndex(words, -1)
}

// assignments finds each name=value that is named like a credential, as matches with those two groups.
func assignments(words string) (found [][]int) {
	done := 0
	for _, at := range matches(assignment, words) {
		if at[0] < done || !isCredentialName(words[at[2]:at[3]]) {
			continue
		}
		if value := assigned.FindStringIndex(words[at[1]:]); value != nil {
			done = at[1] + value[1]
			found = append(found, []int{at[0], done, at[2], at[3], at[1], done})
		}
	}
	return found
}

// blocks finds each block of YAML that is named like a credential, in the form that assignments has.
func blocks(words string) (found [][]int) {
	done := 0
	for _, at := range matches(blockStart, words) {
		if at[0] < done || !isCredentialName(words[at[2]:at[3]]) {
			continue
		}
		end, indentation := at[4], words[at[4]:at[5]]
		for line := range strings.Lines(words[end:]) {
			if !strings.HasPrefix(line, indentation) && strings.TrimSpace(line) != "" {
				break
			}
			end += len(line)
		}
		done = at[5] + len(strings.TrimRight(words[at[5]:end], " \r\n"))
		found = append(found, []int{at[0], done, at[2], at[3], at[5], done})
	}
	return found
}

// mask replaces the last group of each match whose first group passes the test. It keeps the value's quotes.
func (s *scrubber) mask(words string, found [][]int, named func(string) bool) string {
	var out strings.Builder
	done := 0
	for _, at := range found {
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
