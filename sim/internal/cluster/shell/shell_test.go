package shell

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"

	"github.com/relapse-harness/relapse/internal/plumbing/pki"
	"github.com/relapse-harness/relapse/internal/plumbing/tailbuf"
)

type lab struct {
	Shell
	files  *Memory
	limits *tailbuf.Buffer
}

func newLab() *lab {
	l := &lab{files: NewMemory(), limits: tailbuf.New(1 << 12)}
	l.Shell = Shell{Hostname: "web-0", Env: []string{"COLOUR=red"}, Files: l.files, NotModelled: func(s string) { fmt.Fprintln(l.limits, s) }}
	l.files.Mount("/etc/table", Text("NAME READY AGE\nweb 1/1 10\ndb 0/1 9\nweb 1/1 200\n"))
	l.files.Attach("/config", ReadOnly(func() map[string][]byte { return map[string][]byte{"run.sh": []byte("#!/bin/sh\necho $0 $1\n")} }))
	return l
}

// run returns the output, followed by any status but 0.
func (l *lab) run(ctx context.Context, script string) string {
	out := tailbuf.New(1 << 16)
	if status := l.Run(ctx, []string{"sh", "-c", script}, Streams{Stdout: out, Stderr: out}); status != 0 {
		fmt.Fprint(out, "status ", status)
	}
	return out.String()
}

func TestCommands(t *testing.T) {
	for _, tt := range [][2]string{
		{`echo $COLOUR $HOSTNAME; A=1 sh -c 'echo $A $0 $1' a b`, "red web-0\n1 a b\n"},
		{`sh -ec 'false; echo on'`, "status 1"},
		{`printf 'echo a\nread x\nline\necho $x\n' | sh`, "a\nline\n"},
		{`/config/run.sh x; echo x >/config/new`, "/config/run.sh x\nbash: /config/new: Read-only file system\nstatus 1"},
		{`echo 'echo hi' >s; ./s; chmod +x s; ./s; stat -c %a s`, "./s: Permission denied\nhi\n755\n"},
		{`trap 'echo bye' INT EXIT; echo hi`, "hi\nbye\n"},
		{`f() { f; }; f`, "bash: maximum function nesting level exceeded\nstatus 2"},
		{`set -e; printf " a'b\0c\nd\0" | while IFS= read -r -d '' f; do echo "[$f]"; done`, "[ a'b]\n[c\nd]\n"},
		{`printf ' a b c,d' | { read -rd , x y; echo "$x|$y"; read -d , || echo "$REPLY"; }`, "a|b c\nd\n"},
		{`timeout 0.01 sleep 5`, "status 124"},
		{`cp /etc/table /config/new; rm /config/run.sh`,
			"cp: /config/new: Read-only file system\nrm: cannot remove '/config/run.sh': Read-only file system\nstatus 1"},
		{`rm -rf /; ls /../..`, "rm: it is dangerous to operate recursively on '/'\nconfig\netc\ntmp\n"},
		{`ls -l /etc | awk 'NR == 2 {print $3, $4}'; stat -c %U:%g /etc; tar c -C /etc table | tar tv | cut -d' ' -f2`, "root root\nroot:0\nroot/root\n"},
		{`f=$(mktemp); dirname $f; test -f $f`, "/tmp\n"},
		{`(umask 077; : >a; mkdir b; sh -c 'touch c; umask'); : >d; stat -c %a a b c d`, "0077\n600\n700\n600\n644\n"},
		{`install -D -m 640 /etc/table /a/b/c; install -d -m 0700 /d; stat -c %a /a/b/c /d`, "640\n700\n"},
		{`./nonesuch`, "bash: ./nonesuch: No such file or directory\nstatus 127"},
	} {
		l := newLab()
		if got := l.run(t.Context(), tt[0]); got != tt[1] || l.limits.String() != "" {
			t.Errorf("%s:\n got %q\nwant %q\n%s", tt[0], got, tt[1], l.limits)
		}
	}
}

func TestWhatIsMissingIsReported(t *testing.T) {
	for script, want := range map[string]string{
		"read -t 1 x":               "read -t is not modelled in a pod",
		"tcpdump -i any":            "tcpdump is not modelled in a pod",
		"command -v python3":        "python3 is not",
		"kill 1":                    "kill is not",
		"nonesuch":                  "nonesuch is not",
		"grep --nonesuch x":         "grep --nonesuch is not",
		"tar cI xz .":               "tar -I is not",
		"curl --resolve a:1:b a":    "curl --resolve is not",
		"find . -user root":         "find -user is not",
		"find . -printf %i":         "find -printf %i is not",
		`find . -exec true \; -ls`:  "find with -exec anywhere",
		"stat /etc":                 "stat without a format",
		"stat -c %i /etc":           "stat's %i",
		"sed 'r /etc/table'":        "a sed script that names a file",
		"sed -e p -e 's/a/b/w x'":   "a sed script that names a file",
		`awk '{print $1 > "file"}'`: "an awk program that names a file",
		`awk '{print | "sort"}'`:    "an awk program that names a file",
		`awk 'BEGIN {while ((getline l < "/etc/table") > 0) n++}'`: "an awk program that names a file",
		`awk '{split(FILENAME, part, "/")}' /etc/table`:            "an awk program that examines FILENAME",
		"xargs -n many":                         "xargs -n many is not",
		"xargs -n":                              "xargs -n without a value is not",
		"openssl s_server":                      "openssl s_server is not",
		"cat /proc/meminfo":                     "/proc/meminfo is not",
		"grep Mem /proc/meminfo":                "grep on /proc/meminfo is not",
		"chmod +t /tmp":                         "a link, a special file or a special mode",
		"exec 3>x":                              "a redirection of anything but",
		"touch x; chmod 400 x; cp /etc/table x": "access to /x in spite of its mode",
	} {
		l := newLab()
		NewWithT(t).Expect(l.run(t.Context(), script)).To(ContainSubstring("status "), script)
		NewWithT(t).Expect(l.limits.String()).To(HavePrefix(want), script)
	}
}

