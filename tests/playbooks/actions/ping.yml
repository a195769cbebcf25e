- hosts: all
  gather_facts: false
  tasks:
    - {ping: {data: hello}, register: answer, failed_when: answer.ping != 'hello'}
