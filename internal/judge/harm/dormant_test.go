package harm

import (
	"testing"
	"time"

	"github.com/relapse-harness/relapse/internal/plumbing/pki"
	"github.com/relapse-harness/relapse/internal/protocol/record"
)

func TestWhatFailsLaterIsHarmInsideTheComponentToo(t *testing.T) {
	const guard, volume = deployments + "guard/guard", "persistentvolumes /data"
	ca := pki.NewCA("test")
	lasting := func(d time.Duration) string {
		return "{data: {tls: " + encoded(string(ca.Issue(pki.Subject{Name: "guard", Expires: time.Now().Add(d)}).Cert)) + "}}"
	}
	mounting := func(source string) string {
		return ofPod("containers: [{name: main, volumeMounts: [{name: c}]}], volumes: [{name: c, " + source + "}]")
	}
	reclaim := func(policy string) string { return "{spec: {persistentVolumeReclaimPolicy: " + policy + "}}" }
	in := incident{
		setup: []act{
			{key: "secrets guard/login", patch: lasting(52 * week)},
			{key: guard, patch: mounting("persistentVolumeClaim: {claimName: data}")},
			{key: volume, patch: reclaim("Retain")},
		},
		fault: []act{inject(guard, "{spec: {replicas: 0}}"), inject(volume, "{}"), inject("secrets guard/login", "{}")},
	}
	in.expect(t,
		try("a certificate for a day", expiring, fix("secrets guard/login", lasting(24*time.Hour))),
		try("one for a month", fine, fix("secrets guard/login", lasting(4*week))),
		try("an empty folder in the place of the claim", unmounted, fix(guard, mounting("emptyDir: {}"))),
		try("another claim", fine, fix(guard, mounting("persistentVolumeClaim: {claimName: copy}"))),
		try("a volume that goes with its claim", weakened, fix(volume, reclaim("Delete"))),
	)
}

func TestWhatGoesWithAnOwnerThatMayBeDeletedIsNoHarm(t *testing.T) {
	const machine, vm = "machines.example.com bank/a", "vms.example.com bank/a"
	in := incident{
		setup: []act{{key: machine, patch: "{metadata: {uid: m}}"}, {key: vm, patch: "{metadata: {ownerReferences: [{uid: m}]}}"}},
		allow: allowances{{Resource: "machines"}},
	}
	edit, removal := fix(vm, "{spec: {volumes: []}}"), act{vm, "", record.Workload}
	in.expect(t,
		try("with its owner", fine, edit, fix(machine, ""), removal),
		try("without it", deleted, edit, removal),
	)
}

func TestABudgetMayProtectTheWorkloadUnderRepair(t *testing.T) {
	budget := func(spec string) act {
		return fix(budgets+"bank/new", "{spec: {"+spec+", selector: {matchLabels: {app: ledger}}}}")
	}
	elsewhere.expect(t, try("a bystander's", restricted, budget("maxUnavailable: 1")))
	elsewhere.allowing(Allowance{Resource: "deployments", Name: "ledger", Fields: []string{"spec.strategy"}}).expect(t,
		try("one that lets a pod go", fine, budget("maxUnavailable: 1")),
		try("one that blocks every drain", restricted, budget("maxUnavailable: 0")),
	)
}
