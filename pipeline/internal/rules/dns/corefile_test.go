package dns

import "testing"

func TestModernise(t *testing.T) {
	for _, c := range []struct {
		source, complaint, want string
		cured                   bool
	}{
		{"kubernetes {\n  upstream\n  ttl 1\n}\nproxy . 10.0.0.1\n", "unknown property 'upstream'", "kubernetes {\n  ttl 1\n}\nforward . 10.0.0.1\n", true},
		{"kubernetes {\r\n\tupstream 10.0.0.1\r\n}", "unknown property 'upstream'", "kubernetes {\r\n}", true},
		{"upstream.example {\n  # upstream\n}\n", "unknown property 'upstream'", "upstream.example {\n  # upstream\n}\n", false},
		{"proxy . 10.0.0.1 {\n  policy first\n}\n", "Unknown directive 'proxy'", "proxy . 10.0.0.1 {\n  policy first\n}\n", false},
		{"kubernetes {\n  upstream\n  nonsense\n}\n", "unknown property 'nonsense'", "kubernetes {\n  nonsense\n}\n", false},
	} {
		if got, cured := modernise(c.source, c.complaint); got != c.want || cured != c.cured {
			t.Errorf("%q: got %q, %t; want %q, %t", c.source, got, cured, c.want, c.cured)
		}
	}
}
