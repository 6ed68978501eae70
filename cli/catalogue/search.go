package catalogue

import (
	"cmp"
	"slices"
	"strings"
	"unicode"

	"github.com/relapse-harness/relapse/harness"
)

// Match is a scenario that a search found.
type Match struct {
	Scenario harness.Scenario
	// Errors are those of its errors that share words with the query. There is none if only its description matched.
	Errors []string
	// Shared counts those words.
	Shared int
}

// phrase is how many words in a row make a match, unless the query or the error is shorter.
const phrase = 3

// Search finds the scenarios whose errors share a phrase with the query, the closest first,
// and then those whose description has all its words. Case and punctuation do not matter.
func (c Catalogue) Search(query string) []Match {
	asked := Words(query)
	if len(asked) == 0 {
		return nil
	}
	query = spaced(asked)
	var matches []Match
	for _, s := range c {
		match := Match{Scenario: s}
		for _, message := range s.Errors {
			shared := sharedWords(query, len(asked), message)
			if shared > 0 {
				match.Errors = append(match.Errors, message)
				match.Shared += shared
			}
		}
		if match.Shared > 0 || describedBy(s, asked) {
			matches = append(matches, match)
		}
	}
	slices.SortStableFunc(matches, func(a, b Match) int { return cmp.Compare(b.Shared, a.Shared) })
	return matches
}

// Words are the runs of letters and digits in a text, in lower case.
func Words(text string) []string {
	return strings.FieldsFunc(strings.ToLower(text), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
}

func spaced(words []string) string { return " " + strings.Join(words, " ") + " " }

// sharedWords counts the words of an error that lie in a phrase which the query has too. An ellipsis parts its fragments.
func sharedWords(query string, asked int, message string) (count int) {
	for fragment := range strings.SplitSeq(message, "…") {
		words := Words(fragment)
		length := min(phrase, len(words), asked)
		countedTo := 0
		for start := 0; length > 0 && start+length <= len(words); start++ {
			end := start + length
			if strings.Contains(query, spaced(words[start:end])) {
				count += end - max(start, countedTo)
				countedTo = end
			}
		}
	}
	return count
}

func describedBy(s harness.Scenario, asked []string) bool {
	parts := append([]string{s.Name, s.Summary, s.Lesson}, s.Tags...)
	for _, v := range s.Variants {
		parts = append(parts, v.Name, v.Summary)
	}
	description := strings.ToLower(strings.Join(parts, " "))
	return !slices.ContainsFunc(asked, func(word string) bool { return !strings.Contains(description, word) })
}
