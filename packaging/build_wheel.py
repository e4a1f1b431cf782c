"""Hatchling's build hook: builds with cargo, and lays the wheel out as the tarball is.

The command is the binary itself, with no Python in front of it to touch signals or arguments.
"""

import json
import os
import subprocess
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

PACKAGES = ["ur-adapter-level-zero-rs", "placeholder", "ur-l0-rs"]


def build(checkout: str, package: str) -> list[dict[str, Any]]:
    """Gives cargo's message about each artifact."""
    command = [os.environ.get("CARGO", "cargo"), "build", "--locked", "--package", package]
    command += ["--profile", os.environ.get("UR_L0_RS_PROFILE", "release")]
    command += ["--message-format=json-render-diagnostics"]
    try:
        output = subprocess.run(command, cwd=checkout, stdout=subprocess.PIPE, check=True).stdout
    except FileNotFoundError:
        raise SystemExit("building from source needs Rust, and `cargo` is not on PATH") from None
    messages = (json.loads(line) for line in output.splitlines())
    return [message for message in messages if message["reason"] == "compiler-artifact"]


class CargoHook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        platform = sysconfig.get_platform().replace("-", "_")
        if os.environ.get("CARGO_BUILD_TARGET", "").startswith("x86_64-pc-windows"):
            platform = "win_amd64"
        # The libraries go where Intel's wheels have theirs.
        folder, own = ("Library/bin", "proxy") if platform == "win_amd64" else ("lib", "soft-gpu")
        build_data.update(pure_python=False, tag=f"py3-none-{platform}")
        # One at a time, so that no package turns on features in the dependencies of another.
        packages = [*PACKAGES, own]
        for artifact in (made for package in packages for made in build(self.root, package)):
            file = Path(artifact["filenames"][0])
            if artifact["executable"]:
                build_data["shared_scripts"][str(file)] = file.name
            elif "cdylib" in artifact["target"]["kind"]:
                build_data["shared_data"][str(file)] = f"{folder}/{file.name}"
