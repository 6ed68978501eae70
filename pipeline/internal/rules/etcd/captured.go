package etcd

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/relapse-harness/relapse/internal/capture"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/action"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
)

// A capture has what etcdctl printed once. That is enough for these findings, and for no repair.
func init() {
	for cause, diagnose := range map[format.Cause]func(printed) ([]plan.Diagnosis, error){
		format.EtcdNoSpace: printed.noSpace, format.EtcdMemberUnhealthy: printed.unhealthy,
		rule.EtcdNoLeader: printed.noLeader, nearlyFull: printed.nearlyFull,
	} {
		rule.OnCaptures(cause, func(_ context.Context, v *access.View) ([]plan.Diagnosis, error) {
			if v.Capture.Etcd == nil {
				return nil, access.NotCaptured("etcd's status")
			}
			return diagnose(printed{v.Capture.Etcd})
		})
	}
}

type printed struct{ *capture.Etcd }

func (p printed) memberWith(is func(*pb.Member) bool) string {
	if i := slices.IndexFunc(p.Members.GetMembers(), is); i >= 0 {
		return p.Members.Members[i].GetName()
	}
	return ""
}

// raised names the members that have raised an alarm.
func (p printed) raised(alarm pb.AlarmType) (members []string) {
	for _, a := range p.Alarms.GetAlarms() {
		if a.GetAlarm() == alarm {
			name := p.memberWith(func(m *pb.Member) bool { return m.GetID() == a.GetMemberID() })
			members = append(members, cmp.Or(name, fmt.Sprintf("%x", a.GetMemberID())))
		}
	}
	return members
}

func (p printed) noSpace() ([]plan.Diagnosis, error) {
	if p.Alarms == nil {
		return nil, access.NotCaptured("etcd's alarms")
	}
	members := p.raised(pb.AlarmType_NOSPACE)
	if len(members) == 0 {
		return nil, nil
	}
	d := plan.Escalate("etcd", "NOSPACE is raised by member "+text.Some(members),
		"relapse heal can repair that on the cluster itself", showStatus)
	for _, m := range p.Members.GetMembers() {
		d = d.Through(plan.Object{Kind: "EtcdMember", Name: m.GetName()})
	}
	return []plan.Diagnosis{d.Affecting(everyWriter)}, nil
}

func (p printed) unhealthy() (found []plan.Diagnosis, _ error) {
	report := func(name, evidence string) {
		d := plan.Escalate(name, evidence, "read its log", showStatus).Affecting("the cluster's tolerance of another failure")
		found = append(found, d.Through(plan.Object{Kind: "EtcdMember", Name: name}))
	}
	for _, name := range p.raised(pb.AlarmType_CORRUPT) {
		report(name, "it has raised the alarm CORRUPT")
	}
	if p.Health == nil {
		return found, access.NotCaptured("etcd's health")
	}
	for _, h := range p.Health {
		if !h.Health && !strings.HasPrefix(h.Endpoint, "unix") {
			name := p.memberWith(func(m *pb.Member) bool { return slices.Contains(m.GetClientURLs(), h.Endpoint) })
			report(cmp.Or(name, h.Endpoint), "etcdctl found "+h.Endpoint+" unhealthy: "+h.Error)
		}
	}
	return found, nil
}

func (p printed) noLeader() ([]plan.Diagnosis, error) {
	if len(p.Status) == 0 {
		return nil, access.NotCaptured("etcd's status")
	}
	if slices.ContainsFunc(p.Status, func(s capture.EndpointStatus) bool { return s.Status.Leader != 0 }) {
		return nil, nil
	}
	evidence := fmt.Sprintf("%s answered, and none had a leader at that moment", text.Count(len(p.Status), "member"))
	d := plan.Escalate("etcd", evidence, "bring back the members that are away. Restart none that runs", showStatus)
	return []plan.Diagnosis{d.Affecting("every read and write of the cluster")}, nil
}

func (p printed) nearlyFull() ([]plan.Diagnosis, error) {
	for _, member := range p.Status {
		s := member.Status
		if s.DbSizeQuota == 0 {
			return nil, access.NotCaptured("etcd's quota, which its status has only from 3.6")
		}
		if s.DbSizeQuota > 0 && isNearlyFull(s, s.DbSizeQuota) {
			evidence := fmt.Sprintf("%s has a database of %s, with %s in use, and a quota of %s", member.Endpoint, action.MiB(s.DbSize),
				action.MiB(s.DbSizeInUse), action.MiB(s.DbSizeQuota))
			d := plan.Escalate("etcd", evidence, "delete what is not needed, and then compact and defragment", showStatus)
			return []plan.Diagnosis{d.Affecting("every write to the cluster, once it is full")}, nil
		}
	}
	if len(p.Status) == 0 {
		return nil, access.NotCaptured("etcd's status")
	}
	return nil, nil
}
