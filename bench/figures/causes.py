"""Which section of docs/misses.md explains a cell that misses its goal."""

import re
from typing import NamedTuple

UNEXPLAINED = "unexplained"

SHORT = range((4 << 10) + 1)
MEDIUM = range(SHORT.stop, (256 << 10) + 1)
LONG = range(MEDIUM.stop, 1 << 40)
NOT_SHORT = range(SHORT.stop, LONG.stop)


class Cause(NamedTuple):
    """The cells whose group's title and operation match these patterns, at these sizes."""

    section: str
    group: str
    operation: str
    sizes: range


# The first that fits a cell is its cause.
CAUSES = [
    Cause("blocks", "Files", "_blocks", NOT_SHORT),
    Cause("busy-sender", "", "recv_busy_sender", LONG),
    Cause("window-trips", "Windows over tcp", "put|fence", SHORT),
    Cause("credit", "tcp", "gatherv_uneven|scatterv_uneven|short_scans", SHORT),
    Cause("tcp-short", "tcp", "", SHORT),
    Cause("tcp-copies", "tcp", "", MEDIUM),
    Cause("tcp-long", "tcp", "", LONG),
    Cause("probe", "", "particles_probe", MEDIUM),
    Cause("crowded-short", "crowded", "", SHORT),
    Cause("crowded-copies", "crowded", "", NOT_SHORT),
    Cause("window-checks", "Windows", "", SHORT),
    Cause("counts", "Patterns", "_uneven|alltoallv", SHORT),
    Cause("lone-broadcast", "IMB", "Bcast", SHORT),
    Cause("host-short", "", "", SHORT),
    Cause("unchanged", "collectives|Messages|Scans|Patterns|IMB", "^(?!allreduce)", MEDIUM),
    Cause("host-long", "collectives|Messages|Patterns|IMB", "^(?!make_|.*Reduce_local)", LONG),
]


def cause_of(group: str, operation: str, size: int) -> str:
    fitting = (it for it in CAUSES if re.search(it.group, group) and re.search(it.operation, operation) and size in it.sizes)
    return next((it.section for it in fitting), UNEXPLAINED)
