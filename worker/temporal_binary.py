"""Find the `temporal` program, or install conda-forge's build of it into a cache."""

import asyncio
import fcntl
import os
import shutil
import sys
from pathlib import Path

import platformdirs

from signoff.model.errors import SetupError

VERSION = "1.7.0"
_INSTALL_SECONDS = 600


async def find_temporal(setting: str | None = None) -> str:
    if chosen := setting or os.environ.get("SIGNOFF_TEMPORAL_BINARY"):
        if found := shutil.which(chosen):
            return found
        raise SetupError(f"{chosen} is not a program; check `temporal.binary` and SIGNOFF_TEMPORAL_BINARY.")
    return shutil.which("temporal") or str(await _cached())


async def _cached() -> Path:
    cache = Path(os.environ.get("SIGNOFF_CACHE_DIR") or platformdirs.user_cache_dir("signoff")).absolute()
    prefix = cache / f"temporalio-cli-{VERSION}"
    program, complete = prefix / "bin" / "temporal", prefix / "complete"
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / "install.lock").open("w") as lock:
        await asyncio.to_thread(fcntl.flock, lock, fcntl.LOCK_EX)
        if not (complete.exists() and program.exists()):
            shutil.rmtree(prefix, ignore_errors=True)
            await _install(prefix, cache / "downloads")
            complete.touch()
    return program


async def _install(prefix: Path, downloads: Path) -> None:
    import rattler  # large, and needed only this once

    _say(f"Installing Temporal {VERSION} from conda-forge into {prefix}, once.")
    try:
        async with asyncio.timeout(_INSTALL_SECONDS):
            _say("  reading the package index ...")
            records = await rattler.solve(
                ["conda-forge"],
                [f"temporalio-cli =={VERSION}"],
                gateway=rattler.Gateway(cache_dir=downloads / "index", show_progress=sys.stderr.isatty()),
                virtual_packages=rattler.VirtualPackage.detect(),
            )
            _say(f"  downloading {sum(record.size or 0 for record in records) / 1e6:.0f} MB ...")
            await rattler.install(
                records, prefix, cache_dir=downloads / "packages", show_progress=sys.stderr.isatty()
            )
    except Exception as error:  # rattler's errors have no common base
        raise SetupError(
            f"Temporal could not be installed: {str(error) or type(error).__name__}\n"
            "Install the Temporal CLI yourself, and put it on PATH or name it in SIGNOFF_TEMPORAL_BINARY."
        ) from None
    shutil.rmtree(downloads, ignore_errors=True)
    _say("  done.")


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