func TestWhatTheInterpreterGetsWrongIsReported(t *testing.T) {
	for script, what := range map[string]string{
		"f() { local -i n; }":              "local -i",
		"declare -A m; m[worker-0]=1":      "an unquoted subscript with an operator in it",
		"a[1]+=x; a[2]+=y":                 "+= with a subscript",
		"declare -A m; m+=([a]=1)":         "+= with a subscript",
		"[[ -v m[a] ]]":                    "-v for anything but a plain name",
		"echo ${PIPESTATUS[0]}":            "the variable PIPESTATUS",
		"((SECONDS < 5))":                  "the variable SECONDS",
		"echo ${HOME/#a/b}":                "a replacement at the start or the end of a variable",
		`[[ a =~ "." ]]`:                   "quoting in the pattern of =~",
		"(trap 'echo bye' EXIT)":           "a trap in a subshell",
		"trap 'echo back' RETURN":          "a trap for RETURN",
		"shopt -s nullglob nocasematch":    "shopt -s nullglob nocasematch",
		"wait -n":                          "wait -n",
		"printf -v x %s y":                 "printf -v",
		`f='%d%% %5.1f'; printf "$f" 1 .5`: "printf's %5.",
	} {
		l, sentence := newLab(), what+" is not modelled in a pod\n"
		NewWithT(t).Expect(l.run(t.Context(), script+"; echo on")).To(And(HavePrefix(RemarkPrefix+sentence), HaveSuffix("on\n")), script)
		NewWithT(t).Expect(l.limits.String()).To(Equal(sentence), script)
	}
}

// The built-in pipeline reads hosts with these, so it also works where no program can be confined.
func TestThePlainestReadsNeedNoProgram(t *testing.T) {
	defer func(folders []string) { programFolders = folders }(programFolders)
	programFolders = nil
	g, l, pair := NewWithT(t), newLab(), pki.NewCA("test").Issue(pki.Subject{Name: "etcd"})
	l.files.Mount("/tls.crt", Text(string(pair.Cert)))
	l.files.Mount("/tls.key", Text(string(pair.Key)))
	g.Expect(l.run(t.Context(), "cat /etc/table | tee /copy >/dev/null; tail -n 1 /copy")).To(Equal("web 1/1 200\n"))
	g.Expect(l.run(t.Context(), "openssl x509 -in /tls.crt -noout -enddate")).To(HavePrefix("notAfter="))
	g.Expect(l.run(t.Context(), "openssl x509 -in /tls.crt -noout -pubkey")).To(
		And(HavePrefix("-----BEGIN PUBLIC KEY"), Equal(l.run(t.Context(), "openssl pkey -in /tls.key -pubout"))))
	g.Expect(l.limits.String()).To(BeEmpty())

	g.Expect(l.run(t.Context(), "grep web /etc/table")).To(HaveSuffix("status 127"))
	g.Expect(l.limits.String()).To(HavePrefix("grep, which is not installed"))
}

func TestTheEndOfTheContextIsSIGTERM(t *testing.T) {
	for script, want := range map[string]string{
		"sleep infinity":    "status 143",
		"tail -f /dev/null": "status 143",
		"trap 'echo bye; exit 0' TERM; while true; do sleep 1; done": "bye\n",
		": >log; (sleep 1; echo new >>log) & tail -f log":            "new\nstatus 143",
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			NewWithT(t).Expect(newLab().run(ctx, script)).To(Equal(want), script)
		})
	}
}

func TestTheScratchPrefixGoesWhereverTheOutputIsSplit(t *testing.T) {
	const printed = "/s/files/etc/a /s/files\n/s/fil /s/files/"
	for size := 1; size <= len(printed); size++ {
		var shown strings.Builder
		w := &unstaging{to: &shown, root: "/s/files"}
		for part := range slices.Chunk([]byte(printed), size) {
			NewWithT(t).Expect(w.Write(part)).To(Equal(len(part)))
		}
		NewWithT(t).Expect(w.flush()).To(Succeed())
		NewWithT(t).Expect(shown.String()).To(Equal("/etc/a /\n/s/fil /"), "in parts of %d", size)
	}
}

