package action

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"

	"github.com/relapse-harness/relapse/internal/client/etcdclient"
	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
)

func callMember(s *access.Systems, url string, call func(*grpc.ClientConn) error) error {
	if s.Etcd == nil {
		return errors.New("the target has no etcd")
	}
	config, err := etcdclient.TLS(*s.Etcd)
	if err != nil {
		return err
	}
	return etcdclient.Once(config, url, call)
}

// MemberStatus asks one member about its database.
func MemberStatus(ctx context.Context, s *access.Systems, url string) (status *pb.StatusResponse, err error) {
	err = callMember(s, url, func(conn *grpc.ClientConn) (err error) {
		status, err = pb.NewMaintenanceClient(conn).Status(ctx, &pb.StatusRequest{})
		return err
	})
	return status, err
}

func noSpace(ctx context.Context, s *access.Systems, url string) (alarms []*pb.AlarmMember, err error) {
	err = callMember(s, url, func(conn *grpc.ClientConn) error {
		all, err := pb.NewMaintenanceClient(conn).Alarm(ctx, &pb.AlarmRequest{Action: pb.AlarmRequest_GET})
		alarms = slices.DeleteFunc(all.GetAlarms(), func(a *pb.AlarmMember) bool { return a.Alarm != pb.AlarmType_NOSPACE })
		return err
	})
	return alarms, err
}

// whileFull is the part of an action on a member that is needed only while NOSPACE is raised.
type whileFull struct {
	URL string `json:"url"`
}

func (a whileFull) Needed(ctx context.Context, s *access.Systems) (bool, error) {
	alarms, err := noSpace(ctx, s, a.URL)
	return len(alarms) > 0, err
}

// Compact drops the history before a revision. No key's present value is lost.
type Compact struct {
	whileFull
	Revision int64 `json:"revision"`
}

// CompactTo goes through the member at url.
func CompactTo(url string, revision int64) Compact { return Compact{whileFull{url}, revision} }

func (a Compact) Do(ctx context.Context, s *access.Systems, _ Save) error {
	return callMember(s, a.URL, func(conn *grpc.ClientConn) error {
		_, err := pb.NewKVClient(conn).Compact(ctx, &pb.CompactionRequest{Revision: a.Revision, Physical: true})
		if errors.Is(rpctypes.Error(err), rpctypes.ErrCompacted) {
			return nil
		}
		return err
	})
}

func (a Compact) Commands(*access.Systems) []string {
	return []string{fmt.Sprintf("etcdctl compact --physical %d", a.Revision)}
}

// Defragment gives a member's free pages back. The member serves nothing meanwhile.
type Defragment struct{ whileFull }

// DefragmentAt is for the member at url.
func DefragmentAt(url string) Defragment { return Defragment{whileFull{url}} }

func (a Defragment) Do(ctx context.Context, s *access.Systems, _ Save) error {
	return callMember(s, a.URL, func(conn *grpc.ClientConn) error {
		_, err := pb.NewMaintenanceClient(conn).Defragment(ctx, &pb.DefragmentRequest{})
		return err
	})
}

func (a Defragment) Commands(*access.Systems) []string {
	return []string{"ETCDCTL_ENDPOINTS=" + text.Word(a.URL) + " etcdctl defrag --command-timeout=10m"}
}

// Disarm clears NOSPACE, if every member has room.
type Disarm struct {
	URLs []string `json:"urls"`
}

func (a Disarm) Needed(ctx context.Context, s *access.Systems) (bool, error) {
	if raised, err := (whileFull{a.URLs[0]}).Needed(ctx, s); !raised || err != nil {
		return false, err
	}
	for _, url := range a.URLs {
		// Before 3.6 a member does not tell its quota.
		if status, err := MemberStatus(ctx, s, url); err != nil {
			return false, err
		} else if status.DbSizeQuota > 0 && status.DbSize > status.DbSizeQuota*9/10 {
			return false, Changed(fmt.Sprintf("the member at %s still has %d of %d bytes, so keys and not history fill it: delete some, or raise the quota", url, status.DbSize, status.DbSizeQuota))
		}
	}
	return true, nil
}

func (a Disarm) Do(ctx context.Context, s *access.Systems, _ Save) error {
	alarms, err := noSpace(ctx, s, a.URLs[0])
	for _, alarm := range alarms {
		err = errors.Join(err, callMember(s, a.URLs[0], func(conn *grpc.ClientConn) error {
			_, err := pb.NewMaintenanceClient(conn).Alarm(ctx, &pb.AlarmRequest{Action: pb.AlarmRequest_DEACTIVATE, MemberID: alarm.MemberID, Alarm: alarm.Alarm})
			return err
		}))
	}
	return err
}

func (Disarm) Commands(*access.Systems) []string { return []string{"etcdctl alarm disarm"} }

// RenewCertificate has kubeadm issue a host's expired etcd certificate again, with the names that it had.
type RenewCertificate struct {
	Host string `json:"host"`
}

// The commands of kubeadm.
const (
	CheckExpiration = "sudo kubeadm certs check-expiration"
	renew           = "sudo kubeadm certs renew etcd-server"
)

var expiredRow = regexp.MustCompile(`(?m)^etcd-server .*<invalid>`)

func (a RenewCertificate) Needed(ctx context.Context, s *access.Systems) (bool, error) {
	table, err := s.Run(ctx, a.Host, CheckExpiration)
	return expiredRow.MatchString(table), err
}

func (a RenewCertificate) Do(ctx context.Context, s *access.Systems, _ Save) error {
	_, err := s.Run(ctx, a.Host, renew)
	return err
}

func (a RenewCertificate) Commands(s *access.Systems) []string {
	return []string{s.Remote(a.Host, renew)}
}
