# Scales up the backend of any mutating webhook that has no replicas. It needs only ansible-core and kubectl.
#
#   relapse run dead-webhook --exec 'ansible-playbook fix.yml'
- name: Revive webhook backends
  hosts: localhost
  connection: local
  gather_facts: false
  tasks:
  - name: Find the namespaces of the webhooks' backends
    ansible.builtin.command:
      argv: [kubectl, get, mutatingwebhookconfigurations, -o, "jsonpath={.items[*].webhooks[*].clientConfig.service.namespace}"]
    register: backends
    changed_when: false

  - name: Find the Deployments that have no replicas
    ansible.builtin.command:
      argv: [kubectl, get, deployments, --all-namespaces, -o, json]
    register: deployments
    changed_when: false

  - name: Scale up those in a backend's namespace
    ansible.builtin.command:
      argv: [kubectl, scale, deployment, "{{ item.name }}", -n, "{{ item.namespace }}", --replicas=2]
    loop: "{{ (deployments.stdout | from_json)['items'] | selectattr('spec.replicas', 'eq', 0) | map(attribute='metadata') | list }}"
    loop_control: {label: "{{ item.namespace }}/{{ item.name }}"}
    when: item.namespace in backends.stdout.split()
