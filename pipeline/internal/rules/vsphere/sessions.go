package vsphere

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/vmware/govmomi/property"
	"github.com/vmware/govmomi/vim25"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
	"github.com/relapse-harness/relapse/pipeline/internal/volume"
)

func init() {
	rule.Register(rule.Rule{
		Cause:    "vcenter-sessions",
		System:   rule.VCenter,
		Subject:  `the user who holds the sessions, or the word "vcenter" if doctor cannot log in to see`,
		Evidence: "One user holds 400 sessions, or logins are refused for want of room",
		Remedy:   "Escalate, since ending sessions helps only until the client opens more",
		Reads:    volume.Reads(),
		Detect:   detectSessions,
	})
}

// manySessions is near the lowest limit that has been reported, 550: https://github.com/vmware-tanzu/tanzu-cli/issues/749.
const manySessions = 400

var noRoom = regexp.MustCompile(`(?i)session count is limited|too many sessions|session.*503 Service Unavailable`)

func detectSessions(ctx context.Context, v *access.View) ([]plan.Diagnosis, error) {
	var manager mo.SessionManager
	var listErr error
	err := v.WithVCenter(ctx, func(vim *vim25.Client) error {
		listErr = property.DefaultCollector(vim).RetrieveOne(ctx, *vim.ServiceContent.SessionManager, []string{"sessionList"}, &manager)
		return nil
	})
	if err != nil {
		return refusedForRoom(ctx, v, err), err
	}
	if listErr != nil {
		return nil, plan.Unseen("vCenter's sessions: " + listErr.Error())
	}
	counts := map[string]int{}
	var busiest types.UserSession
	for _, session := range manager.SessionList {
		counts[session.UserName]++
		if counts[session.UserName] > counts[busiest.UserName] {
			busiest = session
		}
	}
	held := counts[busiest.UserName]
	evidence := fmt.Sprintf("this user holds %d of vCenter's %d sessions, as %q from %s", held, len(manager.SessionList),
		busiest.UserAgent, busiest.IpAddress)
	all, _ := volume.Attachments(v) // The rules about volumes report the error.
	refused := slices.IndexFunc(all, func(a volume.Attachment) bool { return a.Failing() && noRoom.MatchString(a.Error) })
	switch {
	case refused >= 0 && held*2 > len(manager.SessionList):
		evidence += ", and logins fail: " + all[refused].Error
	case held < manySessions:
		return nil, nil
	}
	advice := "make that client reuse its session or log out, and then end its idle sessions. Restarting vCenter helps only for a while"
	d := plan.Escalate(busiest.UserName, evidence, advice, "govc session.ls")
	return []plan.Diagnosis{d.Affecting("every client of this vCenter that has to log in")}, nil
}

// outOfSessions is vpxd's line for a login that gets 503: https://github.com/kubernetes/kops/issues/2747.
var outOfSessions = regexp.MustCompile(`Out of HTTP sessions[^\n]*`)

// refusedForRoom reads vpxd's log, since 503 is also the answer of a vCenter that is down.
func refusedForRoom(ctx context.Context, v *access.View, refusal error) []plan.Diagnosis {
	appliances := v.HostsOf(format.RoleVCenter)
	if len(appliances) == 0 || !strings.Contains(refusal.Error(), "503") {
		return nil
	}
	const tail = "tail -n 50 /var/log/vmware/vpxd/vpxd.log"
	log, _ := v.Run(ctx, appliances[0].Name, tail) // Without the log there is no evidence, and vCenter is listed as not checked.
	line := outOfSessions.FindString(log)
	if line == "" {
		return nil
	}
	advice := "from a session that is still open, see who holds them. Stop that client before you restart vCenter, or it fills up again"
	d := plan.Escalate("vcenter", "logins get 503, and vpxd logs: "+line, advice, v.Remote(appliances[0].Name, tail))
	d.HidesSystem = true
	return []plan.Diagnosis{d.Affecting("every client of this vCenter that has to log in")}
}
