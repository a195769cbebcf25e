- hosts: web1
  become: true
  any_errors_fatal: true
  roles: [shop]
