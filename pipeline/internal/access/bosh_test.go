package access

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/relapse-harness/relapse/pipeline/format"
)

func TestBOSHGetsToCleanUpWhenItsTimeRunsOut(t *testing.T) {
	g, dir := NewWithT(t), t.TempDir()
	const script = "#!/bin/sh\ncd \"$(dirname \"$0\")\"\ntrap 'rm user; exit 1' TERM\ntouch user\nwhile :; do sleep 0.02; done\n"
	g.Expect(os.WriteFile(filepath.Join(dir, "bosh"), []byte(script), 0o700)).To(Succeed())
	t.Setenv("PATH", dir+string(os.PathListSeparator)+os.Getenv("PATH"))
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() {
		_, err := New(format.Target{BOSH: &format.BOSH{Deployment: "d"}}).Run(ctx, "master/0", "true")
		ended <- err
	}()

	g.Eventually(filepath.Join(dir, "user"), "30s").Should(BeAnExistingFile())
	cancel()
	g.Expect(<-ended).To(HaveOccurred())
	g.Expect(filepath.Join(dir, "user")).NotTo(BeAnExistingFile())
}
