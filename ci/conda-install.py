"""Installs packages of conda-forge in a folder, for machines that lack micromamba."""

import argparse
import asyncio
import os

import rattler


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--no-deps", action="store_true")
    parser.add_argument("packages", nargs="+", type=rattler.MatchSpec)
    arguments = parser.parse_args()

    records = await rattler.solve(
        ["conda-forge"], arguments.packages, virtual_packages=rattler.VirtualPackage.detect()
    )
    if arguments.no_deps:
        records = [it for it in records if any(wanted.matches(it) for wanted in arguments.packages)]
    await rattler.install(records, arguments.folder, show_progress=False)


asyncio.run(main())
# rattler's threads cannot be stopped, and crash if they call into Python while it shuts down.
os._exit(0)
