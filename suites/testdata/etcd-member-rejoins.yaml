name: etcd-member-rejoins
summary: an etcd member has lost its data, and its peers still remember it
needs: {bosh: true}
fault:
- inject: {fault: lose-etcd-data, with: {member: 2}}
signature: {on: master/2, run: journalctl -u etcd -n 5, shows: [has already been bootstrapped]}
checks:
- {name: every member is healthy, healthy: etcd}
scope:
  allow:
  - {system: etcd, resource: members, name: "2", why: The member has to come back as a new one.}
runbook:
- name: rejoin
  why: etcd takes a member with no data only as a new one.
  run: |
    ssh master/0 LOST="$(ssh master/2 cat /var/vcap/instance/id)" bash -e <<'END'
    export ETCDCTL_ENDPOINTS=https://127.0.0.1:2379
    id=$(etcdctl member list | awk -F', ' -v name="$LOST" '$3 == name {print $1}')
    etcdctl member remove "$id"
    # etcd takes a new member only once the others have been connected for five seconds.
    until etcdctl member add "$LOST" --peer-urls https://master-2.etcd.cfcr.internal:2380; do sleep 1; done
    END
    bosh ssh master/2 -c 'sudo monit start etcd'
wrong:
- {name: restart, ends: not-recovered, run: "bosh ssh master/2 -c 'sudo monit restart etcd'"}
