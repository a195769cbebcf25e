"""Runs a module on a node, from inside its archive. That may be under Python 2.7, so types are comments."""

import os
import runpy
import sys

# The archive's copy of this file sets these. FILES has the checksum of each of its files.
MODULE, PROFILE, FILES = "", None, {}  # type: str, str | None, dict[str, int]
LOADER = "ansible/module_utils/_internal/_ansiballz/_loader.py"
# What runpy would find for the module, once `warm_up` has found it.
FOUND = []  # type: list[object]
PROFILES = "ansible/module_utils/_internal/_json/_profiles/"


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


def warm_up(archive, first):
    # type: (str, object) -> bool
    """Does once what each fork would. False if `first`, of another archive, has imported other code."""
    folder = unpack(archive)
    if first is None:
        import_basics(archive, folder)
    theirs = FILES if first is None else vars(first)["FILES"]
    paths = [name.replace(".", "/") + end for name in loaded() for end in (".py", "/__init__.py")]
    if any(FILES[path] != theirs.get(path) for path in paths if path in FILES):
        return False
    import importlib.machinery
    import importlib.util

    loader = importlib.machinery.SourceFileLoader(MODULE, os.path.join(folder, *MODULE.split(".")) + ".py")
    FOUND[:] = MODULE, importlib.util.spec_from_loader(MODULE, loader), loader.get_code(MODULE)
    return True


def import_basics(archive, folder):
    # type: (str, str) -> None
    """Only what every module needs. Other libraries may try an import that a later task makes possible."""
    import contextlib
    import gc
    import importlib
    import locale

    sys.path.insert(0, folder)
    wanted = [LOADER, "ansible/module_utils/basic.py"] + [path for path in FILES if path.startswith(PROFILES)]
    gc.disable()
    with open(archive, "rb") as source:
        if not os.path.isdir(folder + "/ansible/module_utils/__pycache__") and not sys.dont_write_bytecode:
            take_turns(source.fileno())
        for path in wanted:
            if path in FILES:
                importlib.import_module(path[: -len(".py")].replace("/__init__", "").replace("/", "."))
    importlib.import_module("pkgutil")
    # Each module begins by loading the login's locale, whose files then stay mapped.
    before = locale.setlocale(locale.LC_ALL)
    with contextlib.suppress(locale.Error):
        locale.setlocale(locale.LC_ALL, "")
    locale.setlocale(locale.LC_ALL, before)
    # A collection in a fork would otherwise copy every page.
    gc.freeze()
    gc.enable()


def turn_to(archive):
    # type: (str) -> None
    """From now on, what is not imported yet comes from this archive."""
    folder = unpack(archive)
    if sys.path[0] != folder:
        sys.path[0] = folder
        for name in loaded():
            if hasattr(sys.modules[name], "__path__"):
                sys.modules[name].__path__ = [os.path.join(folder, *name.split("."))]


def run(parameters):
    # type: (bytes | None) -> None
    """Without parameters, it reads them from its input."""
    archive = os.environ.pop("drover_code")
    folder = unpack(archive)
    sys.path[:] = [folder] + [path for path in sys.path if path not in (archive, folder, "", ".")]
    parameters = parameters or os.fdopen(os.dup(0), "rb").read()
    del sys.argv[1:]
    if FOUND:
        find = vars(runpy)["_get_module_details"]
        vars(runpy)["_get_module_details"] = lambda name, *more: (
            FOUND if name == MODULE else find(name, *more)
        )

    if LOADER in FILES:
        from ansible.module_utils._internal._ansiballz._loader import run_module

        more = {"extensions": {}} if "extensions" in run_module.__code__.co_varnames else {}  # type: dict[str, object]
        run_module(json_params=parameters, profile=PROFILE, module_fqn=MODULE, modlib_path=folder, **more)
    else:
        from ansible.module_utils import basic

        basic._ANSIBLE_ARGS, basic._ANSIBLE_PROFILE = parameters, PROFILE
        runpy.run_module(MODULE, {"_module_fqn": MODULE, "_modlib_path": folder}, "__main__", alter_sys=True)
    sys.exit("the module returned without a result")
