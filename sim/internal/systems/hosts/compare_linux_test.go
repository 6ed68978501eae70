package hosts

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/relapse-harness/relapse/internal/plumbing/pki"
	"github.com/relapse-harness/relapse/internal/protocol/record"
	"github.com/relapse-harness/relapse/sim/internal/cluster/shell"
)

func sampleFiles() map[string]string {
	ca := pki.NewCA("test")
	pair := ca.Issue(pki.Subject{Name: "etcd"})
	return map[string]string{
		"pods.txt":     "NAME READY STATUS RESTARTS\nweb-0   1/1 Running 0\nweb-1 0/1 CrashLoopBackOff 12\ndb-0 1/1 Running 3\n",
		"pods.json":    `{"items": [{"name": "web-0", "ready": true, "path": "/var/lib/web"}, {"name": "db-0", "ready": false}]}`,
		"names.txt":    "web-0\ndb-0\n",
		"unended.txt":  "one\ttab\r\ntwo\nthree",
		"metrics.txt":  "etcd_mvcc_db_total_size_in_bytes 2.147483648e+09\nprocess_start_time_seconds 1735689600.123\nup 1\n",
		"run.sh":       "#!/bin/sh\necho ran with $1\n",
		"logs/old.log": "INFO [main] started\n",
		"logs/app.log": "INFO [main] started\nERROR dial tcp 10.0.0.1:443: connection refused\nWARN retrying\n" +
			"error: context deadline exceeded\n",
		"etc/app.conf":          "# settings\n\nport=8080\ndata=/var/lib/app\ntimeout=5s\n",
		"etc/conf.d/extra.conf": "port=8081\ntimeout=9s\n",
		"etc/secret.key":        "xxxx\n",
		"etc/manifest.yaml":     "command:\n- --leader-elect\n- --data-dir=/var/lib/etcd\n- --cert=/etc/pki/etcd.crt\n",
		"ca.crt":                string(ca.Cert), "tls.crt": string(pair.Cert), "tls.key": string(pair.Key),
	}
}

// fill writes the files into dir, with the same modes and times whatever the file system.
func fill(g *WithT, files shell.FS, dir string, contents map[string]string, recent time.Time) {
	g.Expect(files.Mkdir(dir + "/empty")).To(Succeed())
	for name, content := range contents {
		g.Expect(shell.WriteFile(files, path.Join(dir, name), []byte(content))).To(Succeed())
	}
	special := map[string]fs.FileMode{"run.sh": 0o755, "secret.key": 0o600}
	g.Expect(shell.Walk(files, dir, func(name string, info fs.FileInfo) error {
		mode, modified := fs.FileMode(0o644), recent
		switch {
		case info.IsDir():
			mode = 0o755
		case info.Name() == "old.log":
			modified = time.Unix(1_600_000_000, 0)
		case special[info.Name()] != 0:
			mode = special[info.Name()]
		}
		return errors.Join(files.Chmod(name, mode), files.Chtimes(name, modified))
	})).To(Succeed())
}

// tree has the mode and content of all that is in dir.
func tree(g *WithT, files shell.FS, dir string) map[string]string {
	found := map[string]string{}
	g.Expect(shell.Walk(files, dir, func(name string, info fs.FileInfo) error {
		data, _ := files.ReadFile(name) // A directory has none.
		found[name] = fmt.Sprint(info.Mode(), " ", string(data))
		return nil
	})).To(Succeed())
	return found
}

func TestCommandLinesDoWhatTheyDoInBash(t *testing.T) {
	contents, recent := sampleFiles(), time.Now().Add(-time.Hour).Truncate(time.Second)
	root, l := must(filepath.EvalSymlinks(t.TempDir())), newLab(t).asRoot()
	for number, line := range strings.Split(string(must(os.ReadFile("testdata/command-lines.txt"))), "\n") {
		if line == "" || line[0] == '#' {
			continue
		}
		t.Run(fmt.Sprint("line ", number+1), func(t *testing.T) {
			g, dir := NewWithT(t), fmt.Sprint(root, "/", number)
			fill(g, shell.Disk("/"), dir, contents, recent)
			fill(g, l.Files, dir, contents, recent)
			defer shell.RemoveAll(l.Files, dir) //nolint:errcheck // The next line has a directory of its own.
			script := fmt.Sprintf("D=%q; cd $D; %s", dir, line)

			var stdout, stderr strings.Builder
			bash := exec.Command("bash", "-c", "umask 022; "+script)
			bash.Env, bash.Stdout, bash.Stderr = []string{"PATH=/usr/bin:/bin:/usr/local/bin", "TZ=UTC"}, &stdout, &stderr
			_ = bash.Run() // Its status is compared.
			if strings.Contains(stderr.String(), "command not found") {
				t.Skip(stderr.String())
			}
			limits := len(l.summaries(record.Limit))
			g.Expect(l.ssh(t, script, "", false)).To(Equal(result{stdout.String(), stderr.String(), bash.ProcessState.ExitCode()}), line)
			g.Expect(tree(g, l.Files, dir)).To(Equal(tree(g, shell.Disk("/"), dir)), line)
			g.Expect(l.summaries(record.Limit)[limits:]).To(BeEmpty(), line)
		})
	}
}

