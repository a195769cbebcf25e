- name: Set up the load balancer
  hosts: balancer
  gather_facts: false
  vars:
    drover_harmless: true # A reload drops no request, so no guard need count this host as down.
  roles:
    - balancer

# One web server at a time. The first that fails ends the rollout, and stays out of the pool.
- name: Roll out the bookstore
  hosts: web
  gather_facts: false
  serial: 1

  pre_tasks:
    - name: Leave the pool
      ansible.builtin.import_role:
        name: balancer
        tasks_from: member
      vars:
        balancer_state: down
      tags: pool

  roles:
    - bookstore

  post_tasks:
    - name: Check health
      ansible.builtin.shell: "{{ bookstore_health_command }}"
      changed_when: false
      register: health
      until: health.rc == 0
      retries: "{{ bookstore_health_retries }}"
      delay: 1

    - name: Join the pool
      ansible.builtin.import_role:
        name: balancer
        tasks_from: member
      vars:
        balancer_state: up
      tags: pool
