"""Runs a module on a node, from inside its archive. That may be under Python 2.7, so types are comments."""

import os
import runpy
import sys

# The archive's copy of this file sets these.
MODULE, PROFILE = "", None


def unpack(archive, folder):
    # type: (str, str) -> None
    """Unpacked, the libraries are compiled once. Of several who race, one wins."""
    import shutil
    import tempfile
    import zipfile

    draft = tempfile.mkdtemp(prefix=os.path.basename(folder), dir=os.path.dirname(folder))
    try:
        zipfile.ZipFile(archive).extractall(draft)
        # A power cut must not leave a folder of empty files.
        for parent, _, names in os.walk(draft):
            for name in names:
                with open(os.path.join(parent, name)) as file:
                    os.fsync(file.fileno())
        os.rename(draft, folder)
    except OSError:
        shutil.rmtree(draft, ignore_errors=True)
        if not os.path.isdir(folder):
            raise


def run(parameters):
    # type: (bytes | None) -> None
    """Without parameters, it reads them from its input."""
    archive = os.environ.pop("drover_code")
    folder = archive[: -len(".zip")]
    if not os.path.isdir(folder):
        unpack(archive, folder)
    sys.path[:] = [folder] + [path for path in sys.path if path not in (archive, "", ".")]
    parameters = parameters or os.fdopen(os.dup(0), "rb").read()
    del sys.argv[1:]

    if os.path.exists(os.path.join(folder, "ansible/module_utils/_internal/_ansiballz/_loader.py")):
        from ansible.module_utils._internal._ansiballz._loader import run_module

        more = {"extensions": {}} if "extensions" in run_module.__code__.co_varnames else {}  # type: dict[str, object]
        run_module(json_params=parameters, profile=PROFILE, module_fqn=MODULE, modlib_path=folder, **more)
    else:
        from ansible.module_utils import basic

        basic._ANSIBLE_ARGS, basic._ANSIBLE_PROFILE = parameters, PROFILE
        runpy.run_module(MODULE, {"_module_fqn": MODULE, "_modlib_path": folder}, "__main__", alter_sys=True)
    sys.exit("the module returned without a result")
