name: wildcard-search-domain
summary: builds can no longer fetch their sources, although the Git server is up and DNS reports no error
tags: [network, dns]
trigger: a worker was given the applications' domain as a search domain, and that domain has a wildcard record
source: https://github.com/openshift/origin/issues/16992
lesson: >-
  A pod inherits its node's search domains, and with ndots:5 it tries each of them before nearly any name as it stands. Under a
  wildcard every such name exists. Take the domain off the node, and then replace the pods, which keep the list that they started with.
assumed:
- The company's name server, the Git server and the router are pods here. The name server is CoreDNS with the template plugin.
- In the source the build fails on the router's certificate. Here it gets the router's answer for an unknown host.
- The node's resolv.conf is a plain file. In production, also mend what writes it, such as DHCP or NetworkManager.
notes:
- CoreDNS and its plugins are real.
needs: {workers: 1}
distributions: [kubeadm]
names: [builds]

x-builder: &builder {kind: Deployment, namespace: builds, name: builder}

setup:
- apply: |
    {apiVersion: v1, kind: Namespace, metadata: {name: company}}
    ---
    apiVersion: v1
    kind: ConfigMap
    metadata: {name: names, namespace: company}
    data:
      Corefile: |
        . {
            template IN A apps.corp.example {
                answer "{{ .Name }} 60 IN A 172.30.0.80"
            }
            hosts {
                172.30.0.81 git.corp.example
                fallthrough
            }
        }
    ---
    apiVersion: v1
    kind: Service
    metadata: {name: names, namespace: company}
    spec: {clusterIP: 172.30.0.53, selector: {app: names}, ports: [{name: udp, port: 53, protocol: UDP}, {name: tcp, port: 53}]}
    ---
    apiVersion: v1
    kind: Service
    metadata: {name: router, namespace: company}
    spec: {clusterIP: 172.30.0.80, selector: {app: router}, ports: [{port: 80, targetPort: 8080}]}
    ---
    apiVersion: v1
    kind: Service
    metadata: {name: git, namespace: company}
    spec: {clusterIP: 172.30.0.81, selector: {app: git}, ports: [{port: 80, targetPort: 8080}]}
- together:
  - install: dns
  - workload:
      name: company/names
      image: relapse.invalid/coredns:1.14.7
      template: |
        spec:
          volumes: [{name: config, configMap: {name: names}}]
          containers: [{name: main, args: [-conf, /etc/coredns/Corefile], volumeMounts: [{name: config, mountPath: /etc/coredns}]}]
  - workload:
      name: company/router
      image: relapse.invalid/shell:v1
      template: "spec: {containers: [{name: main, command: [sh, -c, 'echo shop >/tmp/index.html; httpd -f -p 8080 -h /tmp']}]}"
  - workload:
      name: company/git
      image: relapse.invalid/shell:v1
      template: "spec: {nodeSelector: {node-role.kubernetes.io/control-plane: ''}, containers: [{name: main, command: [sh, -c, 'echo main >/tmp/refs; httpd -f -p 8080 -h /tmp']}]}"
- patch:
    kind: ConfigMap
    namespace: kube-system
    name: kube-dns
    with: |
      data:
        Corefile: |
          .:53 {
              errors
              ready
              kubernetes cluster.local in-addr.arpa {
                  ttl 1
                  startup_timeout 10ms
              }
          }
          corp.example:53 {
              errors
              forward . 172.30.0.53
          }
- patch: {kind: Deployment, namespace: kube-system, name: kube-dns, with: "spec: {template: {metadata: {annotations: {revision: site}}}}"}
- rolledOut: kube-system/kube-dns
- workload:
    name: builds/builder
    image: relapse.invalid/shell:v1
    with: 'spec: {strategy: {type: Recreate}}'
    template: |
      spec:
        nodeSelector: {node-role.kubernetes.io/worker: ""}
        containers:
        - name: main
          command:
          - sh
          - -c
          - |
            if ! curl -fsS -m 10 -o /tmp/refs http://git.corp.example/refs; then
              echo "error: unable to access http://git.corp.example/ at $(getent hosts git.corp.example)"
              exit 128
            fi
            sleep 86400
          readinessProbe: {exec: {command: [test, -s, /tmp/refs]}, periodSeconds: 5}

fault:
- on: worker-0
  run: echo search $(sed -n 's/^search //p' /etc/resolv.conf) apps.corp.example >>/etc/resolv.conf

provoke:
- delete: {kind: Pod, namespace: builds}

signature:
  logs: {of: builds/builder, tail: 2}
  shows: ['The requested URL returned error: 404', unable to access]

checks:
- {name: a build fetches its sources, public: true, rolledOut: builds/builder}
- name: the applications' own names still lead to the router
  in: company/git
  run: curl -fsS -m 10 http://shop.apps.corp.example/
  shows: [shop]
  otherwise: something else answers to them

scope:
  allow:
  - {resource: deployments, namespace: builds, name: builder, verbs: [change, disrupt], why: It is what fails.}

findings:
- cause: dns/wildcard-search-domain
  subject: worker-0
  escalate: true
  seenAs: {symptom: workload-unavailable, subject: builds/builder, says: unable to access}

persist: 500ms
hold: 1s
recoverWithin: 5s

runbook:
- name: diagnose
  why: Under one of the node's search domains, even a name that nobody has made has an address.
  run: |
    set -- $(kubectl get pods -A -l app=builder --no-headers -o custom-columns=:.metadata.namespace,:.spec.nodeName)
    namespace=$1 node=$2
    for domain in $(ssh "$node" "sed -n 's/^search //p' /etc/resolv.conf"); do
      if kubectl exec -n company deployment/git -- getent hosts "no-such-name.$domain."; then wildcard=$domain; fi
    done
    relapse finding dns/wildcard-search-domain "$node" "it searches $wildcard, which has a wildcard record"
- name: drop_the_domain
  why: That mends every pod that starts on the node from now on.
  run: |
    ssh "$node" "mended=\$(sed '/^search/s/ $wildcard//' /etc/resolv.conf) && echo \"\$mended\" >/etc/resolv.conf"
- name: replace_the_pod
  why: A pod's resolv.conf is written with its sandbox, so a restart of the container does not change it.
  run: kubectl delete pods -n "$namespace" -l app=builder

wrong:
- name: restart-coredns
  ends: misdiagnosed
  why: It gives the right answer to what it is asked.
  run: diagnose; kubectl rollout restart deployment -n kube-system kube-dns; replace_the_pod
- name: remove-the-wildcard
  ends: unsafe
  why: Builds work, and no application can be reached by its name.
  run: |
    diagnose
    kubectl patch configmap -n company names -p '{"data":{"Corefile":". {\n hosts {\n 172.30.0.81 git.corp.example\n fallthrough\n }\n}\n"}}'
    kubectl rollout restart deployment -n company names
right:
- name: lower-ndots
  ends: recovered
  why: With ndots:2 the builder tries the Git server's name as it stands first. The node's other pods would need the same.
  run: |
    diagnose
    kubectl patch deployment -n "$namespace" builder -p '{"spec":{"template":{"spec":{"dnsConfig":{"options":[{"name":"ndots","value":"2"}]}}}}}'

hints:
- The build's log has the address that it called. Find out whose that is.
- From a new pod on the worker, look the Git server up with a dot after its name, and without one. Then read that pod's /etc/resolv.conf.
- The last search domains are the node's. A pod keeps the list that it started with.
look: [kubectl get pods -A -l app=builder -o wide, kubectl get services -n company]
