package tools

import (
	"time"

	"github.com/spf13/cobra"
	commands "go.etcd.io/etcd/etcdutl/v3/etcdutl"
	"go.etcd.io/etcd/server/v3/storage/wal"
)

// etcdutl is put together here, since upstream has its root command in a main package.
func etcdutl(args []string) int {
	// The default preallocates 64 MB for each restored member.
	wal.SegmentSizeBytes = 4 << 20
	root := &cobra.Command{Use: "etcdutl", Short: "Works on etcd's files: snapshots and data directories."}
	root.PersistentFlags().DurationVar(&commands.FlockTimeout, "timeout", 10*time.Second, "how long to wait for the database's lock")
	root.PersistentFlags().StringVarP(&commands.OutputFormat, "write-out", "w", "simple", "fields, json, protobuf, simple or table")
	root.AddCommand(commands.NewDefragCommand(), commands.NewSnapshotCommand(), commands.NewHashKVCommand(),
		commands.NewVersionCommand(), commands.NewMigrateCommand())
	root.SetArgs(args)
	if root.Execute() != nil {
		return 1
	}
	return 0
}
