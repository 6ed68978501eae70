// Package secretforms lists the ways in which other programs print a secret, so that each can be redacted.
package secretforms

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf16"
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

var (
	percentEscape = regexp.MustCompile(`%[0-9A-F]{2}`)
	notASCII      = regexp.MustCompile(`[^\x00-\x7f]`)
	// bashSpecial are the characters before which bash's printf %q puts a backslash.
	bashSpecial = regexp.MustCompile("[ !\"$&'()*,;<>?\\[\\\\\\]^`{|}]")
	// doubleQuoteSpecial are those that need one between double quotes, as export -p prints them.
	doubleQuoteSpecial = regexp.MustCompile("[\"$\\\\`]")
)

// Escaped lists one line of a secret as it is, and as the common tools escape it for JSON, a URL or a shell.
func Escaped(line string) []string {
	forms := []string{line}
	forms = append(forms, jsonForms(line)...)
	forms = append(forms, urlForms(line)...)
	return append(forms, shellForms(line)...)
}

func jsonForms(line string) []string {
	unquote := func(quoted string) string { return quoted[1 : len(quoted)-1] }
	marshalled, _ := json.Marshal(line) // A string always marshals.
	// Go's encoder also escapes <, > and &. Python's escapes what is not ASCII, and PHP's escapes slashes.
	byGo, plain := unquote(string(marshalled)), unquote(strconv.Quote(line))
	ascii := notASCII.ReplaceAllStringFunc(plain, func(character string) (escaped string) {
		for _, unit := range utf16.Encode([]rune(character)) {
			escaped += fmt.Sprintf(`\u%04x`, unit)
		}
		return escaped
	})
	// JSON inside a JSON string, as in kubectl's last-applied-configuration, is escaped twice.
	return []string{byGo, plain, ascii, strings.ReplaceAll(ascii, "/", `\/`), unquote(strconv.Quote(byGo)), unquote(strconv.Quote(plain))}
}

func urlForms(line string) (forms []string) {
	query := url.QueryEscape(line)
	strict := strings.ReplaceAll(query, "+", "%20")
	// Python's quote leaves slashes alone, and JavaScript's encodeURIComponent leaves some other signs.
	byPython := strings.ReplaceAll(strict, "%2F", "/")
	byJavaScript := strings.NewReplacer("%21", "!", "%27", "'", "%28", "(", "%29", ")", "%2A", "*").Replace(strict)
	for _, form := range []string{query, strict, byPython, byJavaScript, url.PathEscape(line), url.User(line).String()} {
		forms = append(forms, form, percentEscape.ReplaceAllStringFunc(form, strings.ToLower))
	}
	return forms
}

func shellForms(line string) []string {
	return []string{
		strings.ReplaceAll(line, "'", `'\''`),
		strings.ReplaceAll(line, "'", `'"'"'`),
		// YAML doubles a single quote.
		strings.ReplaceAll(line, "'", "''"),
		bashSpecial.ReplaceAllString(line, `\$0`),
		doubleQuoteSpecial.ReplaceAllString(line, `\$0`),
	}
}
