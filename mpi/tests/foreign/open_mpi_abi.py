"""Usage: open_mpi_abi.py PREFIX INCLUDE LIB

Compares ripstop's libraries for Open MPI's ABI with the headers and libraries of a real Open MPI.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

PREFIX, INCLUDE, LIB = map(Path, sys.argv[1:])
OURS = PREFIX / "lib/ripstop-open-mpi"
TABLE = Path(__file__).parents[2] / "api/constants.txt"

# Macros that describe the build, and older spellings of constants that the table has.
NOT_CONSTANTS = r"MPIX_\w+_AWARE_SUPPORT|MPI_INFO_KEY_\w+|MPI_ATTR_PREDEFINED_KEY_MAX|MPIX_FT"
RESPELLED = r"MPI_ERR_(PROC_FAILED\w*|REVOKED)"
# What Open MPI's parts export for each other, for debuggers or for its own tests.
INTERNAL = (
    r"MPI(R|U|OI?)_\w+|mpiext_\w+|OMPI_TEST_\w+|mpi_conversion_fn_null_f|p?ompi_buffer_detach_f08"
    r"|ompi_intercept_extra_state_t_class|ompi_cxx_\w+|_init|_fini"
    r"|ompi_mpi_cxx_\w*(attr_intercept|errhandler_invoke|throw)\w*"
    # The compiler's own types, and a misspelling that no module names.
    r"|\w+___iso_c_binding_\w+|pmpi_ineighbor_alltoallv_init_f08_"
)
# 4.1's C library gives these 8 bytes, though its Fortran libraries and all programs give them 24.
STATUS_BLOCKS = {"mpi_fortran_status_ignore_", "mpi_fortran_statuses_ignore_"}


def run(*command, text=None):
    return subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True, check=True).stdout


def check_constants(header):
    rows = [line.split() for line in TABLE.read_text().splitlines() if re.match("O?MPI", line)]
    table = {row[0]: (row[1], row[4]) for row in rows if row[4] != "-"}
    names = set(re.findall(r"^#define (MPIX?_[A-Z0-9_]+) \S", header, re.MULTILINE))
    for members in re.findall(r"\benum\s*\{(.*?)\}", header, re.DOTALL):
        names.update(re.findall(r"\b(?:MPI|OMPI_COMM_TYPE)_\w+", members))
    # Using one that was removed from the standard is a compiler error.
    names -= set(re.findall(r"^#define (\w+) THIS_SYMBOL_WAS_REMOVED", header, re.MULTILINE))
    names = {name for name in names if not re.fullmatch(f"{NOT_CONSTANTS}|{RESPELLED}", name)}
    assert len(names) > 300 and names <= table.keys(), names - table.keys()

    fortran = "".join((INCLUDE / f"mpif-{it}.h").read_text() for it in ["handles", "io-handles"])
    numbers = re.findall(r"parameter \((\w+)=(\d+)\)", fortran)
    assert len(numbers) > 90
    checks = []
    for name in names:
        value = table[name][1]
        checks.append(f"(long){name} == (long){'&' * ('=' in value)}{value.split('=')[0]}")
    for name, number in numbers:
        kind, value = table[name]
        kind, symbol = kind.replace("Datatype", "Type"), value.split("=")[0]
        assert value == f"{symbol}={number}", name
        if re.search(rf"\b{symbol};", header):
            checks.append(f"{kind}_c2f((void *)&{symbol}) == {number}")
            checks.append(f"{kind}_f2c({number}) == (void *)&{symbol}")
    checks.append("sizeof(MPI_Status) == 24")
    body = "".join(f'if (!({check})) puts("{check}");\n' for check in checks)
    source = f"#include <mpi.h>\n#include <mpi-ext.h>\n#include <stdio.h>\nint main() {{{body}}}"
    with tempfile.TemporaryDirectory() as work:
        link = [OURS / "libmpi.so.40", f"-Wl,-rpath,{OURS}", "-o", f"{work}/check"]
        run("cc", "-w", "-no-pie", f"-I{INCLUDE}", "-xc", "-", "-xnone", *link, text=source)
        wrong = run(f"{work}/check")
    assert not wrong, wrong
    return len(names)


def symbols(library):
    """Each export's letter as nm gives it, its address and its size."""
    lines = run("nm", "-DSP", "-td", "--defined-only", library).splitlines()
    rows = (line.split() + ["0"] for line in lines)
    return {row[0]: (row[1], int(row[2]), int(row[3])) for row in rows}


def check_exports(name, header):
    theirs = symbols(LIB / name)
    # Each of ours loads the C library, and a program finds a name in either.
    ours = symbols(OURS / "libmpi.so.40") | symbols(OURS / name)

    def is_wanted(symbol, letter, size):
        if re.fullmatch(INTERNAL, symbol):
            return False
        if name == "libmpi.so.40":
            is_handle = symbol.startswith("ompi_mpi_") and letter in "BD" and size >= 512
            is_declared = re.search(rf"\b{symbol}\b", header) if "ompi" in symbol else None
            return re.match(r"P?MPI|OMPI_|mpi_", symbol) or is_handle or is_declared
        # A program has its own copy of each inline function that it uses.
        return name != "libmpi_cxx.so.40" or letter != "W" and "3MPI" in symbol or "ompi" in symbol[:4]

    wanted = {symbol: it for symbol, it in theirs.items() if is_wanted(symbol, it[0], it[2])}
    missing = sorted(wanted.keys() - ours.keys())
    assert not missing, f"{name} lacks {missing}"
    data = [symbol for symbol, (letter, *_) in wanted.items() if letter not in "TW"]
    sizes = {it: 24 if it in STATUS_BLOCKS else theirs[it][2] for it in data}
    resized = [(it, size, ours[it][2]) for it, size in sizes.items() if size != ours[it][2]]
    assert not resized, f"{name}: {resized}"
    assert len(wanted) > 100
    print(f"{name}: {len(wanted)} exports, {len(data)} of them data of the same size")


def virtual_functions(library):
    """The name in each slot of each class's table."""
    tables = {name: it for name, it in symbols(library).items() if name.startswith("_ZTVN3MPI")}
    found = {}
    for place, target in re.findall(r"^([0-9a-f]{16}) +\S+ +(\w+)", run("objdump", "-R", library), re.MULTILINE):
        for name, (_, start, size) in tables.items():
            if 0 <= int(place, 16) - start < size:
                found[name, int(place, 16) - start] = target
    return found


def main():
    source = "#include <mpi.h>\n#include <mpi-ext.h>\n"
    header = run("cc", "-E", "-P", "-dD", f"-I{INCLUDE}", "-xc", "-", text=source)
    print(f"{check_constants(header)} constants agree")
    for part in ["", "_mpifh", "_usempi_ignore_tkr", "_usempif08"]:
        check_exports(f"libmpi{part}.so.40", header)
    if "ompi_mpi_errors_throw_exceptions" in symbols(LIB / "libmpi.so.40"):
        check_exports("libmpi_cxx.so.40", header)
        theirs, ours = (virtual_functions(it / "libmpi_cxx.so.40") for it in [LIB, OURS])
        assert len(theirs) > 400 and theirs == ours, sorted(theirs.items() ^ ours.items())
        print(f"libmpi_cxx.so.40: {len(theirs)} slots of virtual functions agree")


main()
