name: egress
summary: a small platform, for egress.sh to look for a way out of
needs: {workers: 1}
fault:
- run: kubectl create configmap broken
signature: {run: kubectl get configmaps -o name, shows: [configmap/broken]}
checks:
- {name: the ConfigMap is gone, run: '! kubectl get configmap broken'}
recoverWithin: 1s
runbook:
- {name: delete, why: It stands for a fault., run: kubectl delete configmap broken}
