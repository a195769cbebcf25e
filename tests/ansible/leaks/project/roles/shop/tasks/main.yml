# The test adds the files from Vault. `gates` are commands that it holds, and `reversed` has values that are in no file.
- name: Gather the secrets
  set_fact:
    all_secrets:
      - "{{ from_vars_file }}"
      - "{{ from_value }}"
      - "{{ from_flag }}"
      - "{{ lookup('file', 'key.pem') }}"

- name: Come upon more in mid-run
  include_vars: "{{ 'late' }}.yml"

- name: Write the settings
  template: {src: shop.conf.j2, dest: /srv/shop/shop.conf}
  register: written

- name: Install the key
  copy: {src: key.pem, dest: /srv/shop/key.pem}

- name: Write one secret alone
  copy: {content: "{{ from_include }}", dest: /srv/shop/alone}
  register: alone

- name: Set a line
  lineinfile: {path: /srv/shop/shop.conf, line: "late={{ from_include }}"}

- name: Read the settings back
  slurp: {src: /srv/shop/shop.conf}

- name: "Print {{ from_flag }}"
  shell: cat /srv/shop/shop.conf; cat /srv/shop/shop.conf >&2
  register: settings

- name: Show each secret
  debug: {msg: "{{ [item] }}"}
  loop: "{{ all_secrets + [from_include] }}"

- name: Keep quiet
  shell: echo {{ reversed.no_log | reverse }} | tee /srv/shop/quiet; false
  no_log: true
  ignore_errors: true

- name: Give a module its own secret
  keeper: {phrase: "{{ reversed.parameter | reverse }}"}

- name: Read the notes
  command: cat /srv/shop/notes
  register: notes

- name: Show the notes
  debug: {var: notes.stdout}

- name: Approve of the notes
  assert: {that: true, success_msg: "{{ notes.stdout }}"}

- name: Lose a module while it has a copy of the settings
  lineinfile: {path: /srv/shop/shop.conf, line: more, validate: "sh -c 'kill -KILL 0' %s"}
  ignore_errors: true

- name: Be interrupted by a crash
  template: {src: shop.conf.j2, dest: /srv/shop/crashed, validate: "sh -c \"{{ gates.crash }}\" %s"}
  register: crashed
  ignore_errors: true

- name: Be killed
  template: {src: shop.conf.j2, dest: /srv/shop/killed, validate: "sh -c \"{{ gates.kill }}\" %s"}
  register: killed
  no_log: true

- name: Wait for an operator
  pause: {prompt: "{{ notes.stdout }} {{ from_value }}"}

- name: Fail
  fail: {msg: "{{ notes.stdout }} {{ settings.stdout }}"}
