// Package secretforms lists the ways in which other programs print a secret, so that each can be redacted.
package secretforms

import (
	"encoding/base64"
	"encoding/json"
	"net/url"
	"regexp"
	"strconv"
	"strings"
)

// shortestBase64 is the least length of a form that will not turn up in ordinary text. Every form of a 6-byte secret has it.
const shortestBase64 = 7

// Base64 lists a secret's own encoding, and what stays of it inside a longer one, such as that of "user:password".
// It leaves out the forms that are too short to be told from a part of a word, so the others can be redacted wherever they stand.
func Base64(secret string) (forms []string) {
	own := base64.StdEncoding.EncodeToString([]byte(secret))
	if len(own) >= shortestBase64 {
		forms = append(forms, own)
	}
	for offset := range 3 {
		encoded := base64.StdEncoding.EncodeToString(append(make([]byte, offset), secret...))
		// Each character holds six bits. Those at the two ends share theirs with the neighbouring text.
		first, end := (offset*8+5)/6, (offset+len(secret))*8/6
		if end-first >= shortestBase64 {
			forms = append(forms, encoded[first:end])
		}
	}
	return forms
}

// percentEscape is a byte in a URL. Some clients write its digits in lower case.
var percentEscape = regexp.MustCompile(`%[0-9A-F]{2}`)

// Escaped lists one line of a secret as it is, and as it is escaped for JSON, for a URL, and by a shell under set -x.
func Escaped(line string) []string {
	unquote := func(quoted string) string { return quoted[1 : len(quoted)-1] }
	// Go's encoder also escapes <, > and &, which the others leave alone.
	marshalled, _ := json.Marshal(line) // A string always marshals.
	inJSON, query := unquote(string(marshalled)), url.QueryEscape(line)
	return []string{
		line, inJSON, unquote(strconv.Quote(line)),
		// JSON inside a JSON string, as in kubectl's last-applied-configuration, is escaped twice.
		unquote(strconv.Quote(inJSON)), unquote(strconv.Quote(unquote(strconv.Quote(line)))),
		query, strings.ReplaceAll(query, "+", "%20"), url.User(line).String(), percentEscape.ReplaceAllStringFunc(query, strings.ToLower),
		strings.ReplaceAll(line, "'", `'\''`),
	}
}
