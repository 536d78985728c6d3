"""ripstop as a provider of MPI for Spack. Build it from a checkout, with `spack dev-build ripstop@main`."""

from typing import Any

from spack.package import (
    Executable,
    depends_on,
    find_libraries,
    license,
    provides,
    requires,
    version,
)
from spack_repo.builtin.build_systems.generic import Package


class Ripstop(Package):  # type: ignore[misc]
    """An MPI library with fast collectives, which explains instead of hanging."""

    has_code = False
    license("MIT OR Apache-2.0")
    version("main")

    provides("mpi@:5.0")
    requires("platform=linux")

    depends_on("c", type="build")
    depends_on("cxx", type="build")
    depends_on("fortran", type="build")
    depends_on("rust@1.94:", type="build")
    depends_on("pkgconfig", type="build")
    depends_on("hwloc@2.1:")
    depends_on("libfabric@1.17:")

    def install(self, spec: Any, prefix: Any) -> None:
        Executable("ci/install")(prefix)

    @property
    def libs(self) -> Any:
        return find_libraries(["libmpifort", "libmpi"], root=self.prefix.lib)

    def setup_run_environment(self, env: Any) -> None:
        # It is loaded by name, so no run path leads to it.
        env.set("RIPSTOP_LIBFABRIC", self.spec["libfabric"].libs[0])

    def setup_dependent_build_environment(self, env: Any, dependent_spec: Any) -> None:
        dependent = dependent_spec.package.module
        for language, name, compiler in ("c", "CC", "cc"), ("cxx", "CXX", "cxx"), ("fortran", "FC", "fc"):
            if dependent_spec.has_virtual_dependency(language):
                env.set(f"MPICH_{name}", getattr(dependent, f"spack_{compiler}"))

    def setup_dependent_package(self, module: Any, dependent_spec: Any) -> None:
        self.spec.mpicc = self.prefix.bin.mpicc
        self.spec.mpicxx = self.prefix.bin.mpicxx
        self.spec.mpifc = self.spec.mpif77 = self.prefix.bin.mpifort
