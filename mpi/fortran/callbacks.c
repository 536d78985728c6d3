/* The predefined callbacks, by Fortran's convention. */
#include "binding.h"

/* In the mpi_f08 of MPICH and of Open MPI they are a module's procedures. */
#define EXPORT_CALLBACK(routine, lower, upper) \
    EXPORT_MANGLED(routine, lower, upper);     \
    EXPORT(routine, "__mpi_f08_callbacks_MOD_" lower)

ROUTINE void copy_nothing(UNUSED int *owner, UNUSED int *key, UNUSED void *state, UNUSED void *value,
                          UNUSED void *copied, int *wanted, int *ierror) {
    *wanted = false;
    *ierror = MPI_SUCCESS;
}
EXPORT_MANGLED(copy_nothing, "mpi_null_copy_fn", "MPI_NULL_COPY_FN");
EXPORT_CALLBACK(copy_nothing, "mpi_comm_null_copy_fn", "MPI_COMM_NULL_COPY_FN");
EXPORT_CALLBACK(copy_nothing, "mpi_type_null_copy_fn", "MPI_TYPE_NULL_COPY_FN");
EXPORT_CALLBACK(copy_nothing, "mpi_win_null_copy_fn", "MPI_WIN_NULL_COPY_FN");

ROUTINE void copy_address(UNUSED int *owner, UNUSED int *key, UNUSED MPI_Aint *state,
                          MPI_Aint *value, MPI_Aint *copied, int *wanted, int *ierror) {
    *copied = *value;
    *wanted = true;
    *ierror = MPI_SUCCESS;
}
EXPORT_CALLBACK(copy_address, "mpi_comm_dup_fn", "MPI_COMM_DUP_FN");
EXPORT_CALLBACK(copy_address, "mpi_type_dup_fn", "MPI_TYPE_DUP_FN");
EXPORT_CALLBACK(copy_address, "mpi_win_dup_fn", "MPI_WIN_DUP_FN");

ROUTINE void copy_integer(UNUSED int *owner, UNUSED int *key, UNUSED int *state, int *value,
                          int *copied, int *wanted, int *ierror) {
    *copied = *value;
    *wanted = true;
    *ierror = MPI_SUCCESS;
}
EXPORT_MANGLED(copy_integer, "mpi_dup_fn", "MPI_DUP_FN");

ROUTINE void delete_nothing(UNUSED int *owner, UNUSED int *key, UNUSED void *value,
                            UNUSED void *state, int *ierror) {
    *ierror = MPI_SUCCESS;
}
EXPORT_MANGLED(delete_nothing, "mpi_null_delete_fn", "MPI_NULL_DELETE_FN");
EXPORT_CALLBACK(delete_nothing, "mpi_comm_null_delete_fn", "MPI_COMM_NULL_DELETE_FN");
EXPORT_CALLBACK(delete_nothing, "mpi_type_null_delete_fn", "MPI_TYPE_NULL_DELETE_FN");
EXPORT_CALLBACK(delete_nothing, "mpi_win_null_delete_fn", "MPI_WIN_NULL_DELETE_FN");

/* Only ever an argument of MPI_Register_datarep. */
ROUTINE void convert_nothing(void) {}
EXPORT_CALLBACK(convert_nothing, "mpi_conversion_fn_null", "MPI_CONVERSION_FN_NULL");
EXPORT_CALLBACK(convert_nothing, "mpi_conversion_fn_null_c", "MPI_CONVERSION_FN_NULL_C");
