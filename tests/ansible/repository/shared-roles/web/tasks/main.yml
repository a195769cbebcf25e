- template: {src: site.conf.j2, dest: /srv/site.conf, mode: "0640"}
  notify: reload
- include_tasks: "{{ ansible_facts.system | lower }}.yml"
