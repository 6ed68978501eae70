apiVersion: v1
kind: PersistentVolume
metadata: {name: pvc-{{.ID}}}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  storageClassName: vsan
  claimRef: {namespace: {{.Namespace}}, name: {{.Name}}}
  csi: {driver: csi.vsphere.vmware.com, volumeHandle: {{quote .ID}}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{.Name}}
  namespace: {{.Namespace}}
  {{- if .InUse}}
  labels: {cluster.x-k8s.io/cluster-name: {{.Cluster}}}
  {{- end}}
spec:
  accessModes: [ReadWriteOnce]
  storageClassName: vsan
  volumeName: pvc-{{.ID}}
  resources: {requests: {storage: 1Gi}}
