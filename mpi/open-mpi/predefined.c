/* The predefined callbacks and Fortran's sentinels, which Open MPI has in its C library. */
#include "binding.h"

/* No compiler aligns a common block further. */
#define BLOCK __attribute__((aligned(64)))
BLOCK int mpi_fortran_bottom_, mpi_fortran_in_place_, mpi_fortran_errcodes_ignore_;
BLOCK int mpi_fortran_unweighted_, mpi_fortran_weights_empty_;
BLOCK MPI_Status mpi_fortran_status_ignore_, mpi_fortran_statuses_ignore_;
BLOCK char mpi_fortran_argv_null_, mpi_fortran_argvs_null_;

MPI_Fint *MPI_F_STATUS_IGNORE = (MPI_Fint *)&mpi_fortran_status_ignore_;
MPI_Fint *MPI_F_STATUSES_IGNORE = (MPI_Fint *)&mpi_fortran_statuses_ignore_;
MPI_F08_status *MPI_F08_STATUS_IGNORE = &mpi_fortran_status_ignore_;
MPI_F08_status *MPI_F08_STATUSES_IGNORE = &mpi_fortran_statuses_ignore_;

/* All kinds of handle are passed alike. */

ROUTINE int copy_nothing(UNUSED void *owner, UNUSED int key, UNUSED void *state, UNUSED void *value,
                         UNUSED void **copied, int *wanted) {
    *wanted = false;
    return MPI_SUCCESS;
}

ROUTINE int copy_pointer(UNUSED void *owner, UNUSED int key, UNUSED void *state, void *value,
                         void **copied, int *wanted) {
    *copied = value;
    *wanted = true;
    return MPI_SUCCESS;
}

ROUTINE int delete_nothing(UNUSED void *owner, UNUSED int key, UNUSED void *value,
                           UNUSED void *state) {
    return MPI_SUCCESS;
}

#define CALLBACKS(kind)                                     \
    EXPORT(copy_nothing, "OMPI_C_" kind "_NULL_COPY_FN"); \
    EXPORT(copy_pointer, "OMPI_C_" kind "_DUP_FN");       \
    EXPORT(delete_nothing, "OMPI_C_" kind "_NULL_DELETE_FN")
CALLBACKS("MPI");
CALLBACKS("MPI_COMM");
CALLBACKS("MPI_TYPE");
CALLBACKS("MPI_WIN");

/* Fortran's functions as subroutines, for the module that Open MPI builds for old compilers. */

ROUTINE void store_time(double *time) { *time = PMPI_Wtime(); }
EXPORT_MANGLED(store_time, "mpi_wtime_f90", "MPI_WTIME_F90");

ROUTINE void store_tick(double *tick) { *tick = PMPI_Wtick(); }
EXPORT_MANGLED(store_tick, "mpi_wtick_f90", "MPI_WTICK_F90");

ROUTINE void store_sum(MPI_Aint *a, MPI_Aint *b, MPI_Aint *sum) { *sum = PMPI_Aint_add(*a, *b); }
EXPORT_MANGLED(store_sum, "mpi_aint_add_f90", "MPI_AINT_ADD_F90");

ROUTINE void store_difference(MPI_Aint *a, MPI_Aint *b, MPI_Aint *difference) {
    *difference = PMPI_Aint_diff(*a, *b);
}
EXPORT_MANGLED(store_difference, "mpi_aint_diff_f90", "MPI_AINT_DIFF_F90");
