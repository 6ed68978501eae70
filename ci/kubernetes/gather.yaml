# Joins the shards into /reports/merged, and compares that with the whole baseline.
apiVersion: batch/v1
kind: Job
metadata: {name: gather}
spec:
  backoffLimit: 0
  activeDeadlineSeconds: 600
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, fsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
      containers:
      - name: relapse
        image: "@IMAGE@"
        workingDir: /gate
        command: [sh, -c, "relapse merge /reports/shard-* --out /reports/merged && relapse compare baseline.json /reports/merged"]
        securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
        volumeMounts: [{name: gate, mountPath: /gate}, {name: reports, mountPath: /reports}]
      volumes:
      - {name: gate, configMap: {name: gate, defaultMode: 0555}}
      - {name: reports, persistentVolumeClaim: {claimName: reports}}
