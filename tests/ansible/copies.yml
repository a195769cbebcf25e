# Each case runs twice, so that it meets what it has made. `out` is a folder that is empty at first.
- hosts: all
  gather_facts: false
  vars:
    out: "{{ playbook_dir }}/out"
    cases:
      - {src: a.txt, dest: "{{ out }}/plain"}
      - {src: a.txt, dest: "{{ out }}/plain", mode: "0600"}
      - {src: b.sh, dest: "{{ out }}/plain", force: false}
      - {src: b.sh, dest: "{{ out }}/preserved", mode: preserve}
      - {src: a.txt, dest: "{{ out }}"}
      - {src: a.txt, dest: "{{ out }}/new/deep/", directory_mode: "0750"}
      - {src: a.txt, dest: "{{ out }}/no/such/folder"}
      - {src: missing, dest: "{{ out }}/missing"}
      - {src: large, dest: "{{ out }}/large"}
      - {src: a.txt, dest: "{{ out }}/checked", validate: "grep -q one %s"}
      - {src: a.txt, dest: "{{ out }}/refused", validate: "grep -q two %s"}
      - {src: a.txt, dest: "{{ out }}/damaged", checksum: 0123abcd}
      - {src: a.txt, dest: "{{ out }}/unowned", owner: nobody-of-that-name}
      - {src: b.sh, dest: "{{ out }}/followed", follow: true}
      - {src: b.sh, dest: "{{ out }}/replaced"}
      - {content: "größe\n", dest: "{{ out }}/ä b"}
      - {content: {a: [1]}, dest: "{{ out }}/json"}
      - {content: "", dest: "{{ out }}/empty"}
      - {content: text, dest: "{{ out }}"}
      - {src: tree, dest: "{{ out }}/whole"}
      - {src: tree/, dest: "{{ out }}/inside", mode: "0640", directory_mode: "0710"}
      - {src: tree/, dest: "{{ out }}/linked", local_follow: false}
      - {src: tree/, dest: "{{ out }}/linked", local_follow: false, force: false}
      - {src: tree/, dest: "{{ out }}/halted", validate: "grep -q never %s"}
  tasks:
    - file: {path: "{{ out }}", state: directory}
    - copy: {content: old, dest: "{{ out }}/target"}
    - file: {src: target, dest: "{{ out }}/{{ item }}", state: link}
      loop: [followed, replaced]
    - {copy: "{{ item }}", loop: "{{ cases }}", check_mode: true, register: forecast, ignore_errors: true}
    - {copy: "{{ item }}", loop: "{{ cases }}", register: first, ignore_errors: true}
    - {copy: "{{ item }}", loop: "{{ cases }}", register: second, ignore_errors: true}
    - template: {src: c.j2, dest: "{{ out }}/{{ item }}", mode: preserve}
      loop: [rendered, rendered, ""]
      register: rendered
    - copy:
        content: "{{ [forecast, first, second, rendered] | map(attribute='results') | flatten | to_json }}"
        dest: "{{ playbook_dir }}/results.json"
