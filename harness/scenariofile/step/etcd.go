package step

import (
	"context"
	"fmt"
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/harness/kit"
	"github.com/relapse-harness/relapse/internal/client/etcdclient"
	"github.com/relapse-harness/relapse/internal/plumbing/strictyaml"
	"github.com/relapse-harness/relapse/internal/protocol/wire"
)

// MemberConfig installs a new configuration directory under a running etcd member.
type MemberConfig struct {
	// Member is its host, such as master/1 or control-plane-1.
	Member string `json:"member"`
	// BadKeypair makes the new key not match its certificate.
	BadKeypair bool `json:"badKeypair,omitempty"`
}

func init() {
	declare(definition[strictyaml.Size]{
		key: "etcdBelow", group: etcd, judges: always[strictyaml.Size],
		doc:     "Checks that no member's database has reached this size.",
		example: "etcdBelow: 8Mi",
		compile: etcdBelow,
	})
	declare(definition[int]{
		key: "etcdFree", group: etcd, judges: always[int],
		doc:     "Checks that each member has this percentage of its quota free, whatever that quota is by now.",
		example: "etcdFree: 50",
		compile: etcdFree,
	})
	declare(definition[int]{
		key: "etcdMembers", group: etcd, judges: always[int],
		doc:     "Checks that every member answers, belongs to the same cluster, and lists this many members.",
		example: "etcdMembers: 3",
		compile: etcdMembers,
	})
	declare(definition[string]{
		key: "fillEtcd", group: etcd,
		doc:     "Rewrites this key until its history has used up needs.etcdQuota, which may be at most 256Mi.",
		example: "fillEtcd: /inventory/snapshot",
		compile: func(c *Compiler, s Step, key string) Action {
			c.requireSmallQuota(s.Place, "fillEtcd")
			return withoutOutput(kit.FillHistory(key))
		},
	})
	declare(definition[string]{
		key: "expireEtcdCertificate", group: etcd, output: true,
		doc:     "Gives a member a serving certificate that has run out. Open connections go on. The output is the member.",
		example: "expireEtcdCertificate: master/0",
		compile: func(c *Compiler, s Step, host string) Action {
			return c.onMember(s.Place, host, "expire-etcd-certificate", harness.Arguments{})
		},
	})
	declare(definition[MemberConfig]{
		key: "replaceEtcdConfig", group: etcd, output: true,
		doc:     "Replaces the configuration directory under a running member, which is the fault of etcd-tls. The output is the member.",
		example: "replaceEtcdConfig: {member: master/1}",
		compile: func(c *Compiler, s Step, config MemberConfig) Action {
			return c.onMember(s.Place, config.Member, "replace-etcd-config", harness.Arguments{"badKeypair": config.BadKeypair})
		},
	})
}

// requireSmallQuota keeps a run from writing gigabytes, three times over.
func (c *Compiler) requireSmallQuota(at strictyaml.Place, key string) {
	const maxQuota = 256 << 20
	quota := int64(c.Needs.EtcdQuota)
	c.Require(at, quota > 0 && quota <= maxQuota, key+" needs an etcdQuota of at most 256Mi under needs")
}

// masters and controlPlanes are the hosts of the members, under tkgi and under kubeadm.
var (
	masters       = []string{"master/0", "master/1", "master/2"}
	controlPlanes = []string{wire.ControlPlaneName(0), wire.ControlPlaneName(1), wire.ControlPlaneName(2)}
)

// onMember injects a fault into the etcd member on a host, which can have either distribution's name. Its output is the host.
func (c *Compiler) onMember(at strictyaml.Place, host, fault string, arguments harness.Arguments) Action {
	c.Refuse(at, OneOf("member", host, slices.Concat(masters, controlPlanes)...))
	c.Needs.ThreeMembers = true
	member := max(slices.Index(masters, host), slices.Index(controlPlanes, host))
	arguments["member"] = member
	return func(ctx context.Context, p *harness.Platform) (string, error) {
		return p.Needs.MemberHost(member), kit.Inject(fault, arguments)(ctx, p)
	}
}

// askMembers makes one call to each member, over a new connection.
func askMembers[T any](ctx context.Context, p *harness.Platform, call func(*grpc.ClientConn) (T, error)) ([]T, error) {
	config, err := etcdclient.TLS(p.Etcd.Login)
	if err != nil {
		return nil, fmt.Errorf("load the certificates for etcd: %w", err)
	}
	answers := make([]T, len(p.Etcd.Login.Endpoints))
	for i, endpoint := range p.Etcd.Login.Endpoints {
		err := etcdclient.Once(config, endpoint, func(conn *grpc.ClientConn) (err error) {
			answers[i], err = call(conn)
			return err
		})
		if err != nil {
			return nil, fmt.Errorf("ask %s: %w", p.Needs.MemberHost(i), err)
		}
	}
	return answers, nil
}

// databasesFit checks each member's database against a limit, which may depend on that member's quota.
func databasesFit(limit func(quota int64) int64) Action {
	return withoutOutput(func(ctx context.Context, p *harness.Platform) error {
		statuses, err := askMembers(ctx, p, func(conn *grpc.ClientConn) (*pb.StatusResponse, error) {
			return pb.NewMaintenanceClient(conn).Status(ctx, &pb.StatusRequest{})
		})
		for _, status := range statuses {
			if status.DbSize >= limit(status.DbSizeQuota) {
				return kit.Damage(fmt.Sprintf("a member's database has %d MiB, of a quota of %d", status.DbSize>>20, status.DbSizeQuota>>20))
			}
		}
		return err
	})
}

func etcdBelow(_ *Compiler, _ Step, limit strictyaml.Size) Action {
	return databasesFit(func(int64) int64 { return int64(limit) })
}

func etcdFree(c *Compiler, s Step, percent int) Action {
	c.Require(s.Place, percent > 0 && percent < 100, "etcdFree is a percentage, from 1 to 99")
	return databasesFit(func(quota int64) int64 { return quota / 100 * int64(100-percent) })
}

func etcdMembers(c *Compiler, _ Step, want int) Action {
	if want > 1 {
		c.Needs.ThreeMembers = true
	}
	return withoutOutput(func(ctx context.Context, p *harness.Platform) error {
		lists, err := askMembers(ctx, p, func(conn *grpc.ClientConn) (*pb.MemberListResponse, error) {
			return pb.NewClusterClient(conn).MemberList(ctx, &pb.MemberListRequest{})
		})
		for i, list := range lists {
			if list.Header.ClusterId != lists[0].Header.ClusterId {
				return kit.Damage(fmt.Sprintf("%s and %s belong to different clusters", p.Needs.MemberHost(0), p.Needs.MemberHost(i)))
			}
			if len(list.Members) != want {
				return kit.Damage(fmt.Sprintf("%s lists %d members", p.Needs.MemberHost(i), len(list.Members)))
			}
		}
		return err
	})
}
