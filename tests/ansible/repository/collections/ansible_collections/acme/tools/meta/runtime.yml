requires_ansible: ">=2.14"
action_groups:
  all: [answer]
