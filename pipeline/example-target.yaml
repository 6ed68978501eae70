# A target file for relapse doctor and relapse heal. Every system is optional.
# A path may begin with ~, and is otherwise relative to this file.
name: production-east

kubernetes:
  kubeconfig: ~/.kube/config
  context: production-east

vcenter:
  url: https://vcenter.example.com/sdk
  username: administrator@vsphere.local
  passwordEnv: VCENTER_PASSWORD # or passwordFile, or password
  caFile: certs/vcenter.crt # or insecure: true

etcd:
  endpoints:
  - https://master-0.example.com:2379
  - https://master-1.example.com:2379
  - https://master-2.example.com:2379
  caFile: certs/etcd-ca.crt
  certFile: certs/etcdctl.crt
  keyFile: certs/etcdctl.key

nsx:
  url: https://nsx.example.com
  username: admin
  passwordFile: secrets/nsx

# Masters and workers are found and reached through the bosh command, unless they are listed under hosts.
bosh:
  deployment: service-instance_1234

hosts:
- name: vcenter
  role: vcenter # or esxi, master, worker, jump
  address: vcenter.example.com
  user: root
  passwordEnv: APPLIANCE_PASSWORD # or keyFile; with neither, the SSH agent
- name: esxi-01
  role: esxi
  address: esxi-01.example.com:22
  user: root
  keyFile: ~/.ssh/id_ed25519 # a key with a passphrase has to be in the SSH agent
  # jumpHost: NAME reaches it through another of these hosts
  knownHostsFile: ~/.ssh/known_hosts # the default; or hostKey, or insecure: true
