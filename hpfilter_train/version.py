"""The release that outputs and exports record."""

from importlib import metadata


def installed_version() -> str:
    try:
        return metadata.version("hpfilter-train")
    except metadata.PackageNotFoundError:
        return "unknown"
