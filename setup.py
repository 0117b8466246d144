"""Has the Makefile build the library, the command, the extension and the derived modules."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext


class BuildWithMake(build_ext):
    def run(self) -> None:
        build = Path(self.build_temp)
        jobs = len(os.sched_getaffinity(0))
        variables = {"BUILD": build, "DEPS": build / "deps", "PYTHON": shlex.quote(sys.executable)}
        command = ["make", f"-j{jobs}", "python", *(f"{n}={v}" for n, v in variables.items())]
        defaults = {"CFLAGS": "-O2", "WERROR": ""}
        # A make that runs pip must not pass its own options on.
        subprocess.run(command, check=True, env={**defaults, **os.environ, "MAKEFLAGS": ""})

        package = Path(self.get_ext_fullpath("jitind._native")).parent
        package.mkdir(parents=True, exist_ok=True)
        for made in build.glob("python/jitind/*"):
            if made.is_file() and not made.is_symlink():
                shutil.copy(made, package)
        shutil.copytree("include", package / "include", dirs_exist_ok=True)
        shutil.copytree(build / "deps/licences", package / "third-party", dirs_exist_ok=True)
        if (build / "deps/lib").exists():
            shutil.copytree(build / "deps/lib", package / "jitind.libs", dirs_exist_ok=True)


header = Path("include/jitind.h").read_text(encoding="utf-8")
setup(
    version=re.findall(r'#define JI_VERSION "(.*)"', header)[0],
    ext_modules=[Extension("jitind._native", sources=[], py_limited_api=True)],
    cmdclass={"build_ext": BuildWithMake},
    options={"build": {"build_base": "build/wheel"}, "bdist_wheel": {"py_limited_api": "cp311"}},
)
