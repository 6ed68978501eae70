package etcd

import (
	"syscall"
	"testing"

	"go.uber.org/zap"
)

func TestAFatalErrorNamesItsCause(t *testing.T) {
	fields := []zap.Field{zap.String("bucket", "key"), zap.Error(syscall.ENOSPC)}
	got := fatalError("failed to commit tx", fields)
	if want := "failed to commit tx: no space left on device"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
