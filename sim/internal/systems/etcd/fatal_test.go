package etcd

import (
	"io/fs"
	"strings"
	"syscall"
	"testing"

	"go.uber.org/zap"

	"github.com/relapse-harness/relapse/internal/protocol/record"
)

func TestAFatalErrorIsRecordedWithItsCause(t *testing.T) {
	for cause, verb := range map[error]string{syscall.ENOSPC: record.FullDisk, syscall.EIO: record.Swallowed} {
		var got record.Record
		fields := []zap.Field{zap.String("bucket", "key"), zap.Error(&fs.PathError{Op: "write", Path: "db", Err: cause})}
		recordFatal(func(r record.Record) { got = r }, fatalError("failed to commit tx", fields))
		if got.Verb != verb || !strings.Contains(got.Summary, "failed to commit tx: write db: "+cause.Error()) {
			t.Errorf("after %v, got %+v, want the verb %q", cause, got, verb)
		}
	}
}
