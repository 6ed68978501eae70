package tailbuf

import "testing"

func TestBuffer(t *testing.T) {
	b := New(3)
	for _, step := range []struct {
		write, all string
		offset     int64
		since      string
		length     int64
	}{
		{"", "", 0, "", 0},
		{"abcd", "abcd", 1, "bcd", 4},
		{"ef", "abcdef", 6, "", 6},
		{"g", "efg", 6, "g", 7},
		{"0123456789", "789", 7, "789", 17},
	} {
		if n, err := b.Write([]byte(step.write)); n != len(step.write) || err != nil {
			t.Fatalf("Write(%q) = %d, %v", step.write, n, err)
		}
		if since, length := b.Since(step.offset); b.String() != step.all || since != step.since || length != step.length {
			t.Errorf("holds %q, with %q since the offset and length %d; want %+v", b, since, length, step)
		}
	}
}
