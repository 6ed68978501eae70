package secretforms

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

const (
	// Mask stands in the place of a secret.
	Mask = "[redacted]"
	// shortestSecret is the least length at which a secret can be told from an ordinary word, such as "false".
	shortestSecret = 6
)

// Redactor takes credentials out of text.
type Redactor struct{ replacer *strings.Replacer }

// NewRedactor knows each secret as it is, in base64, and escaped for JSON, a URL or a shell.
// A secret of several lines, such as a PEM key, is known line by line.
func NewRedactor(secrets []string) Redactor {
	var forms []string
	for _, secret := range secrets {
		if len(secret) < shortestSecret {
			continue
		}
		forms = append(forms, Base64(secret)...)
		for line := range strings.Lines(secret) {
			line = strings.TrimSpace(line)
			if len(line) >= shortestSecret && !strings.HasPrefix(line, "-----") {
				forms = append(forms, Escaped(line)...)
			}
		}
	}
	// The first form that matches wins, and one secret can begin with another.
	slices.SortFunc(forms, func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) })
	var pairs []string
	for _, form := range slices.Compact(forms) {
		pairs = append(pairs, form, Mask)
	}
	return Redactor{strings.NewReplacer(pairs...)}
}

// passwordInURL leaves alone a variable that stands for the password.
var passwordInURL = regexp.MustCompile(`(://[^/\s:@]*:)[^\s/$"'][^\s/"']*@`)

// Text redacts a string. A password in a URL is taken out even if it is not a known secret.
func (r Redactor) Text(s string) string {
	return passwordInURL.ReplaceAllString(r.replacer.Replace(s), "${1}"+Mask+"@")
}
