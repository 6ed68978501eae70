package remediation

import (
	"net/url"
	"os"
	"regexp"
	"strings"
)

// Nothing marks a variable as secret, so this file goes by its name and by the look of its value.
var (
	secretName = regexp.MustCompile(`(?i)token|secret|passw|passphrase|cred|key|(^|_)(auth|pass|pat|cookie)($|_)|_pwd$`)
	// describingName holds a word such as "default" or "kubernetes", which must stay readable elsewhere in a report.
	describingName = regexp.MustCompile(`(?i)(_(name|namespace|file|path|dir|method|type|mode|ttl|timeout)|key(space|board|map|ring))$`)
	// revisionName holds a hash that looks generated, and is public.
	revisionName = regexp.MustCompile(`(?i)_(sha|commit|digest|revision)$`)
	// embeddedSecret finds the login in a URL, a parameter such as token=… in a query or a command line, and such a field in JSON.
	embeddedSecret = regexp.MustCompile(`(?i)://[^/\s:@]*:(\S+)@|https?://([^/\s:@]+)@|://([^/\s:@]{16,})@|` +
		`(?:token|secret|passw|key|sig)\w*=["']?([^\s&;"'$]+)|(?:token|secret|passw|key)\w*"\s*:\s*"([^"]+)"`)
	word = regexp.MustCompile(`[\w+=-]{20,}`)
	// generated is a part of a word that no person chose: a long run of letters and digits, or the end of a UUID.
	generated = regexp.MustCompile(`[A-Za-z0-9]{16,}|-[0-9a-f]{4}-[0-9a-f]{12}`)
)

// secretsIn finds the credentials in a text, whatever it is called.
func secretsIn(text string) (secrets []string) {
	for _, match := range embeddedSecret.FindAllStringSubmatch(text, -1) {
		secret := strings.Join(match[1:], "")
		decoded, _ := url.PathUnescape(secret)
		secrets = append(secrets, secret, decoded)
	}
	if strings.HasPrefix(text, "/") {
		return secrets
	}
	for _, candidate := range word.FindAllString(text, -1) {
		part := generated.FindString(candidate)
		if strings.ContainsAny(part, "0123456789") && strings.ToUpper(part) != strings.ToLower(part) {
			secrets = append(secrets, candidate)
		}
	}
	return secrets
}

func secretsOf(setting string) []string {
	name, value, _ := strings.Cut(setting, "=")
	if secretName.MatchString(name) {
		// A script may take the secret out of "Bearer SECRET" or USER:SECRET.
		return append(secretsIn(value), value, value[strings.LastIndexAny(value, " :")+1:])
	}
	return secretsIn(value)
}

// HoldsSecret reports whether the value of a KEY=VALUE setting must stay out of reports.
func HoldsSecret(setting string) bool { return len(secretsOf(setting)) > 0 }

// Secrets are the credentials that a remediation with these settings is given, or inherits from this process.
func Secrets(settings []string) (secrets []string) {
	for _, entry := range os.Environ() {
		switch name, value, _ := strings.Cut(entry, "="); {
		case revisionName.MatchString(name) && !secretName.MatchString(name):
		case describingName.MatchString(name):
			secrets = append(secrets, secretsIn(value)...)
		default:
			secrets = append(secrets, secretsOf(entry)...)
		}
	}
	for _, setting := range settings {
		secrets = append(secrets, secretsOf(setting)...)
	}
	return secrets
}
