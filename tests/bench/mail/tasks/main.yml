- name: Check the system
  assert: {that: ansible_facts.system == 'Linux'}
- name: Make the folders
  file: {path: "{{ mail_home }}/{{ item }}", state: directory, mode: "0750"}
  loop: [domains, queue, tls]
- name: Write the settings
  template: {src: main.conf.j2, dest: "{{ mail_home }}/main.conf", mode: "0640", validate: grep -q ^name %s}
  notify: Reload mail
- name: Write each domain's boxes
  template: {src: boxes.j2, dest: "{{ mail_home }}/domains/{{ item.name }}", mode: "0640"}
  loop: "{{ mail_domains }}"
  notify: Reload mail
- name: Copy the filters
  copy: {src: filters, dest: "{{ mail_home }}", mode: "0644"}
  notify: Reload mail
- name: Write the greeting
  copy: {content: "{{ inventory_hostname }} is ready\n", dest: "{{ mail_home }}/greeting", mode: "0644"}
- name: Forward to the postmaster
  lineinfile: {path: "{{ mail_home }}/aliases", regexp: "^{{ item }}:", line: "{{ item }}: post", create: true, mode: "0644"}
  loop: [root, abuse]
- name: Look for a key
  stat: {path: "{{ mail_home }}/tls/key"}
  register: key
- name: Make one
  shell: echo {{ inventory_hostname }} | sha256sum > {{ mail_home }}/tls/key
  when: not key.stat.exists
- name: Count the queue
  command: find {{ mail_home }}/queue -type f
  register: queue
  changed_when: false
  failed_when: queue.stdout_lines | length > 100
