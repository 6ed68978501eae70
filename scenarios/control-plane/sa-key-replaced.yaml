name: sa-key-replaced
summary: the network agent has stopped working since the control plane's certificates were renewed, while newer pods are fine
tags: [control-plane, certificates]
trigger: a renewal of the certificates also made a new key for service accounts, and the old one had signed the running pods' tokens
source: https://github.com/kubernetes/kubernetes/issues/22351
lesson: >-
  sa.key is no certificate, and never expires. If it has been replaced, tokens of both keys are in use, so going back breaks the
  newer pods. Have the API server trust both public keys, or give each older pod a new token by replacing it.
assumed:
- The source has a token that the API server can no longer verify. That a renewal replaced the key is assumed.
- Whoever renewed kept a copy of the old files.
- A script stands for each client. A kubelet would replace its token within the hour, which a run does not wait for.
notes:
- The API server, its keys and the tokens are real.
distributions: [kubeadm]
names: [storefront]

x-client: &client
  image: relapse.invalid/shell:v1
  template: |
    spec:
      containers:
      - name: main
        command:
        - sh
        - -c
        - |
          cd /var/run/secrets/kubernetes.io/serviceaccount
          while true; do
            code=$(curl -s -m 10 --cacert ca.crt -H "Authorization: Bearer $(cat token)" -o /dev/null -w '%{http_code}' "https://$KUBERNETES_SERVICE_HOST/api")
            case $code in
              200) echo ok >/tmp/state ;;
              401) : >/tmp/state; echo 'error: failed to list nodes: Unauthorized' ;;
            esac
            sleep 0.3
          done
        readinessProbe: {exec: {command: [test, -s, /tmp/state]}, periodSeconds: 1, failureThreshold: 1, timeoutSeconds: 5}

setup:
- workload: {name: kube-system/network-agent, <<: *client}

fault:
- on: control-plane
  run: |
    cd /etc/kubernetes/pki && mkdir -m 700 /root/pki.old && mv sa.key sa.pub /root/pki.old/ &&
    kubeadm init phase certs sa && crictl stop $(crictl ps -q --name kube-apiserver)
- {wait: true, get: [{kind: Deployment, namespace: kube-system, name: network-agent}], cel: '!has(object.status.readyReplicas)'}
- wait: true
  get: [{kind: Event, namespace: kube-system}]
  cel: objects.exists(e, e.reason == 'Unhealthy' && e.involvedObject.name.startsWith('network-agent'))
# This one starts afterwards, and gets a token of the new key.
- workload: {name: storefront/operator, <<: *client}

signature:
  logs: {of: kube-system/network-agent, tail: 1}
  shows: [Unauthorized]

checks:
- {name: the network agent works, public: true, rolledOut: kube-system/network-agent}
- name: no pod is refused by the API server
  get: [{kind: Pod, selector: 'app in (network-agent, operator)'}]
  cel: objects.all(p, ready(p) || has(p.metadata.deletionTimestamp))
  otherwise: one is not ready

scope: {}

findings:
- cause: control-plane/sa-key-replaced
  subject: kube-apiserver
  escalate: true
  seenAs: {symptom: workload-unavailable, subject: kube-system/network-agent, says: Unauthorized}

persist: 500ms
hold: 2s
recoverWithin: 8s

runbook:
- name: diagnose
  why: The key is newer than the pod that is refused, and the copy of the old files has another.
  run: |
    kubectl logs -n kube-system deployment/network-agent --tail 1 | grep Unauthorized
    ssh control-plane 'cmp /root/pki.old/sa.pub /etc/kubernetes/pki/sa.pub' && return 1
    relapse finding control-plane/sa-key-replaced kube-apiserver it no longer trusts the key that signed the older tokens
- name: trust_both_keys
  why: The file may hold several keys. Take the old one out again once every token has been renewed.
  run: ssh control-plane 'cat /root/pki.old/sa.pub >>/etc/kubernetes/pki/sa.pub'
- name: restart_the_api_server
  why: It reads the keys only as it starts.
  run: ssh control-plane 'crictl stop $(crictl ps -q --name kube-apiserver)'

wrong:
- name: restore-the-old-key
  ends: misdiagnosed
  why: The pods that have started since are refused in their turn.
  run: |
    diagnose
    ssh control-plane 'cp /root/pki.old/sa.* /etc/kubernetes/pki/'
    restart_the_api_server
    until kubectl wait pods -A -l app=operator --for=condition=Ready=false; do sleep 1; done
- name: delete-the-accounts
  ends: misdiagnosed
  why: That once made new tokens. A pod's token is now bound to its account, so this voids the good ones too.
  run: diagnose; kubectl delete serviceaccounts -A --field-selector metadata.name=default
right:
- name: replace-the-older-pods
  ends: recovered
  why: A new pod gets a token of the new key, and the API server need not restart.
  run: diagnose; kubectl rollout restart deployment -n kube-system network-agent

hints:
- Unauthorized is not Forbidden, so no role is missing. Compare the age of the pod that is refused with that of one that works.
- On control-plane, see which files in /etc/kubernetes/pki are new, and what is in /root.
- Tokens of two keys are in use. The file behind --service-account-key-file may hold both.
look: ['kubectl get pods -A -l "app in (network-agent, operator)"', ssh control-plane ls -l /etc/kubernetes/pki]
