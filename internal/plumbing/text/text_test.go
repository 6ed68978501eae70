package text

import (
	"strings"
	"testing"
)

func TestText(t *testing.T) {
	names := []string{"cns-flood", "dead-webhook", "healthy"}
	for _, tt := range []struct{ got, want string }{
		{Line(" one\ntwo\tthree\n"), "one two three"},
		{Line("\x1b[2Ja\rb\x00"), `\x1b[2Ja\rb\x00`},
		{Line("é 世 \u202e\u009b"), `é 世 \u202e\u009b`},
		{Line("a\xffb"), "a\ufffdb"},
		{Clip("世界世", 3), "世界世"},
		{Clip("世界世界", 3), "世界…"},
		{LastLine("a\nb\r\n \n"), "b"},
		{LastLine(""), ""},
		{Count(1, "check") + ", " + Count(0, "run"), "1 check, 0 runs"},
		{strings.Join(Rows("\n\x1b[31mred\x1b[0m\r\n\n\ta  b\x1b[2J\n\n"), "|"), `red||    a  b\x1b[2J`},
		{strings.Join(Rows(Settled("\x1b[?25l 10%\r\x1b[K 60%\r100%\r\n\x1b]0;title\adone\x1b")), "|"), `100%|done\x1b`},
		{Unknown("scenario", "CNS-FLOD", names).Error(), `unknown scenario "CNS-FLOD"; the nearest is "cns-flood"`},
		{Unknown("verb", "remove", []string{"create", "delete"}).Error(), `unknown verb "remove"; the nearest is "create", of create, delete`},
		{Unknown("scenario", "hook", names).Error(), `unknown scenario "hook"; the nearest is "dead-webhook"`},
		{Unknown("scenario", "a\n", nil).Error(), `unknown scenario "a\n"`},
	} {
		if tt.got != tt.want {
			t.Errorf("got %q, want %q", tt.got, tt.want)
		}
	}
}
