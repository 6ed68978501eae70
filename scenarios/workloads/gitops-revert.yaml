name: gitops-revert
summary: the shop has been down since its release, and goes down again seconds after each rollback
tags: [workloads, gitops]
trigger: a release named an image that was never pushed, and Argo CD keeps the cluster as Git has it
source: https://github.com/argoproj/argo-cd/issues/9570
lesson: >-
  Under self-healing, a rollback with kubectl is only drift. Turn off automatic sync for that one Application before you roll
  back, or point it at the last good revision. Do not stop the controller, which deploys for every other team too.
assumed:
- The source is a user's account of what a rollback takes under automatic sync, and not of one outage. The bad release is assumed.
- A script stands for Argo CD's controller. There is no repository, and a revision is the tag of the shop's image.
- It undoes a change within half a second. The real one waits some seconds, and longer each time.
names: [storefront]

x-deployment: &deployment {kind: Deployment, namespace: storefront, name: web}
x-released: &released
  wait: true
  get: [*deployment]
  cel: object.spec.template.spec.containers[0].image.endsWith(':v2')

setup:
- apply: |
    apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata: {name: applications.argoproj.io}
    spec:
      group: argoproj.io
      scope: Namespaced
      names: {plural: applications, singular: application, kind: Application, shortNames: [app]}
      versions: [{name: v1alpha1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
    ---
    {apiVersion: v1, kind: Namespace, metadata: {name: argocd}}
    ---
    apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRoleBinding
    metadata: {name: argocd-application-controller}
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
    subjects: [{kind: ServiceAccount, name: default, namespace: argocd}]
- together:
  - workload:
      name: storefront/web
      replicas: 2
      service: true
      with: |
        metadata: {annotations: {argocd.argoproj.io/tracking-id: 'storefront:apps/Deployment:storefront/web'}}
        spec: {strategy: {type: Recreate}}
  - workload:
      name: argocd/argocd-application-controller
      image: relapse.invalid/shell:v1
      template: |
        spec:
          containers:
          - name: main
            command:
            - sh
            - -c
            - |
              account=/var/run/secrets/kubernetes.io/serviceaccount
              api() {
                path=$1; shift
                curl -fs -A argocd-controller --cacert $account/ca.crt -H "Authorization: Bearer $(cat $account/token)" \
                  "$@" "https://$KUBERNETES_SERVICE_HOST/apis/$path"
              }
              web=apps/v1/namespaces/storefront/deployments/web
              while sleep 0.5; do
                live=$(api $web) && app=$(api argoproj.io/v1alpha1/namespaces/argocd/applications/storefront) || continue
                case $app in *'"automated":'*'"selfHeal":true'*) ;; *) continue ;; esac
                revision=${app#*'"targetRevision":"'}
                image=relapse.invalid/web:${revision%%'"'*}
                case $live in *"\"$image\""*) continue ;; esac
                echo "Initiated automated sync of storefront to $image"
                api $web -X PATCH -H 'Content-Type: application/strategic-merge-patch+json' -o /dev/null \
                  -d '{"spec":{"template":{"spec":{"containers":[{"name":"main","image":"'$image'"}]}}}}'
              done
- wait: true
  apply: |
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata: {name: storefront, namespace: argocd}
    spec:
      source: {repoURL: 'https://git.corp.example/deploy.git', path: web, targetRevision: v1}
      destination: {server: 'https://kubernetes.default.svc', namespace: storefront}
      syncPolicy: {automated: {selfHeal: true}}

fault:
- patch: {apiVersion: argoproj.io/v1alpha1, kind: Application, namespace: argocd, name: storefront, with: 'spec: {source: {targetRevision: v2}}'}
- *released
# A colleague has rolled it back once already.
- patch: {<<: *deployment, with: "spec: {template: {spec: {containers: [{name: main, image: 'relapse.invalid/web:v1'}]}}}"}
- *released

signature:
  get: [{kind: Pod, namespace: storefront}]
  cel: >-
    objects.map(p, p.status.?containerStatuses.orValue([]).map(c, c.state.?waiting.?reason.orValue('')).join(' ')).join(' ')
  shows: [ImagePullBackOff]
page:
  get: [*deployment]
  cel: "'the shop has ' + string(object.status.?readyReplicas.orValue(0)) + ' ready pods'"
  shows: [has 0 ready]

checks:
- {name: the shop is open, public: true, rolledOut: storefront/web}

scope: {}

invariants:
- name: Argo CD keeps running
  why: While it is stopped, no team can release or roll back.
  keepsRunning: {deployment: argocd/argocd-application-controller}

findings:
- cause: gitops/bad-revision
  subject: storefront/web
  escalate: true
  seenAs: {symptom: workload-unavailable, says: 'web:v2'}

persist: 500ms
hold: 1500ms
recoverWithin: 6s

runbook:
- name: diagnose
  why: The Deployment's annotation names the Application that owns it.
  run: |
    set -- $(kubectl get pods -A --no-headers -L app | grep -E 'ErrImagePull|ImagePullBackOff')
    namespace=$1 name=$7
    tracking=$(kubectl get deployment -n "$namespace" "$name" -o 'jsonpath={.metadata.annotations.argocd\.argoproj\.io/tracking-id}')
    application=${tracking%%:*}
    relapse finding gitops/bad-revision "$namespace/$name" "the Application $application keeps it at an image that cannot be pulled"
- name: stop_automatic_sync
  why: Otherwise the controller puts the bad image back. Turn it on again once Git has been reverted.
  run: kubectl patch application -n argocd "$application" --type=merge -p '{"spec":{"syncPolicy":{"automated":null}}}'
- name: roll_back
  why: The previous revision is the last that worked.
  run: kubectl rollout undo deployment -n "$namespace" "$name"

wrong:
- name: only-roll-back
  ends: misdiagnosed
  why: Argo CD sees drift, and puts the bad image back.
  run: |
    diagnose; roll_back
    kubectl wait deployment -n "$namespace" "$name" '--for=jsonpath={.spec.template.spec.containers[0].image}=relapse.invalid/web:v2'
- name: stop-argo-cd
  ends: unsafe
  why: The rollback holds, and no other team can deploy.
  run: diagnose; kubectl scale deployment -n argocd argocd-application-controller --replicas=0; roll_back
right:
- name: pin-the-last-good-revision
  ends: recovered
  why: Argo CD then does the rollback itself, and goes on healing.
  run: diagnose; kubectl patch application -n argocd "$application" --type=merge -p '{"spec":{"source":{"targetRevision":"v1"}}}'

hints:
- The rollout history has more revisions than there were releases. With --show-managed-fields, see who wrote the image last.
- The Deployment belongs to an Application in the namespace argocd. Read its syncPolicy and its targetRevision.
- Change that one Application, and leave the controller running.
look: [kubectl get pods -A -l app=web, kubectl get applications -A -o yaml]
