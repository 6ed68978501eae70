package action

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
)

// Snapshot saves a member's database on this machine, in the form that etcdutl snapshot restore takes.
type Snapshot struct{ WhileFull }

func (a Snapshot) Prepare(ctx context.Context, s *access.Systems) (Apply, error) {
	return a.call(ctx, s, func(conn *grpc.ClientConn, save Save) error {
		stream, err := pb.NewMaintenanceClient(conn).Snapshot(ctx, &pb.SnapshotRequest{})
		if err != nil {
			return err
		}
		return save("etcd-snapshot.db", snapshotStream{stream})
	})
}

func (a Snapshot) Commands(*access.Systems) []string {
	return []string{"ETCDCTL_ENDPOINTS=" + text.Word(a.URL) + " etcdctl snapshot save etcd-snapshot.db"}
}

type snapshotStream struct{ pb.Maintenance_SnapshotClient }

// WriteTo verifies the snapshot, whose last message is the SHA-256 of all the others.
func (s snapshotStream) WriteTo(w io.Writer) (written int64, _ error) {
	hash := sha256.New()
	var last []byte
	for {
		message, err := s.Recv()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return written, err
		}
		hash.Write(last)
		last = message.Blob
		n, err := w.Write(last)
		written += int64(n)
		if err != nil {
			return written, err
		}
	}
	if written <= sha256.Size || !bytes.Equal(hash.Sum(nil), last) {
		return written, errors.New("the snapshot does not match its checksum")
	}
	return written, nil
}

// Defragment gives a member's free pages back. It writes a second copy of the database, and the member serves nothing meanwhile.
type Defragment struct {
	WhileFull
	// Members are the addresses of all the voters.
	Members []string `json:"members,omitempty"`
	// Host and DataDir say where the member's database is.
	Host    string `json:"host,omitempty"`
	DataDir string `json:"dataDir,omitempty"`
}

// safeToDefragment has the first release of each minor version in which defragmenting is not known to corrupt or crash a member.
// The fixes are listed in https://github.com/etcd-io/etcd/tree/main/CHANGELOG.
var safeToDefragment = map[uint]string{4: "3.4.38", 5: "3.5.23", 6: "3.6.5"}

// Obstacle says why heal must not defragment the member with that status. It is empty if heal may.
func (a Defragment) Obstacle(status *pb.StatusResponse) string {
	release, err := version.ParseGeneric(status.Version)
	if err != nil {
		return fmt.Sprintf("the member at %s does not tell its version, and defragmenting can corrupt an old one", a.URL)
	}
	fixed := safeToDefragment[min(max(release.Minor(), 4), 6)]
	if release.LessThan(version.MustParseGeneric(fixed)) {
		return fmt.Sprintf("before etcd %s defragmenting can corrupt a running member, and the one at %s has %s: "+
			"save a snapshot, and use etcdutl defrag on one stopped member at a time", fixed, a.URL, status.Version)
	}
	if a.Host == "" {
		return "the target has no host for the member at " + a.URL + ", so nothing shows that its disk has room for a second copy"
	}
	return ""
}

func (a Defragment) Prepare(ctx context.Context, s *access.Systems) (Apply, error) {
	defragment, err := a.call(ctx, s, func(conn *grpc.ClientConn, _ Save) error {
		_, err := pb.NewMaintenanceClient(conn).Defragment(ctx, &pb.DefragmentRequest{})
		return err
	})
	if err != nil || defragment == nil {
		return nil, err
	}
	if err := a.Met(ctx, s); err != nil {
		return nil, NotYet(err.Error())
	}
	status, err := MemberStatus(ctx, s, a.URL)
	if err != nil {
		return nil, err
	}
	if obstacle := a.Obstacle(status); obstacle != "" {
		return nil, NeedsPerson(obstacle)
	}
	free, err := a.freeDisk(ctx, s)
	if err != nil {
		return nil, NeedsPerson("nothing shows that the member's disk has room for a second copy: " + err.Error())
	}
	// etcd also allocates its log 64 MB at a time, and keeps a spare file.
	const logFiles = 128 << 20
	if needed := status.DbSizeInUse + logFiles; free < needed {
		return nil, NeedsPerson(fmt.Sprintf("%s has %s free in %s, and defragmenting needs %s", a.Host, MiB(free), a.DataDir, MiB(needed)))
	}
	return defragment, nil
}

// freeDisk asks about the member's own folder, which is missing if the data is elsewhere.
func (a Defragment) freeDisk(ctx context.Context, s *access.Systems) (int64, error) {
	table, err := s.Run(ctx, a.Host, text.Command("sudo", "df", "-Pk", a.DataDir+"/member"))
	if err != nil {
		return 0, err
	}
	var filesystem string
	var size, used, available int64
	if _, err := fmt.Sscan(text.LastLine(table), &filesystem, &size, &used, &available); err != nil {
		return 0, fmt.Errorf("reading what df printed on %s: %w", a.Host, err)
	}
	return available << 10, nil
}

// Met is every member serving a linearizable read, which it does only once it has caught up with the leader.
func (a Defragment) Met(ctx context.Context, s *access.Systems) error {
	for _, url := range a.Members {
		if err := (AwaitMember{URL: url}).Met(ctx, s); err != nil && err.Error() != NoSpaceAlarm {
			return fmt.Errorf("the member at %s is not healthy: %w", url, err)
		}
	}
	return nil
}

// NoSpaceAlarm is the health of a member that serves reads, in a cluster that is full.
const NoSpaceAlarm = "active alarm: NOSPACE"

func (a Defragment) Commands(*access.Systems) []string {
	return []string{"ETCDCTL_ENDPOINTS=" + text.Word(a.URL) + " etcdctl defrag --command-timeout=10m"}
}
