# shellcheck shell=bash
# Builds the programs in this folder with another MPI library, as its users would, and runs them on
# the ripstop in $STAGE. Sourced from the top of the repository; it leaves the shell in a new folder.
top=$PWD
tests=$top/mpi/tests/foreign
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
cd "$work" || exit

job() { timeout 120 "$STAGE/bin/ripstop" run -n 3 "$@"; }

# Usage: built_with LIB INCLUDE...
# Sets `flags`, with a run path that would win over LD_LIBRARY_PATH.
built_with() {
    flags=("-L$1" "-Wl,--disable-new-dtags,--allow-shlib-undefined,-rpath,$1")
    for folder in "${@:2}"; do flags+=("-I$folder"); done
}

# Usage: fortran_programs COMPILER INTERFACES LIBRARY...
fortran_programs() {
    local interface compile
    for interface in $2; do
        echo "Fortran: interface $interface"
        compile=("$1" -w -fallow-argument-mismatch -ffree-line-length-none "-DINTERFACE=$interface" "${flags[@]}")
        "${compile[@]}" -DLIBRARY -shared -fPIC "$tests/../fortran/reduction.F90" "${@:3}" -o libreduction.so
        "${compile[@]}" "$tests/../fortran/reduction.F90" "$work/libreduction.so" "${@:3}" -o reduction
        "${compile[@]}" "$tests/handles.F90" "${@:3}" -o handles-fortran
        job ./reduction
        job ./handles-fortran
    done
}

# Usage: cxx_program LIBRARY...
cxx_program() {
    echo 'C++'
    c++ -O1 -w "${flags[@]}" "$tests/classes.cpp" "$@" -o classes
    job ./classes
}
