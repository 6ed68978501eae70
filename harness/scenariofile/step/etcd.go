package step

import (
	"context"
	"fmt"
	"slices"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/harness/kit"
	"github.com/relapse-harness/relapse/internal/plumbing/strictyaml"
)

// MemberConfig installs a new configuration directory under a running etcd member.
type MemberConfig struct {
	// Member is master/N.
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

var masters = []string{"master/0", "master/1", "master/2"}

// onMember injects a fault into the etcd member on a host. Its output is the host.
func (c *Compiler) onMember(at strictyaml.Place, host, fault string, arguments harness.Arguments) Action {
	c.Refuse(at, OneOf("member", host, masters...))
	arguments["member"] = slices.Index(masters, host)
	return func(ctx context.Context, p *harness.Platform) (string, error) {
		return host, kit.Inject(fault, arguments)(ctx, p)
	}
}

func etcdBelow(_ *Compiler, _ Step, limit strictyaml.Size) Action {
	return withoutOutput(func(ctx context.Context, p *harness.Platform) error {
		size, err := kit.DatabaseSize(ctx, p)
		if err != nil {
			return err
		}
		if size >= int64(limit) {
			return kit.Damage(fmt.Sprintf("a member's database has %d MiB", size>>20))
		}
		return nil
	})
}
