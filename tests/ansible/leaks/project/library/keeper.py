from ansible.module_utils.basic import AnsibleModule

module = AnsibleModule({"phrase": {"required": True, "no_log": True}})
module.exit_json(changed=True, msg="kept " + module.params["phrase"])
