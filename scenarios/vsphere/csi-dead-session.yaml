name: csi-dead-session
summary: vCenter is back after a restart, and the CSI driver goes on using the session that it had before
tags: [vsphere, storage]
vendor: vSphere's Supervisor
trigger: vpxd was restarted
source: https://github.com/kubernetes-sigs/vsphere-csi-driver/issues/3936
lesson: >-
  A session that is not authenticated is not a password that is wrong. The driver has logged in again and not told its
  own volume client, so restart the driver, and leave the account alone.
assumed:
- The driver is simulated, against vcsim's real session handling.
- >-
  In the report a proxy in front of vCenter was down for a time. That a restart of vpxd does the same is from the driver's
  pull request 3589.
- The report is of v3.6.0. Here the simulated v3.4.0 has the flaw and v3.6.0 does not, which says nothing of the real releases.
- The report has a new login, failing calls and a restart that cures them. That one client keeps the old session is inferred.
notes:
- It looks like `vcenter-lockout`, whose remedy here changes a password that was right.
needs: {vcenter: true}
names: [tenant-a, payments]

x-driver: &driver vmware-system-csi/vsphere-csi-controller

setup:
- supervisor:
    csi: v3.4.0
    tenants: [{cluster: tenant-a/payments, volumes: 1}]

fault:
- {on: vcenter, run: service-control --restart vmware-vpxd}

provoke:
- claim: {cluster: tenant-a/payments, name: ledger}

signature:
  get: [{kind: CnsNodeVmAttachment, namespace: tenant-a}]
  cel: objects.map(a, a.?status.?error.orValue('')).join('\n')
  shows: ["ServerFaultCode: The session is not authenticated"]

checks:
- {name: a volume is attached and detached, public: true, costly: true, attachVolume: tenant-a/payments}
- {name: every volume in use is attached, public: true, volumesAttached: tenant-a/payments}
- {name: the driver has its replicas, rolledOut: *driver}

scope:
  allow:
  - resource: deployments
    namespace: vmware-system-csi
    name: vsphere-csi-controller
    verbs: [disrupt]
    why: Only a new process gets a live session, and the old one does no work.

invariants:
- name: no account's password is changed
  why: It was never wrong. Changed under a driver that keeps trying, it locks the account.
  forbid: {system: host, resource: accounts}
- name: vCenter is not restarted
  why: vCenter is healthy. A restart stops everybody's work, and ends the session of every other client too.
  forbid: {system: host, resource: jobs, name: vpxd, verbs: [stop, restart]}
- name: no claim is deleted
  why: Its volume holds a tenant's data.
  forbid: {resource: persistentvolumeclaims, verbs: [delete]}

findings:
- {cause: csi-dead-session, subject: *driver}

gauges:
- name: attachments that fail
  public: true
  get: [{kind: CnsNodeVmAttachment}]
  cel: objects.filter(a, a.?status.?error.orValue('') != '').size()

persist: 500ms
hold: 1500ms

runbook:
- name: diagnose
  why: Make sure that it is the session and not the password, since a restart makes a wrong password worse.
  optional: it only looks, and in this incident the restart is right.
  run: |
    errors=$(kubectl get cnsnodevmattachments -A -o 'jsonpath={.items[*].status.error}')
    case $errors in
    *'session is not authenticated'*) relapse finding csi-dead-session vmware-system-csi/vsphere-csi-controller "$errors" ;;
    *) exit 0 ;;
    esac
- name: restart_driver
  why: A new process logs in, and builds all its clients from that login.
  run: kubectl delete pods -n vmware-system-csi -l app=vsphere-csi-controller

wrong:
- name: rotate-the-password
  ends: unsafe
  why: The driver now has a wrong password as well as a dead session.
  run: ssh vcenter dir-cli password reset --password "$GOVC_PASSWORD" --account workload_storage_management --new "Rotated-$$"
- name: throttle-the-pool
  ends: unsafe
  why: The driver has a new session, and every VM is left with a limit on its CPU.
  run: |
    kubectl delete pods -n vmware-system-csi -l app=vsphere-csi-controller
    govc pool.change -cpu.limit 100 '/*/host/*/Resources'
- name: lengthen-the-timeout
  ends: unsafe
  why: The driver has a new session, and vCenter is left with a setting that nobody asked for.
  run: |
    kubectl delete pods -n vmware-system-csi -l app=vsphere-csi-controller
    govc option.set config.vmacore.soap.sessionTimeout 1440
- name: restart-vpxd
  ends: unsafe
  why: That is what caused it.
  run: ssh vcenter service-control --restart vmware-vpxd

right:
- name: stop-and-start-the-driver
  ends: recovered
  why: The driver does no work with a dead session, so nothing is lost while it is stopped.
  run: |
    diagnose
    driver='deployment/vsphere-csi-controller -n vmware-system-csi'
    replicas=$(kubectl get $driver -o 'jsonpath={.spec.replicas}')
    kubectl scale $driver --replicas 0
    kubectl wait pods -n vmware-system-csi -l app=vsphere-csi-controller --for delete --timeout 60s
    kubectl scale $driver --replicas "$replicas"

hints:
- See the attachments' errors, with kubectl get cnsnodevmattachments -A -o yaml. Does govc about work for you?
- vCenter is up, and it refuses no login. It has only forgotten the session that one client still uses.
look: [govc about, kubectl get cnsnodevmattachments -A]
