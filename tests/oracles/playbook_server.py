"""Runs ansible-playbook with the arguments on each line of standard input, and answers with its exit status.

Each run is a fork of this process, which has already loaded what does not depend on a project.
"""

import gc
import json
import os
import sys

from ansible import constants, template
from ansible.cli import playbook
from ansible.plugins import loader

USES_THE_FILTERS = "{{ x | default([]) | reject('match', 'a') | sort | join(',') }}{{ {} is changed }}"


def preload():
    loader.init_plugin_loader()
    for name in ("raw", "set_fact", "debug", "group_by", "add_host", "include_vars", "fail", "assert"):
        loader.action_loader.get(name, class_only=True)
    loader.connection_loader.get("local", class_only=True)
    loader.shell_loader.get("sh")
    template.Templar().template(template.trust_as_template(USES_THE_FILTERS))
    gc.freeze()


def run(arguments, output):
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    printed = os.open(output, os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    os.dup2(printed, 1)
    os.dup2(printed, 2)
    # Every run removes it at its end.
    os.makedirs(constants.DEFAULT_LOCAL_TMP, exist_ok=True)
    playbook.main(["ansible-playbook", *arguments])


preload()
for line in sys.stdin:
    if (child := os.fork()) == 0:
        run(json.loads(line), sys.argv[1])
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
