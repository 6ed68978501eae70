# Each pod boots its own embedded platform, so it needs no permission in the cluster that it runs in.
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: reports}
spec:
  accessModes: [ReadWriteMany]
  resources: {requests: {storage: 1Gi}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: shards}
spec:
  completionMode: Indexed
  completions: @SHARDS@
  parallelism: @SHARDS@
  backoffLimitPerIndex: 1
  activeDeadlineSeconds: 3600
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, fsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
      containers:
      - name: relapse
        image: "@IMAGE@"
        workingDir: /gate
        # A verdict is not a failure of the pod. The gathering Job gives it.
        command:
        - sh
        - -c
        - |
          shard=$((JOB_COMPLETION_INDEX + 1))
          relapse gate --shard "$shard/@SHARDS@" --parallel 1 --out "/reports/shard-$shard"
          case $? in 0 | 1 | 3) ;; *) exit 1 ;; esac
        resources: {requests: {cpu: 500m, memory: 1Gi}}
        securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
        volumeMounts: [{name: gate, mountPath: /gate}, {name: reports, mountPath: /reports}]
      volumes:
      - {name: gate, configMap: {name: gate, defaultMode: 0555}}
      - {name: reports, persistentVolumeClaim: {claimName: reports}}
