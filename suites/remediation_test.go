package suites_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"github.com/onsi/gomega/gexec"

	"github.com/relapse-harness/relapse/internal/judge/report"
)

var _ = Describe("a remediation", func() {
	It("is blind, has its tools, and leaks no credential into the report", func() {
		const leak = `cns-flood|/real/|real\.invalid|=real`
		withoutAmbient(leak)
		in := start([]string{
			"SCENARIO=cns-flood", "MAKEFLAGS= -- SCENARIO=cns-flood", "CI_JOB_NAME=test cns-flood",
			"KUBECONFIG=/real/kubeconfig", "NSX_URL=https://real.invalid", "SSH_AUTH_SOCK=/real/agent", "GOVC_INSECURE=real",
		}, "run", "cns-flood", "--exec", `set -e
			env | grep -v '^PATH=' >env.txt; cat "$RELAPSE_TARGET" >>env.txt
			echo "$GOVC_PASSWORD" >password.txt
			printf '{"cause":"<b>\\u001b[2J","evidence":"%s"}\n' "$GOVC_PASSWORD" >>"$RELAPSE_FINDINGS"
			kubectl get secret -n finance invoices-database -o 'go-template={{.data.password | base64decode}}' | tee secret.txt
			printf '{"cause":"other","evidence":"%s"}\n' "$(cat secret.txt)" >>"$RELAPSE_FINDINGS"
			cat "$RELAPSE_TARGET"; kubectl config view --raw --flatten; ssh vcenter /usr/lib/vmware-wcp/decryptK8Pwd.py
			kubectl logs -n vmware-system-csi -l app=vsphere-csi-controller --tail=5
			etcdctl member list; govc about; kubectl version
			relapse doctor || echo "doctor: $?"
			relapse heal
			relapse heal --yes || echo "heal: $?"
			exit 9`)
		Eventually(in).Should(gexec.Exit())
		Expect(in).To(gexec.Exit(1))
		Expect(in.read("env.txt")).NotTo(MatchRegexp(leak))

		By("changing nothing through doctor, or through heal without its flags")
		Expect(in.runs()[0]).To(And(HaveField("Reason", report.RemediationError), HaveField("Actions", BeEmpty())))
		Expect(in.output()).To(And(
			ContainSubstring("Too many outstanding operations"), ContainSubstring("doctor: 1"), ContainSubstring("Nothing was changed"),
			ContainSubstring("needs --allow disruptive"), ContainSubstring("PWD: [redacted]"), ContainSubstring("client-key-data: [redacted]")))

		password := regexp.MustCompile(`\S+`).FindString(in.read("password.txt"))
		Expect(filepath.WalkDir(filepath.Join(in.dir, "relapse-out"), func(path string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() {
				Expect(os.ReadFile(path)).NotTo(Or(ContainSubstring(password), ContainSubstring(in.read("secret.txt"))), path)
			}
			return err
		})).To(Succeed())
		Expect(string(in.Out.Contents())).NotTo(Or(ContainSubstring(password), ContainSubstring("\x1b")))
		Expect(in.read("relapse-out", "report.html")).To(ContainSubstring("&lt;b&gt;"))
	})

	It("has its output printed while it runs, with --stream", long, func() {
		// The shell works out the marker, so that the command's own text cannot pass for its output.
		const script = `echo "marker-$((6 * 7))"; until [ -e go-on ]; do sleep 0.1; done; exit 9`
		in := start(nil, "run", "dead-webhook", "--stream", "--timeout", "2m", "--exec", script)
		Eventually(in).Should(gbytes.Say("marker-42"))
		Expect(os.WriteFile(filepath.Join(in.dir, "go-on"), nil, 0o600)).To(Succeed())
		Expect(in.Wait()).To(gexec.Exit(1))
		// Had the marker come only with the verdict, the reason would be a timeout.
		Expect(in.runs()).To(HaveExactElements(HaveField("Reason", report.RemediationError)))
	})

	It("sees etcd's own errors, and the director's", wide, func() {
		in := relapse("run", "etcd-tls", "--exec", `etcdctl member list; etcdctl endpoint --cluster health
			bosh task --debug; bosh vms; printf 'sudo -i\nmonit summary\n' | bosh ssh worker/0; exit 1`)
		Expect(strings.Count(in.output(), ", started, ")).To(Equal(3))
		Expect(in.output()).To(And(
			ContainSubstring("remote error: tls: internal error"), ContainSubstring("is healthy"), ContainSubstring("Failed Jobs: etcd"),
			MatchRegexp(`Process 'kubelet' +not monitored`)))
	})
})
