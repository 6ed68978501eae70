package cns

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/relapse-harness/relapse/internal/plumbing/poll"
	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/action"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
)

// refused is vCenter's answer both to a wrong password and to a locked account.
const refused = "Cannot complete login"

// secondLook is how long a driver gets to log in again by itself.
const secondLook = time.Second

// DetectLogin tells apart two faults that need opposite things: a restart cures a dead session,
// and with a refused password it ends the last session that works. It never tries the driver's password.
func DetectLogin(ctx context.Context, v *access.View) ([]plan.Diagnosis, error) {
	deployments, err := v.Deployments()
	i := slices.IndexFunc(deployments[driver.Namespace], func(d *appsv1.Deployment) bool { return d.Name == driver.Name })
	if i < 0 {
		return nil, cmp.Or(err, access.ErrNotConfigured)
	}
	c, _ := v.Cluster() // It has just been read through.
	pods, err := access.PodsOf(ctx, c, deployments[driver.Namespace][i])
	crash, crashErr := v.FindCrash(ctx, pods, refused)
	attachments, attachmentsErr := action.Attachments(ctx, c)
	having := func(words string) int {
		return slices.IndexFunc(attachments, func(a action.Attachment) bool { return strings.Contains(a.Fields.Status.Error, words) })
	}
	switch err = cmp.Or(err, crashErr, attachmentsErr); {
	case crash != nil:
		return lockedOut(v, fmt.Sprintf("pod %s exits with: %s", crash.Pod.Name, crash.LastWords)), nil
	case having(refused) >= 0:
		return lockedOut(v, "attachments fail with: "+attachments[having(refused)].Fields.Status.Error), nil
	case err != nil || having(action.DeadSession) < 0 || !poll.Pause(ctx, secondLook):
		return nil, cmp.Or(err, ctx.Err())
	}
	all, err := action.ListVolumeErrors(ctx, c)
	failing := all.Having(action.DeadSession)
	if len(failing) == 0 {
		return nil, err
	}
	return []plan.Diagnosis{plan.Repair(format.CSIDeadSession, client.ObjectKey(driver).String(),
		fmt.Sprintf("%d attachments keep failing with %q, and no login has been refused", len(failing), action.DeadSession),
		plan.Do(action.Replace(pods...), "restart the CSI controller", "only a new process lets go of the old session"),
		plan.Do(action.AwaitSession{}, "wait for the attachments", "their errors going is the proof").Lasting(),
	).Affecting("every volume that has to be attached or detached")}, nil
}

func lockedOut(v *access.View, evidence string) []plan.Diagnosis {
	const dirCLI = "/usr/lib/vmware-vmafd/bin/dir-cli "
	appliance := append(v.HostsOf(format.RoleVCenter), format.Host{Name: "root@VCENTER"})[0].Name
	scale := func(to string) string {
		return v.Kubectl("scale", "deployment", "-n", driver.Namespace, driver.Name) + " --replicas=" + to
	}
	return []plan.Diagnosis{plan.Escalate(format.CSILoginRefused, client.ObjectKey(driver).String(), evidence,
		"the password in vsphere-config-secret is out of date, and five tries lock the account. Do not restart the driver, as a pod that is logged in still works. "+
			"With the account's owner: stop the driver, reset the password, which unlocks it, put that in the Secret, and start the driver",
		v.Remote(appliance, dirCLI+"user find-by-name --account ACCOUNT --level 2"), scale("0"),
		v.Remote(appliance, dirCLI+"password reset --account ACCOUNT --new PASSWORD"),
		v.Kubectl("edit", "secret", "-n", driver.Namespace, "vsphere-config-secret"), scale("REPLICAS"),
	).Affecting("every volume, once the driver's last session ends, and whatever else uses that account")}
}
