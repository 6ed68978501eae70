package suites_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gexec"

	"github.com/relapse-harness/relapse/internal/judge/machine"
	"github.com/relapse-harness/relapse/internal/judge/report"
)

// within runs a shell script in which "$0" is relapse.
func within(script string, prefix ...string) invocation {
	GinkgoHelper()
	words := append(prefix, "sh", "-ec", script, binary)
	in := launch(GinkgoT().TempDir(), nil, exec.Command(words[0], words[1:]...))
	in.Wait()
	return in
}

// ownMounts lets a script mount what only it and its children see.
var ownMounts = []string{"unshare", "--map-root-user", "--mount"}

var _ = Describe("a run's surroundings", func() {
	It("may have no HOME, a very long TMPDIR, a proxy, few open files, and a user who is not root", wide, func() {
		var proxied atomic.Int32
		proxy := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { proxied.Add(1) }))
		DeferCleanup(proxy.Close)
		user := ""
		if os.Geteuid() == 0 {
			user = "setpriv --reuid 65534 --regid 65534 --clear-groups"
		}
		// The copy is for a user who cannot enter the checkout.
		in := within(fmt.Sprintf(`cp "$0" relapse; chmod 777 . "$TMPDIR"
			export TMPDIR="$TMPDIR%s"; (umask 0; mkdir -p "$TMPDIR")
			for name in http_proxy https_proxy all_proxy HTTP_PROXY HTTPS_PROXY ALL_PROXY; do export $name=%s; done
			unset HOME XDG_STATE_HOME no_proxy NO_PROXY; ulimit -n %d
			%s ./relapse run cns-flood kube-dns-overlay --parallel 2; rmdir "$TMPDIR"`,
			strings.Repeat("/a folder with a long name", 40), proxy.URL, machine.MinOpenFiles, user))
		Expect(in).To(gexec.Exit(0))
		Expect(in.runs()).To(HaveEach(HaveField("Warnings", BeEmpty())))
		Expect(proxied.Load()).To(BeZero())
	})

	It("are refused with too few open files", func() {
		Expect(within(`ulimit -n 64; "$0" run cns-flood`).refusal()).To(ContainSubstring("ulimit -Hn allows 64"))
	})

	Context("with a folder that cannot be written", long, func() {
		DescribeTable("are refused", func(mount, folder, why string) {
			in := within(fmt.Sprintf(`mkdir relapse-out; mount -t tmpfs -o %s none %s; "$0" run dead-webhook`, mount, folder), ownMounts...)
			Expect(in.refusal()).To(ContainSubstring(why))
		},
			Entry(nil, "ro", "relapse-out", "read-only file system"), Entry(nil, "size=4k", "relapse-out", "no space left on device"),
			Entry(nil, "ro", `"$TMPDIR"`, "read-only file system"), Entry(nil, "size=4k", `"$TMPDIR"`, "no space left on device"))

		// The audit log may have lost a write, so not even a recovery can be believed.
		DescribeTable("give no verdict once it fills up", func(folder string) {
			in := within(fmt.Sprintf(`mkdir relapse-out; export FULL=%s; mount -t tmpfs -o size=200m none "$FULL"
				"$0" run dead-webhook --exec 'relapse heal --yes; cat /dev/zero >"$FULL/ballast"; true' || status=$?
				rm "$FULL/ballast"; test -z "$(ls -A "$TMPDIR")"; exit $status`, folder), ownMounts...)
			Expect(in).To(gexec.Exit(3))
			Expect(string(in.Out.Contents())).To(MatchRegexp(`(?s)inconclusive.*no space left on device`))
		}, Entry("for output", "relapse-out"), Entry("for temporary files", `"$TMPDIR"`))
	})

	It("may hold three more runs", long, func() {
		var all []invocation
		for _, name := range []string{"cns-flood", "dead-webhook", "etcd-tls", "kube-dns-overlay"} {
			all = append(all, start(nil, "run", name))
		}
		for _, in := range all {
			Expect(in.Wait()).To(gexec.Exit(0))
			in.leavesNothing()
		}
	})

	It("see no traffic but on loopback and local sockets", long, func() {
		in := within(`strace --follow-forks --seccomp-bpf --quiet=all --signal=none --string-limit=0 --trace=connect,bind,sendto,sendmsg,sendmmsg --output=trace \
			"$0" run --parallel 2 ` + strings.Join(five, " "))
		Expect(in.runs()).To(HaveEach(HaveField("Verdict", report.Pass)))
		trace := in.read("trace")
		addresses := regexp.MustCompile(`(?:inet_addr\(|AF_INET6, )"([^"]+)"`).FindAllStringSubmatch(trace, -1)
		Expect(addresses).To(And(Not(BeEmpty()), HaveLen(strings.Count(trace, "sa_family=AF_INET"))))
		for _, address := range addresses {
			Expect(netip.MustParseAddr(address[1]).Unmap().IsLoopback()).To(BeTrue(), address[0])
		}
		Expect(regexp.MustCompile(`sa_family=\w+`).FindAllString(trace, -1)).To(HaveEach(MatchRegexp(`=AF_(INET6?|UNIX|NETLINK)$`)))
	})
})

var _ = It("the archive has its checksum and licences, and runs with no checkout and no module cache", long, func() {
	out := GinkgoT().TempDir()
	output, err := exec.Command("make", "-C", repository("."), "dist", "DIST="+out).CombinedOutput()
	Expect(err).NotTo(HaveOccurred(), "%s", output)
	in := within(fmt.Sprintf(`(cd %[1]q; sha256sum --check SHA256SUMS; tar -xf *.tar.gz --strip-components 1)
		for gone in "$(go env GOMODCACHE)" "$(go env GOROOT)" %[2]q; do mount -t tmpfs none "$gone"; done
		%[1]q/relapse run cns-flood`, out, repository(".")), ownMounts...)
	Expect(in).To(gexec.Exit(0))
	for _, work := range []string{"go", "uplot", "k8s.io/kubernetes", "github.com/coredns/coredns"} {
		Expect(filepath.Join(out, "licenses", work, "LICENSE")).To(BeARegularFile())
	}
})
