package cli

import (
	"fmt"
	"os"
	"syscall"
	"testing"

	. "github.com/onsi/gomega"
)

func TestOnlyAClosedStandardOutputGoesUnreported(t *testing.T) {
	g := NewWithT(t)
	failure := func(path string, cause error) error {
		return fmt.Errorf("describe: %w", &os.PathError{Op: "write", Path: path, Err: cause})
	}
	g.Expect(readerHasLeft(failure(os.Stdout.Name(), syscall.EPIPE))).To(BeTrue())
	g.Expect(readerHasLeft(failure(os.Stdout.Name(), syscall.ENOSPC))).To(BeFalse())
	g.Expect(readerHasLeft(failure("report.json", syscall.EPIPE))).To(BeFalse())
}
