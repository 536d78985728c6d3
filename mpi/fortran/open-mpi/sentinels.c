/* Fortran's sentinels are known by their addresses. */
#include "binding.h"

void *c_buffer(void *buffer) {
    if (buffer == &mpi_fortran_in_place_) return MPI_IN_PLACE;
    if (buffer == &mpi_fortran_bottom_) return MPI_BOTTOM;
    return buffer;
}

MPI_Status *c_status(MPI_Status *status) {
    if (status == &mpi_fortran_status_ignore_) return MPI_STATUS_IGNORE;
    if (status == &mpi_fortran_statuses_ignore_) return MPI_STATUSES_IGNORE;
    return status;
}

int *c_integers(int *weights_or_codes) {
    if (weights_or_codes == &mpi_fortran_unweighted_) return MPI_UNWEIGHTED;
    if (weights_or_codes == &mpi_fortran_weights_empty_) return MPI_WEIGHTS_EMPTY;
    if (weights_or_codes == &mpi_fortran_errcodes_ignore_) return MPI_ERRCODES_IGNORE;
    return weights_or_codes;
}

bool is_no_arguments(const char *text) {
    return text == &mpi_fortran_argv_null_ || text == &mpi_fortran_argvs_null_;
}
