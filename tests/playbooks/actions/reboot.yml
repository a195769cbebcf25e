- hosts: all
  gather_facts: false
  tasks:
    - {command: cat /proc/sys/kernel/random/boot_id, register: before}
    - reboot: {reboot_command: reboot, reboot_timeout: 90}
    - {command: cat /proc/sys/kernel/random/boot_id, register: after, failed_when: after.stdout == before.stdout}
