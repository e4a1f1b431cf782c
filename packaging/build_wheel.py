"""Hatchling's build hook: builds with cargo, and lays the wheel out as the tarball is.

The command is the binary itself, with no Python in front of it to touch signals or arguments.
"""

import asyncio
import json
import os
import subprocess
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

PACKAGES = ["ur-adapter-level-zero-rs", "placeholder", "ur-l0-rs"]

# The newest build that runs on the C++ library of Debian 12 and Ubuntu 22.04.
LOADER_PACKAGE = "linux-64/level-zero-1.29.0-hb700be7_0.conda"
LOADER_SHA256 = "d87cfc5eaa08eefff97d891ecb49faa958fcfc32a425767796269c4100d4e516"
LOADER_FILES = ["libze_loader.so.1", "libze_tracing_layer.so.1", "libze_validation_layer.so.1"]
# Only `run --soft-gpu` looks here, so a real GPU keeps the loader that came with its driver.
LOADER_FOLDER = "lib/ur-l0-rs"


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


def download_loader(folder: Path) -> None:
    """Unpacks conda-forge's Level Zero loader. No package on PyPI has one."""
    from rattler import Channel, Client
    from rattler.package_streaming import download_and_extract

    url = Channel("conda-forge").base_url + LOADER_PACKAGE
    asyncio.run(download_and_extract(Client(), url, folder, bytes.fromhex(LOADER_SHA256)))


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
        if own == "soft-gpu":
            self.add_loader(build_data["shared_data"])

    def add_loader(self, files: dict[str, str]) -> None:
        # Deleted with the hook, once the wheel is written.
        self.download = tempfile.TemporaryDirectory()
        folder = Path(self.download.name)
        try:
            download_loader(folder)
        except Exception as error:
            # A real GPU needs none of it, and `run --soft-gpu` says so if it finds no loader.
            self.app.display_warning(f"the wheel will have no Level Zero loader: {error}")
            return
        for name in LOADER_FILES:
            files[str((folder / "lib" / name).resolve())] = f"{LOADER_FOLDER}/{name}"
        files[f"{self.root}/packaging/level-zero-LICENSE"] = f"{LOADER_FOLDER}/LICENSE"
