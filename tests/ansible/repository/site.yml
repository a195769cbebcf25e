# Each claim here is checked under Ansible too.
- hosts: all
  become: true
  module_defaults:
    group/acme.tools.all: {offset: 1}
  roles:
    - {role: web, http_port: 80}
    - acme.tools.asker
  tasks:
    - greeter: name=wörld
      become_user: app
      environment: {MOOD: good}
      register: greeted
    - old_style: word=old
      register: old
    - binary: {}
      register: binary
    - steps: {commands: [echo one, id -un]}
      become_user: app
      register: talk
    - assert:
        that:
          - greeted.greeting == 'héllo wörld' and greeted.user == 'app' and greeted.mood == 'good'
          - old.word == 'old' and binary.compiled and of_role.answer == 43
          - talk.said == ['one', 'app']
          - "'a' | shout is loud"
          - query('twice', 1) == [1, 1]
          - ansible_facts.python.version.major == 3

    - name: Text from a host stays text
      shell: printf '\173\173 6 * 7 \175\175'
      register: braces
    - lineinfile: {path: /srv/lines, line: "{{ lookup('items', [braces.stdout]) }} {{ item }}", create: true}
      with_sequence: count=2
    - shell: printf 'a\377b' > /srv/bytes; tar -C /srv -cf /srv/tree.tar tree; mkdir /srv/again
    - unarchive: {src: /srv/tree.tar, dest: /srv/again, remote_src: true}
    - fetch: {src: /srv/bytes, dest: fetched/}
    - copy: {src: "fetched/{{ inventory_hostname }}/srv/bytes", dest: /home/app/bytes}
      become_user: app
    - stat: path=/home/app/bytes
      register: copied
      until: copied.stat.exists
      no_log: true
    - assert: {that: "copied.stat.size == 3 and copied.stat.pw_name == 'app'"}

    - shell: sleep 1; echo late
      async: 60
      poll: 0
      register: job
    - async_status: jid={{ job.ansible_job_id }}
      register: job_now
      until: job_now is finished
      retries: 60
      delay: 1
    - include_vars: {dir: vars}
    - group_by: key=on_{{ ansible_facts.system }}
    - add_host: {name: added, groups: late, ansible_connection: local, origin: "{{ derived }}"}
    - assert: {that: job_now.stdout == 'late'}

- hosts: late
  gather_facts: false
  tasks:
    - slurp: src=/srv/site.conf
      delegate_to: "{{ groups.on_Linux | first }}"
      become: true
      register: conf
    - assert: {that: "origin == 'web1-derived' and (conf.content | b64decode).splitlines() == ['WEB1!:80', 'WEB2!:80']"}
