"""Copies several files in one process of a node, by Ansible's own modules `copy` and `file`.

It does what the plugin `copy` does between its calls of them. Types are comments, for Python 2.7.
"""

import atexit
import base64
import errno
import hashlib
import importlib
import json
import os
import shutil
import stat
import sys
import tempfile
import zlib

from ansible.module_utils import basic

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any  # noqa: F401


class Printed:
    def __init__(self):
        # type: () -> None
        self.parts = []  # type: list[str]
        self.write = self.parts.append

    def flush(self):
        # type: () -> None
        return


def failure(cause):
    # type: (str) -> dict[str, Any]
    return {"failed": True, "msg": cause, "drover_is_from_no_module": True}


def expanded(path):
    # type: (Any) -> Any
    """As a module takes a path."""
    return os.path.expanduser(os.path.expandvars(path if isinstance(path, str) else path.encode("utf-8")))


def examine(path, follow):
    # type: (str, bool) -> int | None
    """Its mode, or None if it is not there."""
    try:
        return (os.stat if follow else os.lstat)(expanded(path)).st_mode
    except OSError as error:
        if error.errno != errno.ENOENT:
            raise
        return None


def checksum_of(path):
    # type: (str) -> str
    digest = hashlib.sha1()
    with open(path, "rb") as file:
        for piece in iter(lambda: file.read(1 << 16), b""):
            digest.update(piece)
    return digest.hexdigest()


class Job:
    def __init__(self, arguments):
        # type: (dict[str, Any]) -> None
        self.job = arguments.pop("drover_job")
        # What Ansible tells every module.
        self.internal = arguments
        self.folder = None  # type: str | None

    def call(self, name, *arguments):
        # type: (str, dict[str, Any]) -> dict[str, Any]
        merged = dict(self.internal, _ansible_module_name="ansible.legacy." + name)
        for some in arguments:
            merged.update(some)
        basic._ANSIBLE_ARGS = json.dumps({"ANSIBLE_MODULE_ARGS": merged}).encode()
        module, printed, real = importlib.import_module("ansible.modules." + name), Printed(), sys.stdout
        vars(sys)["stdout"] = printed
        try:
            try:
                module.main()
            except Exception:
                # Before 2.19, that is how `file` reports a failure.
                if sys.excepthook is not sys.__excepthook__:
                    sys.excepthook(*sys.exc_info())
                raise
        except SystemExit:
            pass
        finally:
            sys.stdout = real
        result = json.loads("".join(printed.parts))  # type: dict[str, Any]
        return result

    def write(self, entry, suffix):
        # type: (dict[str, Any], str) -> str
        for place in [] if self.folder else [self.job["remote_tmp"], "/var/tmp", "/tmp"]:
            try:
                if not os.path.isdir(expanded(place)):
                    os.makedirs(expanded(place), 0o700)
                self.folder = tempfile.mkdtemp(prefix="ansible-moduletmp-", dir=expanded(place))
            except OSError:
                continue
            atexit.register(shutil.rmtree, self.folder, True)
            break
        if self.folder is None:
            raise OSError(errno.EACCES, "no temporary folder can be made")
        path = os.path.join(self.folder, ".source" + suffix)
        with open(path, "wb") as file:
            file.write(zlib.decompress(base64.b64decode(entry["content"])))
        return path

    def place(self, entry):
        # type: (dict[str, Any]) -> dict[str, Any] | None
        """None if the file is there and is to be left alone."""
        destination, name, follow = entry["dest"], entry["name"], entry["follow"]
        path = os.path.join(destination, name) if destination.endswith("/") else destination
        mode = examine(path, follow)
        if mode is not None and stat.S_ISDIR(mode):
            if self.job["is_content"]:
                return failure("can not use content with a dir as dest")
            path = os.path.join(destination, name)
            mode = examine(path, follow)
        if mode is not None and not self.job["force"]:
            return None
        own = dict(entry["own"], dest=destination, _original_basename=name)
        is_readable = mode is not None and stat.S_ISREG(mode) and os.access(expanded(path), os.R_OK)
        if is_readable and checksum_of(expanded(path)) == entry["checksum"]:
            if follow and os.path.islink(expanded(path)):
                own["dest"] = os.path.realpath(expanded(path))
            return self.call("file", self.job["for_file"], own, {"recurse": False, "state": "file"})
        if self.internal.get("_ansible_check_mode"):
            return {"changed": True, "drover_is_from_no_module": True}
        own.update(src=self.write(entry, os.path.splitext(path)[1]), follow=follow)
        own["checksum"] = self.job["for_copy"].get("checksum") or entry["checksum"]
        return self.call("copy", self.job["for_copy"], own)

    def run(self):
        # type: () -> dict[str, Any]
        """The last result, with whether each entry has changed anything. A failure ends the job."""
        last, changes = {}, []  # type: dict[str, Any], list[bool | None]
        for entry in self.job["entries"]:
            try:
                result = self.place(entry) if "content" in entry else self.call("file", entry)
            except (IOError, OSError) as error:  # noqa: UP024
                result = failure("Failed to copy to {}: {}".format(entry.get("dest"), error))
            changes.append(bool(result.get("changed")) if result else None)
            last = result or last
            if last.get("failed"):
                break
        return dict(last, drover_changes=changes)


if __name__ == "__main__":
    print(json.dumps(Job(json.loads(basic._ANSIBLE_ARGS.decode())["ANSIBLE_MODULE_ARGS"]).run()))
    sys.exit(0)
