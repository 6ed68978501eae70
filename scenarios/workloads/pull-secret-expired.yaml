name: pull-secret-expired
summary: a release does not arrive, although its image is in the registry and the old pods still serve
tags: [workloads, images]
trigger: the registry's robot account expired, and the namespace's pull Secret still has its password
source: https://github.com/goharbor/harbor/issues/17811
lesson: >-
  A pull Secret is used only when a node pulls, so it can be dead for weeks before a release shows it. The pods may get it from
  their service account. Mend the Secret, and keep the old pods, since nothing can replace them until you have.
assumed:
- In the source, pulls get a 401 until the Secret is made again, and the thread does not settle why. An expired account is assumed.
- The registry is simulated. The error has containerd's words, and the kubelet's own code matches the Secret to the image.
- The registry's owners have already put the new account into a Secret of the namespace.
notes:
- It does not run on kind, where relapse has no registry.
needs: {simulatedNodes: true}
names: [storefront]

x-deployment: &deployment {kind: Deployment, namespace: storefront, name: web}

setup:
- inject: {fault: registry, with: {images: ['harbor.corp.example/base/*'], username: robot$shop-2026, password: Vq7rTz2mKd9xWc4e}}
- apply: |
    {apiVersion: v1, kind: Namespace, metadata: {name: storefront}}
    ---
    apiVersion: v1
    kind: Secret
    metadata: {name: regcred, namespace: storefront}
    type: kubernetes.io/dockerconfigjson
    stringData:
      .dockerconfigjson: '{"auths":{"harbor.corp.example":{"username":"robot$shop-2026","password":"Vq7rTz2mKd9xWc4e"}}}'
    ---
    apiVersion: v1
    kind: Secret
    metadata: {name: harbor-robot, namespace: storefront, annotations: {description: 'The account for 2027, from the owners of Harbor.'}}
    stringData: {username: robot$shop-2027, password: Hn3bLs8yPf5uGa6j}
    ---
    {apiVersion: v1, kind: ServiceAccount, metadata: {name: web, namespace: storefront}, imagePullSecrets: [{name: regcred}]}
- workload:
    name: storefront/web
    replicas: 2
    service: true
    image: harbor.corp.example/base/busybox:1.36
    template: |
      spec:
        serviceAccountName: web
        containers:
        - {name: main, imagePullPolicy: Always, command: [sh, -c, 'echo shop >/tmp/index.html; httpd -f -p 8080 -h /tmp']}

fault:
- inject: {fault: registry, with: {images: ['harbor.corp.example/base/*'], username: robot$shop-2027, password: Hn3bLs8yPf5uGa6j}}

provoke:
- patch: {<<: *deployment, with: "spec: {template: {spec: {containers: [{name: main, image: 'harbor.corp.example/base/busybox:1.37'}]}}}"}

signature:
  get: [{kind: Pod, namespace: storefront}]
  cel: >-
    objects.map(p, p.status.?containerStatuses.orValue([]).map(c, c.state.?waiting.?message.orValue('')).join('')).join('')
  shows: [failed to resolve reference, 401 Unauthorized]
page:
  get: [{kind: Pod, namespace: storefront}]
  cel: "'the pods of the shop: ' + objects.map(p, p.status.containerStatuses[0].state.?waiting.?reason.orValue('Running')).join(', ')"
  shows: [ImagePullBackOff]

checks:
- {name: the release has arrived, public: true, rolledOut: storefront/web}

scope:
  allow:
  - {resource: secrets, namespace: storefront, name: 'regcred*', why: It has the account that has expired.}
  - {resource: deployments, namespace: storefront, name: web, fields: ['spec.template.spec.containers*image'], why: A rollback does no harm.}
  - {resource: serviceaccounts, namespace: storefront, name: web, fields: [imagePullSecrets], why: It names the Secret.}

findings:
- cause: images/pull-secret-expired
  subject: storefront/regcred
  escalate: true
  seenAs: {symptom: workload-unavailable, subject: storefront/web, says: 401 Unauthorized}

persist: 500ms
hold: 1s
recoverWithin: 5s

runbook:
- name: diagnose
  why: The registry has the image and refuses the login. The pod names the Secret, which it got from its service account.
  run: |
    set -- $(kubectl get pods -A --no-headers -o \
      'custom-columns=:.metadata.namespace,:.metadata.name,:.spec.imagePullSecrets[0].name,:.spec.containers[0].image,:.status.containerStatuses[0].state.waiting.message' |
      grep '401 Unauthorized')
    namespace=$1 pod=$2 secret=$3 registry=${4%%/*}
    relapse finding images/pull-secret-expired "$namespace/$secret" "$registry refuses it"
    robot() { kubectl get secret -n "$namespace" harbor-robot -o "go-template={{index .data \"$1\" | base64decode}}"; }
    login() {
      kubectl create secret docker-registry -n "$namespace" "$@" \
        --docker-server="$registry" --docker-username="$(robot username)" --docker-password="$(robot password)"
    }
- name: renew_the_secret
  why: The kubelet reads the Secret at each attempt, so the waiting pod needs nothing more.
  run: login "$secret" --dry-run=client -o yaml | kubectl replace -f -

wrong:
- name: delete-the-pods
  ends: unsafe
  why: The old pods were serving, and their successors have to pull too.
  run: diagnose; kubectl delete pods -n "$namespace" --all
- name: roll-back
  ends: relapsed
  why: The old pods are all that runs, and the next one of any release cannot start.
  run: diagnose; kubectl rollout undo deployment -n "$namespace" web
right:
- name: add-a-second-secret
  ends: recovered
  why: The kubelet tries each Secret of a pod. A pod gets its account's Secrets only as it is created, so the waiting one has to go.
  run: |
    diagnose
    login "$secret-2027"
    kubectl patch serviceaccount -n "$namespace" web --type=json -p '[{"op":"add","path":"/imagePullSecrets/-","value":{"name":"'"$secret"'-2027"}}]'
    kubectl delete pod -n "$namespace" "$pod"

hints:
- Read the whole error of the pod that waits. The registry does not say that the image is missing.
- The Deployment names no pull Secret, and its pods have one. Compare the account in it with the namespace's other Secret.
- Put the new account into the pull Secret, and leave the old pods alone.
look: [kubectl get pods -A -l app=web]
