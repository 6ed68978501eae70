package text

import (
	"os/exec"
	"testing"
)

func TestWordSurvivesAShellAndATerminal(t *testing.T) {
	for _, s := range []string{"plain", "it's $HOME `id`", "two\nlines\t\\n %s é", "\x1b[2J7\xff"} {
		word := Word(s)
		if got, err := exec.Command("sh", "-c", "printf %s "+word).Output(); err != nil || string(got) != s || Line(word) != word {
			t.Errorf("%q became %s, and then %q (%v)", s, word, got, err)
		}
	}
}
