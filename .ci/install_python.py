"""Installs a Python from conda-forge: `install_python.py VERSION FOLDER`. It needs the package py-rattler."""

import asyncio
import os
import sys

import rattler


async def install(version: str, folder: str) -> None:
    records = await rattler.solve(
        ["conda-forge"], [f"python {version}.*"], virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(records, folder, show_progress=False)


asyncio.run(install(*sys.argv[1:]))
# The library's threads can crash the interpreter while it shuts down.
os._exit(0)
