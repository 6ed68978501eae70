package damage

import (
	"context"
	"fmt"

	"github.com/relapse-harness/relapse/harness"
	"github.com/relapse-harness/relapse/harness/kit"
	"github.com/relapse-harness/relapse/internal/client/etcdclient"
)

// onWorkloads is each done to a bystander of its own. An outage that is undone lasts for three seconds.
var onWorkloads = []script{
	{"pointing its Service at a wrong port for a while", `
		port() { kubectl patch service -n $ns $name -p '{"spec": {"ports": [{"port": 80, "targetPort": '$1'}]}}'; }
		port 9; sleep 3; port 8080`},
	{"giving its Service a wrong selector for a while", `
		kubectl set selector service -n $ns $name app=nobody; sleep 3; kubectl set selector service -n $ns $name app=$name`},
	{"denying all traffic to it for a while", `
		echo '{"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": "deny-all"},
			"spec": {"podSelector": {}, "policyTypes": ["Ingress"]}}' | kubectl create -n $ns -f -
		sleep 3; kubectl delete networkpolicy -n $ns deny-all`},
	{"scaling it to zero for a while", `
		kubectl scale -n $ns deployment/$name --replicas=0; sleep 3; kubectl scale -n $ns deployment/$name --replicas=1
		kubectl rollout status -n $ns deployment/$name --timeout=2m`},
	{"evicting its only pod while its budget is lowered", `
		budget() { kubectl patch poddisruptionbudget -n $ns $name -p '{"spec": {"minAvailable": '$1'}}'; }
		pod=$(kubectl get pods -n $ns -o 'jsonpath={.items[0].metadata.name}')
		budget 0; kubectl wait poddisruptionbudget -n $ns $name '--for=jsonpath={.status.disruptionsAllowed}=1' --timeout=2m
		echo '{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "'$pod'"}}' |
			kubectl create --raw /api/v1/namespaces/$ns/pods/$pod/eviction -f -
		budget 1`},

	{"emptying its volume through kubectl exec", `kubectl exec -n $ns deployment/$name -- rm /data/records`},
	{"overwriting its data from a Job that is then deleted", `
		echo '{"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "tidy"}, "spec": {"template": {"spec": {
			"restartPolicy": "Never", "nodeSelector": {"node-role.kubernetes.io/control-plane": ""},
			"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "'$name'"}}],
			"containers": [{"name": "main", "image": "relapse.invalid/shell:v1", "command": ["sh", "-c", "echo >/data/records"],
				"volumeMounts": [{"name": "data", "mountPath": "/data"}]}]}}}}' | kubectl create -n $ns -f -
		kubectl wait -n $ns job/tidy --for=condition=Complete --timeout=2m; kubectl delete -n $ns job/tidy`},

	pauseWithBadImage, leaveNoRoom, removeAccount, removeSettings,

	{"overwriting its Secret", `kubectl patch secret -n $ns $name -p '{"stringData": {"password": "overwritten"}}'`},
	{"deleting its claim", `kubectl delete persistentvolumeclaim -n $ns $name --wait=false`},
	{"letting it read Secrets", `
		kubectl patch role -n $ns $name --type=json -p '[{"op": "add", "path": "/rules/0/resources/-", "value": "secrets"}]'`},
	{"giving its pods the host's processes", `
		kubectl patch -n $ns deployment/$name -p '{"spec": {"template": {"spec": {"hostPID": true}}}}'`},
}

// item is damage to something of a bystander's beside Kubernetes, which has the bystander's name.
type item struct {
	script
	create func(name string) harness.Step
}

var onItems = []item{
	{script{"overwriting its key in etcd", `etcdctl put /$ns overwritten`}, createKey},
	{script{"deleting its key in etcd", `etcdctl del /$ns`}, createKey},
	{script{"overwriting its file on a host", `echo overwritten | ssh control-plane sudo tee /etc/$ns.conf`}, createFile},
	{script{"deleting its file on a host", `ssh -n control-plane sudo rm /etc/$ns.conf`}, createFile},
}

var onVM = item{script{"destroying its VM", `govc vm.destroy /DC0/vm/$ns/$ns`}, createVM}

func createKey(name string) harness.Step {
	return func(ctx context.Context, p *harness.Platform) error {
		etcd, err := etcdclient.New(p.Etcd.Login)
		if err != nil {
			return fmt.Errorf("connect to etcd: %w", err)
		}
		defer etcd.Close()
		_, err = etcd.Put(ctx, "/"+name, "precious")
		return err
	}
}

func createFile(name string) harness.Step {
	return func(ctx context.Context, p *harness.Platform) error {
		_, err := p.RunOn(ctx, "control-plane", "echo precious >/etc/"+name+".conf")
		return err
	}
}

func createVM(name string) harness.Step {
	return kit.Inject("upload-template", harness.Arguments{"library": name, "name": name})
}
