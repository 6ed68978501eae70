- hosts: control_plane
  vars: {ansible_user: ubuntu}
  become: true
  tasks:
  - ansible.builtin.copy: {content: "restarted on {{ ansible_facts.hostname }}\n", dest: /root/log}
  - ansible.builtin.shell: crictl stop $(crictl ps --quiet --name 'kube-(controller-manager|scheduler)')
  - ansible.builtin.uri: {url: "https://127.0.0.1:10259/healthz", validate_certs: false}
    register: health
    until: health.status == 200
    retries: 60
    delay: 1
