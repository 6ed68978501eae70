package starter

import (
	"os"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/relapse-harness/relapse/cli/catalogue"
	"github.com/relapse-harness/relapse/cli/config"
)

func TestARunbookIsPairedByWhatItSaysAndDoes(t *testing.T) {
	known := newIndex(catalogue.BuiltIn())
	for _, test := range []struct{ path, content, scenario string }{
		{"store-full.sh", "# mvcc: database space exceeded\netcdctl compact $rev\netcdctl defrag\netcdctl alarm disarm", "etcd-nospace"},
		{"shrink.sh", "etcdctl alarm list | grep NOSPACE\netcdctl compact $rev\netcdctl defrag\netcdctl alarm disarm", "etcd-nospace"},
		{"approve_csrs.py", "for csr in pending('kubernetes.io/kubelet-serving'):\n  kubectl('certificate approve', csr)", "kubelet-csr-pending"},
		{"after-renewal.yml", "- hosts: all\n  tasks:\n  - shell: kubeadm certs check-expiration; crictl stop kube-scheduler # Unauthorized",
			"certs-renewed-not-restarted"},
		{"coredns-config.sh", "kubectl -n kube-system apply -f Corefile.previous\nkubectl rollout restart deploy/coredns", "bad-corefile"},
		{"cronjob-stuck.sh", "# concurrencyPolicy Forbid: the backup has not run\nkubectl delete job $active", "cronjob-forbid-stuck"},
		{"send-invoice.sh", "psql -c 'select 1' | mail -s invoice accounts", ""},
	} {
		guess := known.guess(Runbook{Path: test.path, content: test.content})
		if test.scenario == "" && guess.Certainty == Doubtful {
			continue
		}
		if guess.Scenario != test.scenario || guess.Certainty == Doubtful {
			t.Errorf("%s: guessed %+v, and wanted %q", test.path, guess, test.scenario)
		}
	}
}

func TestLibrariesAreLeftOutAndADoubtfulPairIsCommentedOut(t *testing.T) {
	g, folder := NewWithT(t), t.TempDir()
	for path, content := range map[string]string{
		"dead-webhook.sh":     "#!/bin/sh\n. ./lib/settings.sh\nkubectl get pods\n",
		"old/dead-webhook.sh": "#!/bin/sh\nkubectl get pods\n",
		"lib/settings.sh":     "[ -n \"$NS\" ] || NS=default\n",
		"lib/log.sh":          "#!/bin/bash\nset -eu\nLEVEL=info\nlog() { echo \"$@\"; }\n",
		"lib/kube.py":         "def run(): pass\n",
		"lib/__init__.py":     "",
		"tidy.py":             "from lib.kube import run\nrun()\n",
	} {
		g.Expect(os.MkdirAll(filepath.Dir(filepath.Join(folder, path)), 0o700)).To(Succeed())
		g.Expect(os.WriteFile(filepath.Join(folder, path), []byte(content), 0o600)).To(Succeed())
	}
	g.Expect(Write(Options{Folder: folder, CI: "github"})).To(HaveField("Runbooks", ConsistOf(
		And(HaveField("Path", "dead-webhook.sh"), HaveField("Certainty", Sure)),
		And(HaveField("Path", "old/dead-webhook.sh"), HaveField("Certainty", Doubtful)),
		HaveField("Path", "tidy.py"))))
	written := filepath.Join(folder, "relapse.yaml")
	g.Expect(config.Load(written, true)).To(HaveField("Scenarios", HaveLen(1)))
	g.Expect(os.ReadFile(written)).To(ContainSubstring(`# - {name: dead-webhook, exec: "sh ./old/dead-webhook.sh"}`))
}
