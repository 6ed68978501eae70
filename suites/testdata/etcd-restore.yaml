name: etcd-restore
summary: a key was deleted after the last snapshot
needs: {bosh: true}
setup:
- {on: master/0, run: etcdctl put /app/setting kept}
fault:
- {on: master/0, run: etcdctl snapshot save /var/tmp/last.db && etcdctl del /app/setting}
signature: {on: master/0, run: etcdctl get /app/setting -w fields, shows: ['"Count" : 0']}
checks:
- {name: the key is there, on: master/1, run: etcdctl get /app/setting | grep kept}
- {name: a new pod runs, pod: {}}
runbook:
- name: restore
  why: Every member has to start from the same snapshot.
  run: |
    for n in 1 2; do scp master/0:/var/tmp/last.db "master/$n:/var/tmp/"; done
    bosh ssh master -c 'sudo monit stop etcd'
    bosh ssh master -c 'set -e; . /var/vcap/jobs/etcd/config/etcd.env
      mv "$ETCD_DATA_DIR" "$ETCD_DATA_DIR.old"
      etcdutl snapshot restore /var/tmp/last.db --data-dir "$ETCD_DATA_DIR" --name "$ETCD_NAME" --bump-revision 100000 --mark-compacted \
        --initial-cluster "$ETCD_INITIAL_CLUSTER" --initial-advertise-peer-urls "$ETCD_INITIAL_ADVERTISE_PEER_URLS"'
    bosh ssh master -c 'sudo monit start etcd'
wrong:
- {name: restart, ends: not-recovered, run: "bosh ssh master/0 -c 'sudo monit restart etcd'"}
