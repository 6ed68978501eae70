package dns

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/coredns/corefile-migration/migration"

	"github.com/relapse-harness/relapse/pipeline/internal/rule"
)

// refusedWord finds the plugin or option in CoreDNS's complaint.
var refusedWord = regexp.MustCompile(`(?i)unknown (?:property|directive) '([^']+)'`)

// modernise takes out of a Corefile what CoreDNS has dropped. It does so for every such line, as CoreDNS reports only the first.
// The result is empty if the complaint is about something else. whole is true if the whole file had to be written anew.
func modernise(source, complaint string) (edited string, whole bool) {
	versions := migration.ValidVersions()
	oldest, newest := versions[0], versions[len(versions)-1]
	refused := refusedWord.FindStringSubmatch(complaint)
	isRefused := func(n migration.Notice) bool { return refused != nil && cmp.Or(n.Option, n.Plugin) == refused[1] }
	notices := dropped(oldest, newest, source)
	if !slices.ContainsFunc(notices, isRefused) {
		return "", false
	}
	edited = editLines(source, notices)
	if len(dropped(oldest, newest, edited)) == 0 {
		return edited, false
	}
	migrated, err := migration.Migrate(oldest, newest, source, false)
	if err != nil {
		return "", false
	}
	return migrated, true
}

// dropped lists what a Corefile has that CoreDNS has removed. A file that cannot be parsed has nothing that can be migrated.
func dropped(from, to, source string) []migration.Notice {
	notices, _ := migration.Deprecated(from, to, source)
	return rule.Where(notices, func(n migration.Notice) bool { return n.Severity == migration.SevRemoved })
}

// editLines changes only whole lines that open no block, so that the site's layout and comments are kept.
func editLines(source string, notices []migration.Notice) string {
	var edited strings.Builder
	// blocks has the first word of each block that is open: the server's, and then the plugin's.
	var blocks []string
	for line := range strings.Lines(source) {
		code, _, _ := strings.Cut(line, "#")
		words := strings.Fields(code)
		switch {
		case len(words) == 0:
		case strings.HasSuffix(words[len(words)-1], "{"):
			blocks = append(blocks, words[0])
		case words[0] == "}" && len(blocks) > 0:
			blocks = blocks[:len(blocks)-1]
		default:
			line = editLine(line, words[0], blocks, notices)
		}
		edited.WriteString(line)
	}
	return edited.String()
}

func editLine(line, word string, blocks []string, notices []migration.Notice) string {
	for _, n := range notices {
		if len(blocks) == 2 && n.Plugin == blocks[1] && n.Option == word {
			return ""
		}
		// Without options, forward takes the same arguments as proxy.
		if len(blocks) == 1 && n.Plugin == word && n.Option == "" && n.ReplacedBy != "" {
			return strings.Replace(line, word, n.ReplacedBy, 1)
		}
	}
	return line
}
