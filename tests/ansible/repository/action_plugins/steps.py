from ansible.plugins.action import ActionBase


class ActionModule(ActionBase):
    def run(self, tmp=None, task_vars=None):
        replies = [self._low_level_execute_command(command) for command in self._task.args["commands"]]
        return {"changed": True, "said": [reply["stdout"].strip() for reply in replies]}
