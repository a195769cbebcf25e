from ansible.plugins.action import ActionBase


class ActionModule(ActionBase):
    def run(self, tmp=None, task_vars=None):
        said = [self._low_level_execute_command(step)["stdout"] for step in self._task.args["commands"]]
        return {"changed": True, "said": " ".join(text.strip() for text in said)}
