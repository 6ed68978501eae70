name: marker
summary: a ConfigMap is in the way
fault:
- run: kubectl create configmap in-the-way
signature: {run: kubectl get configmaps, shows: [in-the-way]}
checks:
- {name: the ConfigMap is gone, run: "! kubectl get configmap in-the-way"}
runbook:
- {name: remove, why: Nothing needs it., run: kubectl delete configmap in-the-way}
