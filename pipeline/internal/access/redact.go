package access

import (
	"cmp"
	"encoding/json"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

// A secret shorter than this could be a part of an ordinary word, so it is taken out only where it stands alone.
const shortSecret = 8

// A secret shorter than this is a word such as "a" or "no". Taking it out would garble every message, and so give it away.
const tinySecret = 3

// hide notes secrets, in each form in which another system may repeat them.
func (s *Systems) hide(secrets ...string) {
	for _, secret := range secrets {
		if len(secret) < tinySecret {
			continue
		}
		asJSON, _ := json.Marshal(secret) // A string always encodes.
		s.secrets = append(s.secrets, secret, unquoted(string(asJSON)), unquoted(strconv.Quote(secret)),
			url.QueryEscape(secret), url.PathEscape(secret), strings.TrimPrefix(url.UserPassword("", secret).String(), ":"),
			text.Word(secret), strings.ReplaceAll(secret, "'", `'\''`), strings.ReplaceAll(secret, "'", `'"'"'`))
	}
	// The longest go first, since one secret may hold another.
	slices.SortFunc(s.secrets, func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) })
	s.secrets = slices.Compact(s.secrets)
}

func unquoted(quoted string) string { return quoted[1 : len(quoted)-1] }

// Redact takes the target's secrets out of words that came from another system.
func (s *Systems) Redact(words string) string {
	for _, secret := range s.secrets {
		var out strings.Builder
		for {
			before, after, found := strings.Cut(words, secret)
			out.WriteString(before)
			if !found {
				break
			}
			if len(secret) < shortSecret && insideWord(out.String(), after) {
				out.WriteString(secret)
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
