# rattler-build build --recipe packaging/conda --channel conda-forge
package:
  name: ripstop
  version: 0.1.0

source:
  path: ../..

build:
  number: 0
  skip: not linux
  script:
    # With this set, Cargo would put its output in a folder named after the target.
    - unset CARGO_BUILD_TARGET
    # mpifort remembers its compiler, whose folder will be gone.
    - export FC="${FC##*/}"
    - bash ci/install "$PREFIX"
    - rm -r "$PREFIX/share/modulefiles"

requirements:
  build:
    - ${{ compiler('c') }}
    - ${{ compiler('cxx') }}
    - ${{ compiler('fortran') }}
    - rust >=1.94
    - pkg-config
  host:
    - libhwloc
    - libudev
    # pkg-config wants the files of all that hwloc could link statically.
    - libxml2-devel
    - zlib
  run:
    - bash
    - libfabric >=1.17
  run_constraints:
    # The real packages have files of the same names. These empty ones satisfy what depends on them.
    - mpich * external_*
    - openmpi * external_*

tests:
  - script:
      - timeout 120 ripstop bench allreduce -n 2 -m 4:4K -c
      - RIPSTOP_SHM=off FI_PROVIDER=tcp timeout 120 ripstop bench allreduce -n 2 -m 4:4K -c
      - printf '#include <mpi.h>\nint main(void) { return MPI_Init(0, 0) || MPI_Finalize(); }\n' >empty.c
      - mpicc -cc="$CC" empty.c -o in-c
      - mpiexec --timeout 60 -n 2 ./in-c
      - printf 'use mpi_f08\ncall MPI_Init()\ncall MPI_Finalize()\nend\n' >empty.f90
      - mpifort empty.f90 -o in-fortran
      - mpiexec --timeout 60 -n 2 ./in-fortran
    requirements:
      run:
        - ${{ compiler('c') }}
        - ${{ compiler('fortran') }}

about:
  summary: An MPI library with fast collectives, which explains instead of hanging
  license: MIT OR Apache-2.0
  license_file:
    - LICENSE-APACHE
    - LICENSE-MIT
