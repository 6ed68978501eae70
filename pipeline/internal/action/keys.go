package action

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"

	"github.com/relapse-harness/relapse/internal/plumbing/text"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
)

// The bounds on reading a database that may hold gigabytes. A value is at most 1.5 MiB, unless a site has raised that limit.
const (
	keysAtOnce   = 64
	largestPage  = 128 << 20
	measuringFor = 5 * time.Second
)

// KeyUsage is the room that the present values of etcd's keys take. Compaction frees none of it.
type KeyUsage struct {
	Bytes int64
	// Partial is true if the time ran out before the last key.
	Partial  bool
	prefixes map[string]*prefixUsage
}

type prefixUsage struct{ keys, bytes int64 }

// MeasureKeys reads keys and values from one member for a few seconds, and keeps only their sizes.
func MeasureKeys(ctx context.Context, s *access.Systems, url string) (KeyUsage, error) {
	usage := KeyUsage{prefixes: map[string]*prefixUsage{}}
	deadline := time.Now().Add(measuringFor)
	err := callMember(s, url, func(conn *grpc.ClientConn) error {
		// A zero byte is the first key, and as the end of a range it means that there is no end.
		request := &pb.RangeRequest{Key: []byte{0}, RangeEnd: []byte{0}, Limit: keysAtOnce, Serializable: true}
		for time.Now().Before(deadline) {
			page, err := pb.NewKVClient(conn).Range(ctx, request, grpc.MaxCallRecvMsgSize(largestPage))
			if err != nil {
				return err
			}
			for _, kv := range page.Kvs {
				usage.add(string(kv.Key), int64(len(kv.Key)+len(kv.Value)))
				request.Key = append(kv.Key, 0)
			}
			if !page.More {
				return nil
			}
		}
		usage.Partial = true
		return nil
	})
	if err != nil {
		return KeyUsage{}, fmt.Errorf("measuring etcd's keys: %w", err)
	}
	return usage, nil
}

// add counts a key under all of its path but the last part, which for Kubernetes is /registry/RESOURCE/NAMESPACE/.
func (u *KeyUsage) add(key string, size int64) {
	parts := strings.SplitAfter(key, "/")
	prefix := strings.Join(parts[:min(len(parts)-1, 5)], "")
	if u.prefixes[prefix] == nil {
		u.prefixes[prefix] = &prefixUsage{}
	}
	u.prefixes[prefix].keys++
	u.prefixes[prefix].bytes += size
	u.Bytes += size
}

// Largest names the three prefixes that take the most room.
func (u KeyUsage) Largest() string {
	prefixes := slices.SortedFunc(maps.Keys(u.prefixes), func(a, b string) int {
		return cmp.Or(cmp.Compare(u.prefixes[b].bytes, u.prefixes[a].bytes), cmp.Compare(a, b))
	})
	var described []string
	for _, prefix := range prefixes[:min(len(prefixes), 3)] {
		keys := text.Count(int(u.prefixes[prefix].keys), "key")
		described = append(described, fmt.Sprintf("%q (%s, %s)", prefix, keys, MiB(u.prefixes[prefix].bytes)))
	}
	among := ""
	if u.Partial {
		among = " among the first " + MiB(u.Bytes)
	}
	return "the largest prefixes" + among + " are " + strings.Join(described, ", ")
}

// MiB shows a size.
func MiB(bytes int64) string { return fmt.Sprintf("%.1f MiB", float64(bytes)/(1<<20)) }
