- hosts: p1
  gather_facts: false
  tasks:
    - steps:
        commands:
          - echo >> ~/step-one; echo one
          - echo >> ~/step-two; until [ -e ~/step-two.released ]; do sleep 0.05; done; echo two
          - echo >> ~/step-three; echo three
      register: talk
    - shell: echo {{ talk.said }} > ~/talked
