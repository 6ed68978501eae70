package remediation

import (
	"net/url"
	"os"
	"regexp"
	"strings"
)

// Nothing marks a variable as secret, so this file goes by its name and by the look of its value.
var (
	secretName = regexp.MustCompile(`(?i)token|secret|passw|passphrase|credential|key|(^|_)(auth|pass|pat|cookie)($|_)|_pwd$`)
	// describingName holds a word such as "default" or "kubernetes", which must stay readable elsewhere in a report.
	describingName = regexp.MustCompile(`(?i)_(name|namespace|file|path|dir|method|type)$`)
	// embeddedSecret finds a password in a URL, and a parameter such as token=… in a query, a connection string or a command line.
	embeddedSecret = regexp.MustCompile(`(?i)://[^/\s:@]*:(\S+)@|://([^/\s:@]{16,})@|(?:token|secret|passw|key|sig)\w*=["']?([^\s&;"'$]+)`)
	word           = regexp.MustCompile(`[\w+=-]{20,}`)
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
		return append(secretsIn(value), value)
	}
	return secretsIn(value)
}

// HoldsSecret reports whether the value of a KEY=VALUE setting must stay out of reports.
func HoldsSecret(setting string) bool { return len(secretsOf(setting)) > 0 }

// Secrets are the credentials that a remediation with these settings is given, or inherits from this process.
func Secrets(settings []string) (secrets []string) {
	for _, entry := range os.Environ() {
		if name, value, _ := strings.Cut(entry, "="); describingName.MatchString(name) {
			secrets = append(secrets, secretsIn(value)...)
		} else {
			secrets = append(secrets, secretsOf(entry)...)
		}
	}
	for _, setting := range settings {
		secrets = append(secrets, secretsOf(setting)...)
	}
	return secrets
}
