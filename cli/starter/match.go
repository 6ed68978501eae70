package starter

import (
	"cmp"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/relapse-harness/relapse/cli/catalogue"
	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/harness/script"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
)

// Guess is the incident that a runbook seems to be for.
type Guess struct {
	// Scenario is empty if none resembles it.
	Scenario  string
	Certainty Certainty
	// Why gives the evidence, and for a doubtful guess what else it could be.
	Why   string
	score float64
	// shared counts the words that the two have in common.
	shared int
	// quoted is the incident's error, if the runbook has a part of it.
	quoted string
}

// Certainty says how far a guess can be trusted.
type Certainty string

// A doubtful pair is left commented out.
const (
	Sure     Certainty = "sure"
	Likely   Certainty = "likely"
	Doubtful Certainty = "doubtful"
)

const (
	// A score is the cosine of two texts' words, plus quotedWord for each word of the incident's error that the runbook quotes.
	quotedWord = 0.03
	// leastScore is what any guess needs, and the others are what a likely one does.
	leastScore  = 0.12
	likelyScore = 0.2
	likelyLead  = 1.2
	likelyWords = 4
	// foreignWord is the rarity of a word that no scenario has. A script that is mostly about something else must not score.
	foreignWord = 2
	// namedScore is above any other.
	namedScore = 100
)

// match guesses each runbook's scenario. A gate has one case for each scenario, so only the best of its runbooks is not doubtful.
func match(runbooks []Runbook, scenarios catalogue.Catalogue) {
	known := newIndex(scenarios)
	best := map[string]*Runbook{}
	for i := range runbooks {
		runbook := &runbooks[i]
		runbook.Guess = known.guess(*runbook)
		if runbook.Certainty != Doubtful && (best[runbook.Scenario] == nil || runbook.score > best[runbook.Scenario].score) {
			best[runbook.Scenario] = runbook
		}
	}
	for i := range runbooks {
		runbook := &runbooks[i]
		if rival := best[runbook.Scenario]; runbook.Scenario != "" && runbook.Certainty != Doubtful && rival != runbook {
			runbook.Certainty, runbook.Why = Doubtful, rival.Path+" fits that incident at least as well"
		}
	}
}

// vector has the weight of each word of a text.
type vector map[string]float64

func (v vector) add(weight float64, texts ...string) {
	for _, word := range catalogue.Words(strings.Join(texts, " ")) {
		if len(word) > 1 && unicode.IsLetter(rune(word[0])) {
			v[singular(word)] += weight
		}
	}
}

func singular(word string) string {
	if len(word) <= 3 || strings.HasSuffix(word, "ss") || strings.HasSuffix(word, "dns") {
		return word
	}
	return strings.TrimSuffix(word, "s")
}

// index has the words of each scenario, weighed by how few other scenarios use them.
type index struct {
	scenarios catalogue.Catalogue
	vectors   []vector
	rarity    vector
}

func newIndex(scenarios catalogue.Catalogue) index {
	x := index{scenarios: scenarios, rarity: vector{}}
	for _, s := range scenarios {
		// A scenario whose runbook cannot be read is still found by its description.
		fixes, _ := script.Read(s)
		words := vector{}
		words.add(8, s.Name)
		words.add(3, slices.Concat([]string{s.Summary}, s.Tags, s.Errors)...)
		words.add(1, slices.Concat([]string{s.Lesson, fixes.Runbook}, s.Hints, harness.Names(s))...)
		for word := range words {
			x.rarity[word]++
		}
		x.vectors = append(x.vectors, words)
	}
	for word, users := range x.rarity {
		x.rarity[word] = math.Log(float64(len(scenarios)) / users)
	}
	for _, words := range x.vectors {
		x.normalise(words)
	}
	return x
}

// normalise weighs each word by its rarity, lets repetition count less and less, and gives the vector the length 1.
func (x index) normalise(words vector) {
	var squares float64
	for word, count := range words {
		rarity, known := x.rarity[word]
		if !known {
			rarity = foreignWord
		}
		words[word] = (1 + math.Log(count)) * rarity
		squares += words[word] * words[word]
	}
	for word := range words {
		words[word] /= cmp.Or(math.Sqrt(squares), 1)
	}
}

func (x index) guess(runbook Runbook) Guess {
	words := vector{}
	words.add(8, strings.TrimSuffix(runbook.Path, filepath.Ext(runbook.Path)))
	words.add(1, runbook.content)
	x.normalise(words)
	quotes := x.scenarios.Search(runbook.content)
	var guesses []Guess
	for i, s := range x.scenarios {
		guesses = append(guesses, weigh(runbook, s, sharedWords(words, x.vectors[i]), quotes))
	}
	// Among equals the catalogue's order decides, which has the best-known incidents first.
	slices.SortStableFunc(guesses, func(a, b Guess) int { return cmp.Compare(b.score, a.score) })
	best := guesses[0]
	// A runbook for an error is rightly tried on either of two incidents that give that error.
	others := slices.DeleteFunc(guesses[1:], func(other Guess) bool { return best.quoted != "" && other.quoted == best.quoted })
	second := others[0]
	switch {
	case best.score < leastScore:
		return Guess{}
	case best.Certainty == Sure:
	case best.score < likelyLead*second.score:
		best.Certainty, best.Why = Doubtful, best.Why+", but "+second.Scenario+" fits nearly as well"
	case best.score < likelyScore, best.quoted == "" && best.shared < likelyWords:
		best.Certainty, best.Why = Doubtful, best.Why+", and little else"
	default:
		best.Certainty = Likely
	}
	return best
}

// sharedWord is a word's part in the cosine of two texts.
type sharedWord struct {
	word string
	part float64
}

// sharedWords has the weightiest first.
func sharedWords(a, b vector) (shared []sharedWord) {
	for word, weight := range a {
		if weight*b[word] > 0 {
			shared = append(shared, sharedWord{word, weight * b[word]})
		}
	}
	slices.SortFunc(shared, func(a, b sharedWord) int { return cmp.Or(cmp.Compare(b.part, a.part), cmp.Compare(a.word, b.word)) })
	return shared
}

func weigh(runbook Runbook, s harness.Scenario, shared []sharedWord, quotes []catalogue.Match) Guess {
	if strings.Contains(strings.ReplaceAll(strings.ToLower(runbook.Path), "_", "-"), s.Name) {
		return Guess{Scenario: s.Name, Certainty: Sure, Why: "its path has the incident's name", score: namedScore + float64(len(s.Name))}
	}
	guess := Guess{Scenario: s.Name, shared: len(shared)}
	var telling []string
	for _, one := range shared {
		guess.score += one.part
		telling = append(telling, one.word)
	}
	guess.Why = "it has the incident's words " + strings.Join(telling[:min(4, len(telling))], ", ")
	at := slices.IndexFunc(quotes, func(m catalogue.Match) bool { return m.Scenario.Name == s.Name && m.Shared > 0 })
	if at >= 0 {
		guess.score += quotedWord * float64(quotes[at].Shared)
		guess.quoted = quotes[at].Errors[0]
		guess.Why += fmt.Sprintf(", and quotes from its error %q", text.Clip(guess.quoted, 80))
	}
	return guess
}
