package etcd

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strconv"
	"strings"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/server/v3/auth"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.etcd.io/etcd/server/v3/storage/datadir"
	"go.etcd.io/etcd/server/v3/storage/mvcc"
	"go.etcd.io/etcd/server/v3/storage/wal"

	"github.com/relapse-harness/relapse/internal/protocol/record"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

// compactionKey is kube-apiserver's one key outside /registry/, which it rewrites at each compaction.
const compactionKey = "compact_rev_key"

// Items lists the members and their data directories, the alarms, who may use etcd, and the keys that are not Kubernetes' own.
func (c *Cluster) Items(ctx context.Context) wire.Items {
	server := c.mostCurrent()
	var all wire.Items
	for _, m := range c.Members {
		if wal.Exist(datadir.ToWALDir(m.dataDir())) {
			all.Items = append(all.Items, wire.Item{System: string(record.Etcd), Resource: "datadirectories", Name: strconv.Itoa(m.index)})
		}
	}
	for _, part := range []struct {
		resource string
		read     func() ([]wire.Item, error)
	}{
		{"members", func() ([]wire.Item, error) { return c.memberItems(server), nil }},
		{"alarms", func() ([]wire.Item, error) { return alarmItems(server), nil }},
		{"auth", func() ([]wire.Item, error) { return authItems(server.AuthStore()), nil }},
		{"users", func() ([]wire.Item, error) { return userItems(server.AuthStore()) }},
		{"roles", func() ([]wire.Item, error) { return roleItems(server.AuthStore()) }},
		{"keys", func() ([]wire.Item, error) { return keyItems(ctx, server) }},
	} {
		unread := string(record.Etcd) + " " + part.resource
		if server == nil {
			all.Unread = append(all.Unread, unread)
			continue
		}
		items, err := whileRunning(server, part.read)
		if err != nil {
			all.Unread = append(all.Unread, unread)
			continue
		}
		for _, item := range items {
			item.System, item.Resource = string(record.Etcd), part.resource
			all.Items = append(all.Items, item)
		}
	}
	return all
}

// whileRunning keeps a member from closing its database during a read.
func whileRunning(server *etcdserver.EtcdServer, read func() ([]wire.Item, error)) ([]wire.Item, error) {
	var items []wire.Item
	var err error
	done := make(chan struct{})
	server.GoAttach(func() {
		defer close(done)
		items, err = read()
	})
	select {
	case <-done:
		return items, err
	case <-server.StoppingNotify():
		return nil, errors.New("the member is stopping")
	}
}

func (c *Cluster) memberItems(server *etcdserver.EtcdServer) []wire.Item {
	var items []wire.Item
	for _, member := range server.Cluster().Members() {
		items = append(items, wire.Item{Name: c.memberName(member.PeerURLs), Fields: map[string]string{
			"id": member.ID.String(), "peerURLs": strings.Join(member.PeerURLs, ","), "learner": strconv.FormatBool(member.IsLearner),
		}})
	}
	return items
}

// dataDir is the real folder of the member's data.
func (m *Member) dataDir() string {
	if e := m.server.Load(); e != nil {
		return e.Server.Cfg.DataDir
	}
	return m.stockDataDir()
}

// Owns gives the member's index if a file of its host is in its data directory.
func (m *Member) Owns(name string) (member string, running bool) {
	folder := strings.TrimPrefix(datadir.ToMemberDir(m.dataDir()), m.onHost("/"))
	if !strings.HasPrefix(name, folder+"/") {
		return "", false
	}
	return strconv.Itoa(m.index), m.Running()
}

func alarmItems(server *etcdserver.EtcdServer) (items []wire.Item) {
	for _, alarm := range server.Alarms() {
		items = append(items, wire.Item{Name: alarm.Alarm.String(), Inert: true})
	}
	return items
}

func authItems(store auth.AuthStore) []wire.Item {
	return []wire.Item{{Name: "authentication", Fields: map[string]string{"enabled": strconv.FormatBool(store.IsAuthEnabled())}}}
}

func userItems(store auth.AuthStore) ([]wire.Item, error) {
	list, err := store.UserList(&pb.AuthUserListRequest{})
	if err != nil {
		return nil, err
	}
	var items []wire.Item
	for _, name := range list.Users {
		user, err := store.UserGet(&pb.AuthUserGetRequest{Name: name})
		if err != nil {
			return nil, err
		}
		items = append(items, wire.Item{Name: name, Fields: map[string]string{"roles": strings.Join(user.Roles, ",")}})
	}
	return items, nil
}

func roleItems(store auth.AuthStore) ([]wire.Item, error) {
	list, err := store.RoleList(&pb.AuthRoleListRequest{})
	if err != nil {
		return nil, err
	}
	var items []wire.Item
	for _, name := range list.Roles {
		role, err := store.RoleGet(&pb.AuthRoleGetRequest{Role: name})
		if err != nil {
			return nil, err
		}
		var permissions []string
		for _, p := range role.Perm {
			permissions = append(permissions, fmt.Sprintf("%s %q to %q", p.PermType, p.Key, p.RangeEnd))
		}
		items = append(items, wire.Item{Name: name, Fields: map[string]string{"permissions": strings.Join(permissions, ", ")}})
	}
	return items, nil
}

// keyItems leaves out keys with a lease, such as locks, which go by themselves.
func keyItems(ctx context.Context, server *etcdserver.EtcdServer) ([]wire.Item, error) {
	var items []wire.Item
	// An empty end stands for the last key, and 0 is the byte after the slash.
	for _, span := range [][2]string{{"\x00", "/registry/"}, {"/registry0", ""}} {
		found, err := server.KV().Range(ctx, []byte(span[0]), append([]byte{}, span[1]...), mvcc.RangeOptions{})
		if err != nil {
			return nil, err
		}
		for _, kv := range found.KVs {
			if kv.Lease == 0 && string(kv.Key) != compactionKey {
				digest := fmt.Sprintf("sha256:%.8x", sha256.Sum256(kv.Value))
				items = append(items, wire.Item{Name: string(kv.Key), Fields: map[string]string{"value": digest}, Inert: true})
			}
		}
	}
	return items, nil
}
