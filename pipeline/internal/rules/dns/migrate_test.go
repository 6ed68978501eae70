package dns

import (
	"strings"
	"testing"
)

func TestModernise(t *testing.T) {
	server := func(body string) string { return ".:53 {\n" + body + "}\n" }
	for _, c := range []struct{ source, complaint, want string }{
		{
			server("kubernetes {\n  upstream\n  ttl 1 # ours\n}\nproxy . 10.0.0.1\n"), "unknown property 'upstream'",
			server("kubernetes {\n  ttl 1 # ours\n}\nforward . 10.0.0.1\n"),
		},
		{server("kubernetes {\r\n\tupstream 10.0.0.1\r\n}\r\n"), "unknown property 'upstream'", server("kubernetes {\r\n}\r\n")},
		{server("kubernetes {\n  resyncperiod 1m\n}\n"), "unknown property 'resyncperiod'", server("kubernetes {\n}\n")},
		{"upstream.example {\n  # upstream\n}\n", "unknown property 'upstream'", ""},
		{server("kubernetes {\n  upstream\n  nonsense\n}\n"), "unknown property 'nonsense'", ""},
	} {
		if got, whole := modernise(c.source, c.complaint); got != c.want || whole {
			t.Errorf("%q: got %q, %t; want %q", c.source, got, whole, c.want)
		}
	}
	got, whole := modernise(server("proxy . 10.0.0.1 {\n  policy least_conn\n}\n"), "Unknown directive 'proxy'")
	if !whole || !strings.Contains(got, "forward . 10.0.0.1") || strings.Contains(got, "least_conn") {
		t.Errorf("a proxy with options: got %q, %t", got, whole)
	}
}
