from ansible.module_utils.basic import AnsibleModule

module = AnsibleModule({"command": {"required": True}})
module.exit_json(stdout=module.run_command(["sh", "-c", module.params["command"]])[1].strip())
