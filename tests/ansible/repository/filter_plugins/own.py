import os
import time


def misbehave(how):
    if how == "die":
        os._exit(3)
    if how == "hang":
        time.sleep(600)
    if how == "print":
        print("{rubbish")
    for descriptor in range(3, 20) if how == "scribble" else ():
        if os.path.exists(f"/proc/self/fd/{descriptor}") and "socket" in os.readlink(
            f"/proc/self/fd/{descriptor}"
        ):
            os.write(descriptor, b"\0\0\0\2{]")
    return how


class FilterModule:
    def filters(self):
        return {"shout": lambda text: text.upper() + "!", "misbehave": misbehave}
