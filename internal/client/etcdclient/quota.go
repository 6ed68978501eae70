package etcdclient

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
)

// quotaMetric has the quota that is in force, even the default one. It is negative if the quota is switched off:
// https://github.com/etcd-io/etcd/blob/release-3.5/server/etcdserver/quota.go.
const quotaMetric = "etcd_server_quota_backend_bytes"

// Quota is the size that a member's database may reach. It is negative if there is no limit.
// A member's status has the quota from etcd 3.6. An earlier member gives it only in the metrics on its client port.
func Quota(ctx context.Context, config *tls.Config, endpoint string, status *pb.StatusResponse) (int64, error) {
	if status.DbSizeQuota != 0 {
		return status.DbSizeQuota, nil
	}
	quota, err := scrape(ctx, config, endpoint, findQuota)
	if err != nil {
		return 0, fmt.Errorf("reading the quota from the metrics of %s: %w", endpoint, err)
	}
	return quota, nil
}

func findQuota(metrics io.Reader) (int64, error) {
	lines := bufio.NewScanner(metrics)
	for lines.Scan() {
		value, found := strings.CutPrefix(lines.Text(), quotaMetric+" ")
		if !found {
			continue
		}
		const largest = 1 << 50
		quota, err := strconv.ParseFloat(value, 64)
		// The comparison is also false for NaN.
		plausible := math.Abs(quota) >= 1 && math.Abs(quota) < largest
		if err != nil || !plausible {
			return 0, fmt.Errorf("%s is not a size", quotaMetric)
		}
		return int64(quota), nil
	}
	if lines.Err() != nil {
		return 0, lines.Err()
	}
	return 0, fmt.Errorf("the answer has no %s", quotaMetric)
}
