package scenariofile

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/internal/protocol/fixture"
)

const (
	keyText = `[\w./-]+`
	// keyPlace matches KEY as the key of a mapping. The YAML or JSON may be the file's own, or text in a manifest or a command.
	keyPlace = `(?m:^[ \t-]*|[{,][ \t]*)(?:(KEY):\s|"(KEY)":|'(KEY)':)`
	// keyUse matches KEY where a command, a selector or an expression refers to a key, or a script to a variable of that name.
	keyUse = `\bKEY!?=|\$\{?KEY\b|(?:[lL]abels|annotations|data)(?:\.\??|\[\??['"])KEY\b|\bkey: ['"]?KEY\b`
)

var anyKey = regexp.MustCompile(strings.ReplaceAll(keyPlace, "KEY", keyText))

// keys are those of every mapping in the file and in the files that it names. The workload step adds the label app.
func (src *source) keys() map[string]bool {
	keys := map[string]bool{"app": true}
	for _, content := range append(slices.Collect(maps.Values(src.included)), string(src.data)) {
		for _, match := range anyKey.FindAllStringSubmatch(content, -1) {
			keys[strings.Join(match[1:], "")] = true
		}
	}
	return keys
}

func unchanged(content string) string { return content }

// renamer replaces the names wherever they stand as words, except in keys and in the names of relapse's own images.
func (src *source) renamer(site harness.Site) func(string) string {
	names := src.published.Names
	replacements := map[string]string{}
	for _, name := range names {
		replacements[name] = site.Name(name)
	}
	if len(replacements) == 0 {
		return unchanged
	}
	longestFirst := func(a, b string) int { return len(b) - len(a) }
	words := `\b(?:` + strings.Join(slices.SortedFunc(slices.Values(names), longestFirst), "|") + `)\b`
	hasName := regexp.MustCompile(words)
	// Whatever these match is left as it is.
	kept := []string{regexp.QuoteMeta(fixture.Registry) + `[\w.-]+`}
	for _, key := range slices.SortedFunc(maps.Keys(src.keys()), longestFirst) {
		if replacements[key] != "" {
			kept = append(kept, strings.ReplaceAll(keyPlace+"|"+keyUse, "KEY", key))
		} else if hasName.MatchString(key) {
			kept = append(kept, regexp.QuoteMeta(key)+`\b`)
		}
	}
	pattern := regexp.MustCompile(strings.Join(append(kept, words), "|"))
	// Of two matches that begin together, a key such as app.kubernetes.io/name must win over the name in it.
	pattern.Longest()
	return func(content string) string {
		return pattern.ReplaceAllStringFunc(content, func(match string) string {
			if replacement, isName := replacements[match]; isName {
				return replacement
			}
			return match
		})
	}
}
