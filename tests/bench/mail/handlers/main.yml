- name: Reload mail
  command: touch {{ mail_home }}/reloaded
