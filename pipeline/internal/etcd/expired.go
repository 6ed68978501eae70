package etcd

import (
	"context"
	"errors"
	"fmt"

	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/action"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
)

// expired is this client's word on a member's certificate. A member's word on the client's is another.
const expired = "x509: certificate has expired"

// diagnoseExpired asks the hosts, since with every certificate expired there is no list of members, and since this machine's clock may be wrong.
func (c *cluster) diagnoseExpired(ctx context.Context, members []*member) (diagnoses []plan.Diagnosis, _ error) {
	const affected = "every new client of those members; the API server too, as soon as it or they restart"
	repair := plan.Diagnosis{Affected: affected}
	masters, err := c.HostNames(ctx, format.RoleMaster)
	for _, host := range masters {
		renew := action.RenewCertificate{Host: host}
		due, hostErr := renew.Needed(ctx, c.Systems)
		if err = errors.Join(err, hostErr); due && hostErr == nil {
			repair.Findings = append(repair.Findings, format.Finding{Cause: format.EtcdCertExpired, Subject: host, Evidence: "kubeadm has its etcd-server certificate as expired, and a new connection gets " + expired})
			repair.Steps = append(repair.Steps, plan.Do(renew, "renew the certificate on "+host, "each host's has its own names, and etcd reads it at the next handshake").Lasting())
		}
	}
	if len(repair.Steps) == len(members) {
		for _, m := range members {
			repair.Steps = append(repair.Steps, plan.Do(action.AwaitMember{URL: m.ClientURLs[0]}, "wait for member "+m.Name, "a new connection is the proof").Lasting())
		}
		return []plan.Diagnosis{repair}, nil
	}
	for _, m := range members {
		diagnoses = append(diagnoses, plan.Escalate(format.EtcdMemberUnhealthy, m.Name, m.health.Error(),
			fmt.Sprintf("kubeadm confirms that on %d hosts, for %d members: check this machine's clock, and renew each certificate on its own host; a restart would only cut off the clients that are left", len(repair.Steps), len(members)),
			action.CheckExpiration, showHealth).Affecting(affected))
	}
	return diagnoses, err
}
