- name: Find the running release
  ansible.builtin.stat:
    path: "{{ shop_home }}/current"
  register: shop_before

- name: Upgrade, or else roll back
  block:
    # The load balancer sends nothing to a host that has this file.
    - name: Drain
      ansible.builtin.copy:
        content: "upgrading to {{ shop_release }}\n"
        dest: "{{ shop_home }}/drained"
        mode: "0644"

    - name: Make the release's folder
      ansible.builtin.file:
        path: "{{ shop_release_folder }}"
        state: directory
        mode: "0755"

    - name: Configure the release
      ansible.builtin.template:
        src: shop.conf.j2
        dest: "{{ shop_release_folder }}/shop.conf"
        mode: "0644"
      notify: Restart the shop

    - name: Switch to the release
      ansible.builtin.file:
        src: "{{ shop_release_folder }}"
        dest: "{{ shop_home }}/current"
        state: link
      notify: Restart the shop

    - name: Restart now, if anything has changed
      ansible.builtin.meta: flush_handlers

    - name: Check health
      ansible.builtin.command: "{{ shop_health_command }}"
      changed_when: false
      retries: "{{ shop_health_retries }}"
      delay: "{{ shop_health_delay }}"

  rescue:
    - name: Switch back
      ansible.builtin.file:
        src: "{{ shop_before.stat.lnk_target }}"
        dest: "{{ shop_home }}/current"
        state: link
      when: shop_before.stat.exists
      notify: Restart the shop

    - name: Restart the earlier release
      ansible.builtin.meta: flush_handlers

    # A rescue that ends well would clear the failure, and the rollout would go on.
    - name: Count the host as failed
      ansible.builtin.fail:
        msg: 'rolled back, because "{{ ansible_failed_task.name }}" failed'

  always:
    - name: Restore
      ansible.builtin.file:
        path: "{{ shop_home }}/drained"
        state: absent
