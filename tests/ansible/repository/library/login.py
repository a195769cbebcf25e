#!/usr/bin/python
"""Tells its password in the way that `how` names."""

import sys
import time

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.secrets import mask_secrets

module = AnsibleModule({"password": {"no_log": True}, "how": {}, "note": {"default": ""}, "command": {}})
password, how = module.params["password"], module.params["how"]
if module.params["command"]:
    module.run_command(module.params["command"], use_unsafe_shell=True)
if how == "crash":
    raise ValueError(f"said {password}")
if how == "rubbish":
    sys.exit(f"said {password}")
if how == "hang":
    print(f"said {password}", flush=True)
    time.sleep(600)
if how == "fail":
    module.fail_json(msg=f"said {password}")
module.warn(f"said {password}")
module.exit_json(msg=f"said {password}", logged=mask_secrets(module.params["note"]))
