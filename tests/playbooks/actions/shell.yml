- hosts: all
  gather_facts: false
  tasks:
    - shell: echo "$GREETING" $(pwd) > made; echo one; echo two >&2; exit 3
      args: {chdir: /srv/out}
      environment: {GREETING: hello there}
      register: said
      failed_when: said.rc != 3
    - shell: echo again >> /srv/out/made creates=/srv/out/made
    - shell: {cmd: "cat > /srv/out/result", stdin: "{{ [said.rc, said.stdout_lines, said.stderr] }}x"}
    - {shell: "false", ignore_errors: true}
