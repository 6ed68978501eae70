package platform

import (
	"context"
)

type etcdSnapshotArguments struct {
	File string `json:"file" jsonschema:"pattern=^[a-z0-9-]+\\.db$" jsonschema_description:"Its name, such as nightly.db."`
}

var _ = addFault(fault[etcdSnapshotArguments]{
	name: "snapshot-etcd",
	doc:  "Takes one snapshot of etcd, and leaves a copy on each member's host: in /var/backups, or in /var/vcap/store under BOSH.",
	inject: func(_ context.Context, p *platform, a etcdSnapshotArguments) (string, error) {
		return "", p.etcd.Snapshot(a.File)
	},
})

var _ = addFault(fault[etcdSnapshotArguments]{
	name: "restore-etcd",
	doc:  "Restores every member from what snapshot-etcd took, with no revision bump. The control plane keeps running.",
	inject: func(ctx context.Context, p *platform, a etcdSnapshotArguments) (string, error) {
		return "etcd", p.etcd.Restore(ctx, a.File)
	},
})
