"""Tells which Level Zero adapters this process has loaded, whatever it was asked to load."""

from pathlib import Path


def loaded_adapters() -> list[str]:
    """The file names, with links resolved and without version numbers."""
    mappings = Path("/proc/self/maps").read_text().splitlines()
    names = {Path(mapping).name.partition(".so")[0] for mapping in mappings}
    return sorted(f"{name}.so" for name in names if name.startswith("libur_adapter_level_zero"))
