package format

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"

	. "github.com/onsi/gomega"
)

func TestFindingsRoundTrip(t *testing.T) {
	g, path := NewWithT(t), filepath.Join(t.TempDir(), "findings")
	want := []Finding{
		{Cause: OverlayMTU, Subject: "a", Evidence: "two\nlines", Escalate: true},
		{Cause: PhysicalMTU, Subject: "b", Evidence: strings.Repeat("x", 1<<17)},
	}
	for _, f := range want {
		g.Expect(AppendFinding(path, f)).To(Succeed())
	}
	data, err := os.ReadFile(path)
	g.Expect(string(data), err).To(HavePrefix(`{"cause":"overlay-mtu","subject":"a","evidence":"two\nlines","escalate":true}` + "\n"))
	g.Expect(ReadFindings(bytes.NewReader(data))).To(Equal(want))
}

func TestReadFindingsKeepsTheGoodLines(t *testing.T) {
	g := NewWithT(t)
	const lines = "\ufeff{\"cause\": \"a\"}\r\n\nnonsense\n{\"subject\": \"x\"}\n{\"cause\": \"b\", \"escalate\": \"yes\"}\n{\"cause\": \"c\", \"extra\": 1}"
	findings, problems := ReadFindings(io.MultiReader(strings.NewReader(lines), iotest.ErrReader(io.ErrClosedPipe)))
	g.Expect(findings).To(Equal([]Finding{{Cause: "a"}, {Cause: "c"}}))
	g.Expect(problems).To(HaveExactElements(
		MatchError(HavePrefix("findings line 3: ")), MatchError(`findings line 4: no "cause"`),
		MatchError(HavePrefix("findings line 5: ")), MatchError(io.ErrClosedPipe)))
}

func TestLoadTarget(t *testing.T) {
	g, path := NewWithT(t), filepath.Join(t.TempDir(), "target.yaml")
	g.Expect(os.WriteFile(path, []byte("nsx: {url: u, password: 0123}\nhosts:\n- &w {name: w, role: worker, address: a, user: u}\n- {<<: *w, name: m, role: master, aliases: [first]}\n"), 0o600)).To(Succeed())
	target, err := LoadTarget(path)
	g.Expect(err).NotTo(HaveOccurred())
	worker, master := Host{Name: "w", Role: RoleWorker, Address: "a", User: "u"}, Host{Name: "m", Role: RoleMaster, Address: "a", User: "u", Aliases: []string{"first"}}
	g.Expect(target.HostsOf(RoleMaster)).To(Equal([]Host{master}))
	g.Expect(target).To(Equal(Target{NSX: &Endpoint{URL: "u", Password: "0123"}, Hosts: []Host{worker, master}}))
	for name, want := range map[string]Host{"w": worker, "first": master, "none": {}} {
		host, found := target.Host(name)
		g.Expect(host).To(Equal(want))
		g.Expect(found).To(Equal(want.Name != ""))
	}

	t.Setenv("HOME", "/home/me")
	g.Expect(os.WriteFile(path, []byte("\ufeff# ours\r\n---\r\netcd:\r\n  endpoints: [e]\r\n  caFile: ~/ca\r\n  certFile: é t/cert # mine\r\n  keyFile: /key\r\n"), 0o600)).To(Succeed())
	g.Expect(LoadTarget(path)).To(Equal(Target{Etcd: &Etcd{Endpoints: []string{"e"}, CAFile: "/home/me/ca", CertFile: filepath.Dir(path) + "/é t/cert", KeyFile: "/key"}}))

	for content, want := range map[string]string{
		"etcd:\n  cafile: x\n":                                       `:2: unknown key "cafile"; the nearest is "caFile"`,
		"name: x\nnsx: {url: u, password: a, passwordEnv: B}":        ":2: give the password in one way only",
		"hosts:\n\n- {name: e, role: esx, address: a, user: root}\n": `:3: unknown role "esx"; the nearest is "esxi"`,
		"name: x\n\tvcenter: {}":                                     ":2: found a tab character that violates indentation (line 2 has a tab or a no-break space)",
	} {
		g.Expect(os.WriteFile(path, []byte(content), 0o600)).To(Succeed())
		g.Expect(LoadTarget(path)).Error().To(MatchError("target: " + path + want))
	}
}
