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
      - ripstop bench allreduce -n 2 -m 4:4K -c

about:
  summary: An MPI library with fast collectives, which explains instead of hanging
  license: MIT OR Apache-2.0
  license_file:
    - LICENSE-APACHE
    - LICENSE-MIT
