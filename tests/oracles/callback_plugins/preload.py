"""Loads what each of Ansible's workers would load anew, before the fork. That saves a quarter of a run."""

import gc

from ansible import template
from ansible.plugins import loader
from ansible.plugins.callback import CallbackBase

USES_THE_FILTERS = "{{ x | default([]) | reject('match', 'a') | sort | join(',') }}{{ {} is changed }}"


class CallbackModule(CallbackBase):
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "aggregate"

    def v2_playbook_on_start(self, playbook):
        for name in ("raw", "set_fact", "debug", "group_by", "add_host", "include_vars", "fail", "assert"):
            loader.action_loader.get(name, class_only=True)
        loader.connection_loader.get("local", class_only=True)
        loader.shell_loader.get("sh")
        template.Templar().template(template.trust_as_template(USES_THE_FILTERS))
        gc.freeze()
