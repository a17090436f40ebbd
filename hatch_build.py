"""Builds the compiled step during an install. Without a compiler, the install goes on."""

import runpy
import subprocess
import sysconfig
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

PACKAGE = "probing/training/compiled"


class CompiledStep(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        sources, self.scratch = Path(self.root, PACKAGE), TemporaryDirectory()
        build = runpy.run_path(str(sources / "build.py"))["build"]
        try:
            libraries = build(sources if version == "editable" else Path(self.scratch.name))
        except (OSError, subprocess.CalledProcessError) as error:
            self.app.display_warning(f"The compiled step is left out, so torch will serve: {error}")
            return
        if version != "editable":
            # The libraries use nothing of Python's, so one wheel serves all its versions.
            system = sysconfig.get_platform().replace("-", "_").replace(".", "_")
            build_data.update(pure_python=False, tag=f"py3-none-{system}")
            build_data["force_include"] |= {str(p): f"{PACKAGE}/{p.name}" for p in libraries}

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.scratch.cleanup()
