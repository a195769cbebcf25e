- template: {src: page.j2, dest: "~/{{ side }}-{{ inventory_hostname }}"}
  notify: reload
