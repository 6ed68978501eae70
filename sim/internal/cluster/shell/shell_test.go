package shell

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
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
		{`/config/run.sh x; echo x >/config/new`, "/config/run.sh x\nopen /config/new: read-only file system\nstatus 1"},
		{`echo 'echo hi' >s; ./s; chmod +x s; ./s; stat -c %a s`, "./s: Permission denied\nhi\n755\n"},
		{`trap 'echo bye' INT EXIT; echo hi`, "hi\nbye\n"},
		{`f() { f; }; f`, "bash: maximum function nesting level exceeded\nstatus 2"},
		{`timeout 0.01 sleep 5`, "status 124"},
		{`mkdir -p a/b; touch a/b/c a/d; cp -r a e; mv e/b f; rm -r a; find e f`, "e\ne/d\nf\nf/c\n"},
		{`mkdir a; rm a; mv a a/b`, "rm: cannot remove 'a': Is a directory\nmv: cannot put 'a' into itself\nstatus 1"},
		{`mkdir -p a/b; touch a/x.log a/b/y.log a/z; find a -name '*.log' -delete; find a -type f -exec echo got {} \;`, "got a/z\n"},
		{`find /etc /config -maxdepth 1 ! -type d \( -name 't*' -o -size -2 \)`, "/etc/table\n/config/run.sh\n"},
		{`tar czf /tmp/t.tgz -C /etc table; mkdir x; tar xf /tmp/t.tgz -C x; cmp x/table /etc/table && wc -l <x/table`, "4\n"},
		{`echo a | tee x >/dev/null; echo b | tee -a x; cat x`, "b\na\nb\n"},
		{`grep -n -A1 db /etc/table; grep -o '[0-9]\{3\}' /etc/table; grep -rl READY /etc`, "3:db 0/1 9\n4-web 1/1 200\n200\n/etc/table\n"},
		{`tail -n +3 /etc/table | head -n -1; head -c 4 /etc/table`, "db 0/1 9\nNAME"},
		{`sed -n '2,3p;$=' /etc/table`, "web 1/1 10\ndb 0/1 9\n4\n"},
		{`sed -e 1d -e '/web/!{s/0/X/;a done' -e '}' /etc/table | sed 3q`, "web 1/1 10\ndb X/1 9\ndone\n"},
		{`cp /etc/table t; sed -i.bak '/web/d' t; wc -l t t.bak`, "2 t\n4 t.bak\n6 total\n"},
		{`cut -d' ' -f1 /etc/table | sort | uniq -c | sort -rn | head -1`, "      2 web\n"},
		{`sed 1d /etc/table | sort -k3n | cut -c1-2 | tr a-z A-Z | xargs`, "DB WE WE\n"},
		{`echo a=b | cut -d= -f2; seq 3 | xargs -I{} echo x{} | tr -d '\n'`, "b\nx1x2x3"},
		{`awk 'NR>1 && $2 != "1/1" {print $1, $NF}' /etc/table`, "db 9\n"},
		{`awk '/web/ {n++; s += $3} END {printf "%d %.1f\n", n, s/n}' /etc/table`, "2 105.0\n"},
		{`awk -F/ -v x=1 '$1 ~ /^db/ { if (x > 0) print "a" $2; else print "b"; exit 3 }' /etc/table`, "a1 9\nstatus 3"},
		{`awk '$3 >= 10 && NR > 1' /etc/table | awk '{print(substr($1, 1, 1), $3 * 2)}'`, "w 20\nw 400\n"},
		{`echo '{"a":[1,{"b":"c"}]}' | jq -r --arg k b '.a[1][$k], .a[0] + 1'; echo null | jq -e .`, "c\n2\nnull\nstatus 1"},
		{`printf secret | base64 | base64 -d; date -d @86400 +%F; expr 2 \* 3`, "secret1970-01-02\n6\n"},
		{`nonesuch`, "bash: nonesuch: command not found\nstatus 127"},
		{`grep --nonesuch x`, "grep: unrecognized option '--nonesuch'\nstatus 2"},
		{`find . -nmae x`, "find: unknown predicate `-nmae'\nstatus 1"},
	} {
		l := newLab()
		if got := l.run(t.Context(), tt[0]); got != tt[1] || l.limits.String() != "" {
			t.Errorf("%s:\n got %q\nwant %q\n%s", tt[0], got, tt[1], l.limits)
		}
	}
}

func TestWhatIsRealAndMissingIsReported(t *testing.T) {
	for script, want := range map[string]string{
		"tcpdump -i any":            "tcpdump is not modelled in a pod",
		"command -v python3":        "python3 is not",
		"kill 1":                    "kill is not",
		"grep -z x":                 "grep -z is not",
		"curl --resolve a:1:b a":    "curl --resolve is not",
		"find . -newer x":           "find -newer is not",
		"sed N":                     "sed's command N is not",
		"awk '{a[$1]++}'":           "this awk program",
		`awk '{print $1 > "file"}'`: "this awk program",
		"openssl req -new":          "openssl req is not",
		"cat /proc/meminfo":         "/proc/meminfo is not",
		"cat <(echo x)":             "process substitution is not",
	} {
		l := newLab()
		NewWithT(t).Expect(l.run(t.Context(), script)).To(ContainSubstring("status "), script)
		NewWithT(t).Expect(l.limits.String()).To(HavePrefix(want), script)
	}
}

func TestTheEndOfTheContextIsSIGTERM(t *testing.T) {
	for script, want := range map[string]string{
		"sleep infinity":    "status 143",
		"tail -f /dev/null": "status 143",
		"trap 'echo bye; exit 0' TERM; while true; do sleep 1; done": "bye\n",
		"touch log; (sleep 1; echo new >>log) & tail -f log":         "new\nstatus 143",
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			NewWithT(t).Expect(newLab().run(ctx, script)).To(Equal(want), script)
		})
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
		"wget -qO- db":                                                     "wget: bad address 'db'\nstatus 1",
		"nslookup web | tail -1; dig +short web":                           "Address: 10.0.0.7\n10.0.0.7\n",
		"nslookup db >/dev/null":                                           "status 1",
		"nc -z web 443 && echo open; nc -z db 443":                         "open\nstatus 1",
		"openssl s_client -connect web:443 | openssl x509 -noout -subject": "subject=CN=web\n",
	} {
		NewWithT(t).Expect(l.run(t.Context(), script)).To(Equal(want), script)
	}
}

func TestKubectlReadsOnlyTheMachinesFiles(t *testing.T) {
	arguments := func(line string) (string, error) {
		tool, err := (&Call{Shell: newLab().Shell, Args: strings.Fields(line), Stderr: io.Discard}).NewTool()
		if err != nil {
			return "", err
		}
		defer tool.Close()
		args, err := kubectlArguments(tool)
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