func TestNetworkCommands(t *testing.T) {
	l, ca := newLab(), pki.NewCA("test")
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/missing" {
			http.NotFound(w, r)
			return
		}
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintln(w, strings.TrimSpace(r.Method+" "+r.Header.Get("X-A")+string(body)))
	}))
	server.TLS = &tls.Config{Certificates: ca.Server("web").Certificates}
	server.StartTLS()
	defer server.Close()
	l.files.Mount("/ca.crt", Text(string(ca.Cert)))
	l.LookupHost = func(_ context.Context, name string) ([]string, error) {
		if name != "web" {
			return nil, &net.DNSError{Name: name, IsNotFound: true}
		}
		return []string{"10.0.0.7"}, nil
	}
	l.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		name, _, _ := net.SplitHostPort(address)
		if _, err := l.LookupHost(ctx, name); err != nil {
			return nil, err
		}
		return net.Dial(network, server.Listener.Addr().String())
	}
	for script, want := range map[string]string{
		"curl -sS --cacert /ca.crt -H 'X-A: 1' -d 2 https://web": "POST 12\n",
		"curl -s https://web": "status 60",
		"curl -fsk -o /dev/null -w '%{http_code} ' https://web/missing": "404 status 22",
		"curl db": "curl: (6) Could not resolve host: db\nstatus 6",
		"wget -qO- --no-check-certificate https://web": "GET\n",
		"wget -qO- db":                             "wget: bad address 'db'\nstatus 1",
		"nslookup web | tail -1; dig +short web":   "Address: 10.0.0.7\n10.0.0.7\n",
		"nslookup db >/dev/null":                   "status 1",
		"nc -z web 443 && echo open; nc -z db 443": "open\nstatus 1",
		"openssl s_client -connect web:443 -CAfile /ca.crt | grep -e ^issuer -e Verify":                 "issuer=CN = test\nVerify return code: 0 (ok)\n",
		"openssl s_client -connect web:443 2>/dev/null | grep Verify":                                   "Verify return code: 21 (unable to verify the first certificate)\n",
		"openssl s_client -connect web:443 2>/dev/null | openssl x509 -noout -subject -nameopt RFC2253": "subject=CN=web\n",
	} {
		NewWithT(t).Expect(l.run(t.Context(), script)).To(Equal(want), script)
	}
}

func TestCurlRetriesAClosedPortOnlyIfItIsAsked(t *testing.T) {
	for flags, want := range map[string]time.Duration{
		"--retry 3": 0, "--retry 3 --retry-connrefused": 7 * time.Second, "--retry 3 --retry-connrefused --retry-delay 5": 15 * time.Second,
	} {
		synctest.Test(t, func(t *testing.T) {
			g, l, began := NewWithT(t), newLab(), time.Now()
			l.Dial = func(context.Context, string, string) (net.Conn, error) {
				return nil, &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}
			}
			g.Expect(l.run(t.Context(), "curl -s web "+flags)).To(Equal("status 7"))
			g.Expect(time.Since(began)).To(Equal(want), flags)
		})
	}
}

func TestKubectlReadsOnlyTheMachinesFiles(t *testing.T) {
	arguments := func(line string) (string, error) {
		tool, err := (&Call{Shell: newLab().Shell, Args: strings.Fields(line), Stderr: io.Discard}).NewTool()
		if err != nil {
			return "", err
		}
		defer tool.Close()
		args, _, err := kubectlArguments(tool)
		return strings.ReplaceAll(strings.Join(args, " "), string(tool.folder), "COPY"), err
	}
	g := NewWithT(t)
	for line, want := range map[string]string{
		"-n shop apply -Rf /etc/table":           "-n shop apply -R -f COPY/files/etc/table",
		"create cm a --from-file=k=/etc/table":   "create cm a --from-file k=COPY/files/etc/table",
		"apply -f - -ojson":                      "apply -f - -o json",
		"logs -f web":                            "logs -f web",
		"exec web -- cat -f /x":                  "exec web -- cat -f /x",
		"--kubeconfig /etc/table get configmaps": "get configmaps",
	} {
		g.Expect(arguments(line)).To(Equal(want))
	}
	for _, line := range []string{"apply -f /etc/passwd", "-n a cp a:b c", "proxy", "get pods -s example.invalid", "get pods -o jsonpath-file=x"} {
		g.Expect(arguments(line)).Error().To(HaveOccurred(), line)
	}
}

func TestAMountedFileIsAsOldAsItsContent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, files, content, mounted := NewWithT(t), NewMemory(), "one", time.Now()
		files.Mount("/log", File{Read: func() ([]byte, error) { return []byte(content), nil }})
		time.Sleep(time.Hour) // The clock is synctest's.
		g.Expect(files.Stat("/log")).To(HaveField("ModTime()", BeTemporally("==", mounted)))
		content = "two"
		g.Expect(files.Stat("/log")).To(HaveField("ModTime()", BeTemporally("==", time.Now())))
	})
}
