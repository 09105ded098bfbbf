"""Put the folders that `aac init` copies into the wheel. All else is in pyproject.toml."""

import shutil
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py


class WithShippedFolders(build_py):
    def run(self) -> None:
        super().run()
        if self.editable_mode:  # `aac init` then reads the checkout
            return
        shipped = Path(self.build_lib, "aac", "shipped")
        shutil.rmtree(shipped, ignore_errors=True)
        for name in ("sweeps", "cluster"):
            shutil.copytree(name, shipped / name, ignore=shutil.ignore_patterns("__pycache__"))
        shutil.copy(".rayignore", shipped)


setup(cmdclass={"build_py": WithShippedFolders})
