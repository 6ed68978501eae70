package vsphere

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/utils/ptr"

	"github.com/relapse-harness/relapse/pipeline/format"
	"github.com/relapse-harness/relapse/pipeline/internal/access"
	"github.com/relapse-harness/relapse/pipeline/internal/action"
	"github.com/relapse-harness/relapse/pipeline/internal/plan"
	"github.com/relapse-harness/relapse/pipeline/internal/rule"
	"github.com/relapse-harness/relapse/pipeline/internal/volume"
)

func init() {
	rule.Register(rule.Rule{
		Cause:    format.CSILoginRefused,
		System:   rule.CSI,
		Subject:  "the driver's Deployment, as NAMESPACE/NAME",
		Evidence: "A pod of the driver exits with `Cannot complete login`, or an attachment has that error",
		Remedy:   "Escalate, and restart nothing",
		Reads:    driverReads,
		Detect:   loginRefused,
	})
}

// refused is vCenter's answer both to a wrong password and to a locked account.
const refused = "Cannot complete login"

// refusal is the evidence that vCenter refuses the driver's login, or empty. It never tries the driver's password.
var refusal = access.Shared(func(ctx context.Context, v *access.View) (string, error) {
	state, err := inspectDriver(v)
	if err != nil {
		return "", err
	}
	crash, err := v.FindCrash(ctx, state.pods, refused)
	if crash != nil {
		return fmt.Sprintf("pod %s exits with: %s", crash.Pod.Name, crash.LastWords), nil
	}
	if failing := volume.WithError(state.attachments, refused); len(failing) > 0 {
		return "attachments fail with: " + failing[0].Error, nil
	}
	return "", err
})

func loginRefused(_ context.Context, v *access.View) ([]plan.Diagnosis, error) {
	evidence, err := refusal(v)
	if evidence == "" {
		return nil, err
	}
	state, err := inspectDriver(v)
	if err != nil {
		return nil, err
	}
	const (
		dirCLI = "/usr/lib/vmware-vmafd/bin/dir-cli "
		advice = "the password in vsphere-config-secret is out of date, and five tries lock the account. " +
			"Do not restart the driver, as a pod that is logged in still works. " +
			"With the account's owner: stop the driver, reset the password, which unlocks it, put that in the Secret, and start the driver"
	)
	host, _ := appliance(v.Systems)
	d := plan.Escalate(driverSubject, evidence, advice, slices.Concat(
		[]string{v.Remote(host, dirCLI+"user find-by-name --account ACCOUNT --level 2")},
		action.Scale{Deployment: driver}.Commands(v.Systems),
		[]string{
			v.Remote(host, dirCLI+"password reset --account ACCOUNT --new PASSWORD"),
			v.Kubectl("edit", "secret", "-n", driver.Namespace, "vsphere-config-secret"),
		},
		action.Scale{Deployment: driver, To: max(ptr.Deref(state.deployment.Spec.Replicas, 1), 1)}.Commands(v.Systems),
	)...)
	d = d.Affecting("every volume, once the driver's last session ends, and whatever else uses that account")
	return []plan.Diagnosis{d.Through(state.chain(refused)...)}, nil
}
