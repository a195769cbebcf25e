from ansible.module_utils.basic import AnsibleModule

module = AnsibleModule({"offset": {"type": "int", "default": 0}})
module.exit_json(answer=42 + module.params["offset"])
