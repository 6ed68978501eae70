package access

import (
	"cmp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/relapse-harness/relapse/internal/plumbing/secretforms"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

// A secret shorter than this could be a part of an ordinary word, so it is taken out only where it stands alone.
const shortSecret = 8

// A secret shorter than this is a word such as "a" or "no". Taking it out would garble every message, and so give it away.
const tinySecret = 3

// secretForm is one way in which a secret can be printed.
type secretForm struct {
	text string
	// onlyAlone spares the text where it is a part of a word.
	onlyAlone bool
}

// hide notes secrets, in each form in which another system may repeat them.
func (s *Systems) hide(secrets ...string) {
	for _, secret := range secrets {
		if len(secret) < tinySecret {
			continue
		}
		// text.Word is how heal's own commands quote a value.
		for _, form := range append(secretforms.Escaped(secret), text.Word(secret)) {
			s.secrets = append(s.secrets, secretForm{text: form, onlyAlone: len(form) < shortSecret})
		}
		for _, form := range secretforms.Base64(secret) {
			s.secrets = append(s.secrets, secretForm{text: form})
		}
	}
	// The longest go first, since one secret may hold another.
	slices.SortFunc(s.secrets, func(a, b secretForm) int { return cmp.Or(len(b.text)-len(a.text), strings.Compare(a.text, b.text)) })
	s.secrets = slices.Compact(s.secrets)
}

// Redact takes the target's secrets out of words that came from another system.
func (s *Systems) Redact(words string) string {
	for _, secret := range s.secrets {
		var out strings.Builder
		for {
			before, after, found := strings.Cut(words, secret.text)
			out.WriteString(before)
			if !found {
				break
			}
			if secret.onlyAlone && insideWord(out.String(), after) {
				out.WriteString(secret.text)
			} else {
				out.WriteString("[redacted]")
			}
			words = after
		}
		words = out.String()
	}
	return words
}

func insideWord(before, after string) bool {
	last, _ := utf8.DecodeLastRuneInString(before)
	next, _ := utf8.DecodeRuneInString(after)
	return unicode.IsLetter(last) || unicode.IsDigit(last) || unicode.IsLetter(next) || unicode.IsDigit(next)
}
