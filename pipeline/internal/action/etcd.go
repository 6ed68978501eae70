package action

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"

	"github.com/relapse-harness/relapse/internal/client/etcdclient"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
)

func callMember(s *access.Systems, url string, call func(*grpc.ClientConn) error) error {
	config, err := s.EtcdTLS()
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
	if err != nil {
		return nil, fmt.Errorf("the status of the member at %s: %w", url, err)
	}
	return status, nil
}

// MemberQuota is the size that the database of the member with that status may reach. It is negative if there is no limit.
func MemberQuota(ctx context.Context, s *access.Systems, url string, status *pb.StatusResponse) (int64, error) {
	config, err := s.EtcdTLS()
	if err != nil {
		return 0, err
	}
	return etcdclient.Quota(ctx, config, url, status)
}

func noSpace(ctx context.Context, s *access.Systems, url string) (alarms []*pb.AlarmMember, err error) {
	var other error
	err = callMember(s, url, func(conn *grpc.ClientConn) error {
		all, err := pb.NewMaintenanceClient(conn).Alarm(ctx, &pb.AlarmRequest{Action: pb.AlarmRequest_GET})
		for _, alarm := range all.GetAlarms() {
			if alarm.Alarm == pb.AlarmType_NOSPACE {
				alarms = append(alarms, alarm)
			} else {
				other = NeedsPerson(fmt.Sprintf("member %x has raised the alarm %s, which has to be seen to first", alarm.MemberID, alarm.Alarm))
			}
		}
		return err
	})
	return alarms, cmp.Or(err, other)
}

// WhileFull is the part of an action on a member that is needed only while NOSPACE is raised.
type WhileFull struct {
	disruptive
	URL string `json:"url"`
}

func (a WhileFull) call(ctx context.Context, s *access.Systems, change func(*grpc.ClientConn, Save) error) (Apply, error) {
	alarms, err := noSpace(ctx, s, a.URL)
	return onlyIf(len(alarms) > 0, func(save Save) error {
		return callMember(s, a.URL, func(conn *grpc.ClientConn) error { return change(conn, save) })
	}), err
}

// Compact drops the history before a revision. No key's present value is lost.
type Compact struct {
	WhileFull
	Revision int64 `json:"revision"`
}

func (a Compact) Prepare(ctx context.Context, s *access.Systems) (Apply, error) {
	return a.call(ctx, s, func(conn *grpc.ClientConn, _ Save) error {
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

// Disarm clears NOSPACE, if every member has a third of its quota free. With less, the alarm would soon be back.
type Disarm struct {
	URLs []string `json:"urls"`
}

// HasRoom reports whether a database of that size leaves enough of its quota free.
func HasRoom(size, quota int64) bool { return size <= quota/3*2 }

func (a Disarm) Prepare(ctx context.Context, s *access.Systems) (Apply, error) {
	if len(a.URLs) == 0 {
		return nil, errors.New("the plan names no member")
	}
	alarms, err := noSpace(ctx, s, a.URLs[0])
	if err != nil || len(alarms) == 0 {
		return nil, err
	}
	for _, url := range a.URLs {
		status, err := MemberStatus(ctx, s, url)
		if err != nil {
			return nil, err
		}
		// A member that does not tell its quota raises the alarm again if it is still full.
		quota, err := MemberQuota(ctx, s, url, status)
		if err != nil || quota < 0 || HasRoom(status.DbSize, quota) {
			continue
		}
		problem := fmt.Sprintf("the member at %s still has %s of its %s, so live keys and not history fill it",
			url, MiB(status.DbSize), MiB(quota))
		usage, err := MeasureKeys(ctx, s, url)
		if err == nil {
			problem += "; " + usage.Largest()
		}
		return nil, NeedsPerson(problem + "; raise the quota, or have their owners delete some")
	}
	return func(Save) error {
		return callMember(s, a.URLs[0], func(conn *grpc.ClientConn) error {
			for _, alarm := range alarms {
				request := &pb.AlarmRequest{Action: pb.AlarmRequest_DEACTIVATE, MemberID: alarm.MemberID, Alarm: alarm.Alarm}
				if _, err := pb.NewMaintenanceClient(conn).Alarm(ctx, request); err != nil {
					return err
				}
			}
			return nil
		})
	}, nil
}

func (Disarm) Commands(*access.Systems) []string { return []string{"etcdctl alarm disarm"} }
