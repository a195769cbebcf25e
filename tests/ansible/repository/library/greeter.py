import getpass
import os

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.greetings import greet

module = AnsibleModule({"name": {"required": True}}, supports_check_mode=True)
module.exit_json(greeting=greet(module.params["name"]), user=getpass.getuser(), mood=os.environ.get("MOOD"))