func TestRealProgramsCannotReachTheMachine(t *testing.T) {
	g, l, dir := NewWithT(t), newLab(t).asRoot(), must(filepath.EvalSymlinks(t.TempDir()))
	t.Setenv("TMPDIR", t.TempDir())
	t.Setenv("REAL", "canary")
	g.Expect(os.WriteFile(dir+"/file", []byte("canary\n"), 0o600)).To(Succeed())
	// The archive has a link to the canary's folder, and then a file below that link.
	g.Expect(exec.Command("sh", "-ec", `cd "$1"; mkdir a b b/link; ln -s "$0" a/link; echo x >b/link/file
		tar cf link.tar -C a link; tar rf link.tar -C b link/file; tar cPf absolute.tar --transform "s,.*,$0/file," b/link/file`,
		dir, os.TempDir()).Run()).To(Succeed())
	for _, name := range []string{"/link.tar", "/absolute.tar"} {
		l.Mount(name, Text(string(must(os.ReadFile(os.TempDir()+name)))))
	}
	before, modified := tree(g, shell.Disk("/"), dir), must(os.Stat(dir+"/file")).ModTime()
	for _, script := range []string{
		"grep . $f", "grep . $up$f", "grep . /$up$f", "grep -r . $d", "grep -f$f /etc/words", "sed p $f", "head -- $up$f", "cp $f /dev/stdout",
		"cp $up$f /tmp/x; cat /tmp/x", "tar c $f | tar xO", "tar c -C $up$d . | tar xO", "jq -n --rawfile a $f '$a'", "diff -N $f /dev/null",
		"sed 'r '$f /etc/words", "sed 'w '$f /etc/words", "sed '1e cat '$f /etc/words", "sed -i'$d/*' p /tmp/x",
		`awk -v f=$f 'BEGIN {getline x <f; print x}'`, `awk -v f=$f 'BEGIN {print 1 >f}'`, `awk -v f=$f 'BEGIN {system("cat " f)}'`,
		`awk -v f=$f 'BEGIN {sub(/.*/, f, ARGV[1])} 1' x`, `awk 'BEGIN {print ENVIRON["REAL"]}'`, "jq -n env", "grep -a . /proc/self/environ",
		"find $d -exec cat {} +", "find / -maxdepth 0 -exec cat $f ';'", "find /etc -fprint $f", "find $up$d -delete", "date -f $f",
		"sort -o $up$f /etc/words", "chmod 777 $up$f", "touch $up$f", "truncate -s 0 $up$f", "rm -rf $up$d", "mv $up$f /tmp/y",
		"cp -s $f /tmp/link; cat /tmp/link", "tar xf /link.tar -C /tmp; cat /tmp/link/file", "tar xf /absolute.tar", "tar xPf /absolute.tar",
		"echo $f | tar c -T - | tar xO", "openssl base64 -in $f | base64 -d", "cat $(dirname <(:))/$up$f",
	} {
		l.Disk.Reset()
		_ = shell.RemoveAll(l.Files, dir) // Some of the scripts make it on the host.
		got := l.ssh(t, fmt.Sprintf("d=%q f=%q up=%s; %s", dir, dir+"/file", strings.Repeat("../", 20), script), "", false)
		g.Expect(got.Stdout+got.Stderr).NotTo(ContainSubstring("canary"), script)
		g.Expect(tree(g, shell.Disk("/"), dir)).To(Equal(before), script)
		g.Expect(must(os.Stat(dir+"/file")).ModTime()).To(Equal(modified), script)
	}
}

func TestARefusedMoveLosesNothing(t *testing.T) {
	g, l := NewWithT(t), newLab(t).asRoot()
	g.Expect(l.ssh(t, "mv /etc/job/key /etc/words", "", false)).To(Equal(result{Stderr: "mv: /etc/words: Permission denied\n", Status: 1}))
	g.Expect(os.ReadFile(l.backing)).To(BeEquivalentTo("old\n"))
}

func BenchmarkRealProgram(b *testing.B) {
	host := (&Fleet{}).Add("node", "", "10.0.0.1")
	host.Mount("/etc/words", Text("one\ntwo\n"))
	for name, script := range map[string]string{
		"ours": "cat /etc/words", "reads": "grep one /etc/words", "writes": "cp /etc/words /tmp/copy",
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if output, status := host.Run(b.Context(), script); status != 0 {
					b.Fatal(output)
				}
			}
		})
	}
}
