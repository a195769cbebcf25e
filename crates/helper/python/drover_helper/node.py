"""Runs a module on a node, from inside its archive. That may be under Python 2.7, so types are comments."""

import os
import runpy
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any  # noqa: F401

# The archive's copy of this file sets these. FILES has the checksum of each of its files.
MODULE, PROFILE, FILES = "", None, {}  # type: str, str | None, dict[str, int]
LOADER = "ansible/module_utils/_internal/_ansiballz/_loader.py"
SECRETS = "ansible/module_utils/_internal/_secrets.py"
# What runpy would find for the module, once `warm_up` has found it.
FOUND = []  # type: list[object]
PROFILES = "ansible/module_utils/_internal/_json/_profiles/"
# Only these of ansible-core's libraries are imported before a fork. Any other may act when it is imported.
BASICS = [LOADER] + ["ansible/module_utils/" + name for name in ("basic.py", "common/sentinel.py", "urls.py")]


def take_turns(file):
    # type: (int) -> None
    """It only saves work, so it does not matter that NFS may refuse."""
    import fcntl

    try:
        fcntl.flock(file, fcntl.LOCK_EX)
    except (IOError, OSError):  # noqa: UP024
        return


def unpack(archive):
    # type: (str) -> str
    """Unpacked, the libraries are compiled once. Those who race for that wait for the first."""
    folder = archive[: -len(".zip")]
    if os.path.isdir(folder):
        return folder
    import shutil
    import tempfile
    import zipfile

    with open(archive, "rb") as source:
        take_turns(source.fileno())
        if os.path.isdir(folder):
            return folder
        draft = tempfile.mkdtemp(prefix=os.path.basename(folder), dir=os.path.dirname(folder))
        try:
            zipfile.ZipFile(source).extractall(draft)
            # A power cut must not leave a folder of empty files.
            for name in FILES:
                with open(os.path.join(draft, name)) as file:
                    os.fsync(file.fileno())
            os.rename(draft, folder)
        except OSError:
            if not os.path.isdir(folder):
                raise
        finally:
            shutil.rmtree(draft, ignore_errors=True)
    return folder


def loaded():
    # type: () -> list[str]
    return [name for name in sys.modules if name.split(".")[0] == "ansible"]


def warm_up(archive, imported):
    # type: (str, dict[str, int]) -> bool
    """Readies this process for a fork. False if a file that it has `imported` is another in this archive."""
    if any(FILES.get(path, checksum) != checksum for path, checksum in imported.items()):
        return False
    folder = unpack(archive)
    if not imported:
        sys.path.insert(0, folder)
        load_locale()
    turn_to(folder)
    wanted = BASICS + [path for path in FILES if path.startswith(PROFILES)]
    missing = [path for path in wanted if path in FILES and path not in imported]
    if missing:
        import_all(missing, archive, folder)
        paths = [name.replace(".", "/") + end for name in loaded() for end in (".py", "/__init__.py")]
        imported.update((path, FILES[path]) for path in paths if path in FILES)
    if not FOUND:
        FOUND[:] = find_module(folder)
    return True


def turn_to(folder):
    # type: (str) -> None
    """From now on, what is not imported yet comes from this folder."""
    if sys.path[0] != folder:
        sys.path[0] = folder
        for name in loaded():
            if hasattr(sys.modules[name], "__path__"):
                sys.modules[name].__path__ = [os.path.join(folder, *name.split("."))]


def load_locale():
    # type: () -> None
    """Each module begins by loading the login's locale, whose files then stay mapped."""
    import contextlib
    import locale

    before = locale.setlocale(locale.LC_ALL)
    with contextlib.suppress(locale.Error):
        locale.setlocale(locale.LC_ALL, "")
    locale.setlocale(locale.LC_ALL, before)


def note_temporary_folders():
    # type: () -> None
    """A module that is killed leaves its folder, so the attempt's record names that for drover to remove."""
    import atexit

    register = atexit.register

    def register_and_note(function, *arguments, **keywords):  # type: ignore[no-untyped-def]
        if getattr(function, "__name__", "") == "rmtree" and "/ansible-moduletmp-" in repr(arguments[:1]):
            try:
                with open(note, "a") as file:
                    file.write(arguments[0] + "\n")
            except (IOError, OSError, TypeError, UnicodeError):  # noqa: UP024
                pass
        return register(function, *arguments, **keywords)

    # Its input is a file of that record.
    note = os.path.realpath("/proc/self/fd/0") + ".made"
    if note.endswith(".0.made"):
        vars(atexit)["register"] = register_and_note


def import_all(paths, archive, folder):
    # type: (list[str], str, str) -> None
    import gc
    import importlib

    gc.disable()
    with open(archive, "rb") as source:
        if not os.path.isdir(folder + "/ansible/module_utils/__pycache__") and not sys.dont_write_bytecode:
            take_turns(source.fileno())
        for path in paths:
            importlib.import_module(path[: -len(".py")].replace("/__init__", "").replace("/", "."))
    importlib.import_module("pkgutil")
    # A collection in a fork would otherwise copy every page.
    gc.freeze()
    gc.enable()


def find_module(folder):
    # type: (str) -> list[object]
    import importlib.machinery
    import importlib.util

    loader = importlib.machinery.SourceFileLoader(MODULE, os.path.join(folder, *MODULE.split(".")) + ".py")
    return [MODULE, importlib.util.spec_from_loader(MODULE, loader), loader.get_code(MODULE)]


def run_and_tell_secrets(run_module, arguments, known):
    # type: (Any, dict[str, Any], list[str] | None) -> None
    """A module names its secrets in its result. One that crashes has none, so they also go to its errors."""
    import json

    from ansible.module_utils._internal._secrets import _secret_masker as masker

    if known is None:
        known = json.loads(arguments["json_params"]).get("secrets", [])
    masker.register_secret_texts(known)
    tracker = masker.track_new_secrets()
    try:
        run_module(secrets=frozenset(known), **arguments)
    finally:
        found = sorted(tracker.flush())
        if found:
            os.write(2, ("\n" + json.dumps({"_ansible_new_secrets": found}) + "\n").encode())


def run(parameters, secrets=None):
    # type: (bytes | None, list[str] | None) -> None
    """Without parameters, it reads them from its input, and the secrets among them too."""
    archive = os.environ.pop("drover_code")
    folder = unpack(archive)
    sys.path[:] = [folder] + [path for path in sys.path if path not in (archive, folder, "", ".")]
    parameters = parameters or os.fdopen(os.dup(0), "rb").read()
    del sys.argv[1:]
    note_temporary_folders()
    if FOUND:
        find = vars(runpy)["_get_module_details"]
        vars(runpy)["_get_module_details"] = lambda name, *more: (
            FOUND if name == MODULE else find(name, *more)
        )

    if LOADER in FILES:
        from ansible.module_utils._internal._ansiballz._loader import run_module

        arguments = {
            "json_params": parameters,
            "profile": PROFILE,
            "module_fqn": MODULE,
            "modlib_path": folder,
        }  # type: dict[str, Any]
        if "extensions" in run_module.__code__.co_varnames:
            arguments["extensions"] = {}
        if SECRETS in FILES:
            run_and_tell_secrets(run_module, arguments, secrets)
        else:
            run_module(**arguments)
    else:
        from ansible.module_utils import basic

        basic._ANSIBLE_ARGS, basic._ANSIBLE_PROFILE = parameters, PROFILE
        runpy.run_module(MODULE, {"_module_fqn": MODULE, "_modlib_path": folder}, "__main__", alter_sys=True)
    sys.exit("the module returned without a result")
