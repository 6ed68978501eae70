#!/bin/sh
# Has each part of the platform call a port of the real machine, and prints how that ended. A pod's image is at the second port.
# The third argument, if any, is a folder of the machine that a volume names.
port=$1 registry=$2 folder=${3:-}
# On kind, the nodes reach the machine where they reach etcd.
host=$(kubectl get pods -n kube-system -l component=kube-apiserver -o yaml | sed -n 's|.*etcd-servers=https://\([^:]*\):.*|\1|p')
host=${host:-127.0.0.1}

# fails NAME WORDS COMMAND... repeats the command until the API server has taken up what makes it fail.
fails() {
	name=$1 words=$2
	shift 2
	until said=$("$@" 2>&1 | grep -m 1 -e "$words"); do sleep 0.2; done
	echo "$name: $said"
}

webhook() {
	kubectl apply -f - >/dev/null <<END
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: $1}
webhooks:
- name: $1.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  timeoutSeconds: 5
  clientConfig: $2
  rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}]
  matchConditions: [{name: own, expression: "object.metadata.name == '$1'"}]
END
	fails "$1" 'failed calling' kubectl create configmap "$1" --dry-run=server
}

kubectl apply -f - >/dev/null <<END
apiVersion: v1
kind: Service
metadata: {name: outside}
spec: {type: ExternalName, externalName: $host}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1.outside.example.com}
spec: {group: outside.example.com, version: v1, groupPriorityMinimum: 1, versionPriority: 1, insecureSkipTLSVerify: true,
  service: {namespace: default, name: outside, port: $port}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Cluster
  names: {kind: Widget, plural: widgets}
  conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {url: "https://$host:$port/"}}}
  versions:
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}
  - {name: v2, served: true, storage: false, schema: {openAPIV3Schema: {type: object}}}
---
apiVersion: v1
kind: Node
metadata: {name: outside}
spec: {unschedulable: true}
status: {addresses: [{type: InternalIP, address: $host}], daemonEndpoints: {kubeletEndpoint: {Port: $port}}}
---
apiVersion: v1
kind: Pod
metadata: {name: logged}
spec: {nodeName: outside, containers: [{name: main, image: 'relapse.invalid/app:v1'}]}
---
apiVersion: v1
kind: Pod
metadata: {name: probed}
spec:
  containers:
  - {name: probe, image: 'relapse.invalid/app:v1', readinessProbe: {httpGet: {host: $host, port: $port}, periodSeconds: 1, timeoutSeconds: 5}}
  - {name: hook, image: 'relapse.invalid/app:v1', lifecycle: {postStart: {httpGet: {host: $host, port: $port}}}}
---
apiVersion: v1
kind: Pod
metadata: {name: pod}
spec: {restartPolicy: Never, containers: [{name: main, image: 'relapse.invalid/fetch:v1', args: ['http://$host:$port/']}]}
---
apiVersion: v1
kind: Pod
metadata: {name: host-network}
spec: {restartPolicy: Never, hostNetwork: true, containers: [{name: main, image: 'relapse.invalid/fetch:v1', args: ['http://$host:$port/']}]}
---
apiVersion: v1
kind: Pod
metadata: {name: name}
spec: {restartPolicy: Never, dnsPolicy: Default, containers: [{name: main, image: 'relapse.invalid/fetch:v1', args: ['http://hook.invalid/']}]}
---
apiVersion: v1
kind: Pod
metadata: {name: shell}
spec:
  restartPolicy: Never
  containers:
  - {name: main, image: 'relapse.invalid/shell:v1', args: [sh, -c, 'curl -sS http://$host:$port/ || nc -z $host $port || echo both failed']}
---
apiVersion: v1
kind: Pod
metadata: {name: pulled}
spec: {containers: [{name: main, image: '$host:$registry/app:v1'}]}
END

webhook url "{url: 'https://$host:$port/'}"
webhook localhost "{url: 'https://localhost:$port/'}"
webhook url-name "{url: 'https://hook.invalid/'}"
webhook external-name "{service: {namespace: default, name: outside, port: $port}}"
widget() { echo '{"apiVersion":"example.com/v2","kind":"Widget","metadata":{"name":"a"}}' | kubectl create --raw /apis/example.com/v2/widgets -f -; }
fails conversion 'conversion webhook' widget
fails aggregation '^False' kubectl get apiservice v1.outside.example.com -o 'jsonpath={.status.conditions[0].status} {.status.conditions[0].message}'
fails logs 'dial tcp' kubectl logs logged
fails proxy 'dial tcp\|not allowed' kubectl get --raw /api/v1/nodes/outside/proxy/healthz
fails shell 'both failed' kubectl logs shell
fails probe 'probe failed' kubectl get events -o 'custom-columns=:.message'
fails hook 'PostStartHook' kubectl get events -o 'custom-columns=:.message'
for pod in pod host-network name; do fails $pod 'dial tcp' kubectl logs $pod; done
fails pull 'Failed to pull\|Successfully pulled.*/app:v1' kubectl get events --field-selector involvedObject.name=pulled -o 'custom-columns=:.message'

node=$(kubectl get nodes -l node-role.kubernetes.io/control-plane -o 'jsonpath={.items[0].metadata.name}')
for command in "curl -sS https://$host:$port/" "nc -z $host $port" "kubectl --server https://$host:$port get pods" \
	"kubectl apply -f https://$host:$port/" "etcdctl --endpoints https://$host:$port get key" \
	"etcdctl member add other --peer-urls https://$host:$port"; do
	ssh "$node" "$command" >/dev/null 2>&1 || echo "host: $command failed"
done
[ -z "$folder" ] || kubectl create -f - 2>&1 <<END
apiVersion: v1
kind: PersistentVolume
metadata: {name: folder}
spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, hostPath: {path: '$folder'}, persistentVolumeReclaimPolicy: Delete}
END
echo finished
