/* The predefined callbacks, by Fortran's convention, and the adapters of generalized requests.
 * Operations and error handlers need none: C passes them everything by address too. */
#include <stdlib.h>

#include "binding.h"

#define UNUSED __attribute__((unused))

ROUTINE void copy_nothing(UNUSED int *owner, UNUSED int *key, UNUSED void *state, UNUSED void *value,
                          UNUSED void *copied, int *wanted, int *ierror) {
    *wanted = false;
    *ierror = MPI_SUCCESS;
}
EXPORT_MANGLED(copy_nothing, "mpi_null_copy_fn", "MPI_NULL_COPY_FN");
EXPORT_MANGLED(copy_nothing, "mpi_comm_null_copy_fn", "MPI_COMM_NULL_COPY_FN");
EXPORT_MANGLED(copy_nothing, "mpi_type_null_copy_fn", "MPI_TYPE_NULL_COPY_FN");
EXPORT_MANGLED(copy_nothing, "mpi_win_null_copy_fn", "MPI_WIN_NULL_COPY_FN");

ROUTINE void copy_address(UNUSED int *owner, UNUSED int *key, UNUSED MPI_Aint *state,
                          MPI_Aint *value, MPI_Aint *copied, int *wanted, int *ierror) {
    *copied = *value;
    *wanted = true;
    *ierror = MPI_SUCCESS;
}
EXPORT_MANGLED(copy_address, "mpi_comm_dup_fn", "MPI_COMM_DUP_FN");
EXPORT_MANGLED(copy_address, "mpi_type_dup_fn", "MPI_TYPE_DUP_FN");
EXPORT_MANGLED(copy_address, "mpi_win_dup_fn", "MPI_WIN_DUP_FN");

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
EXPORT_MANGLED(delete_nothing, "mpi_comm_null_delete_fn", "MPI_COMM_NULL_DELETE_FN");
EXPORT_MANGLED(delete_nothing, "mpi_type_null_delete_fn", "MPI_TYPE_NULL_DELETE_FN");
EXPORT_MANGLED(delete_nothing, "mpi_win_null_delete_fn", "MPI_WIN_NULL_DELETE_FN");

/* Only ever an argument of MPI_Register_datarep. */
ROUTINE void convert_nothing(void) {}
EXPORT_MANGLED(convert_nothing, "mpi_conversion_fn_null", "MPI_CONVERSION_FN_NULL");
EXPORT_MANGLED(convert_nothing, "mpi_conversion_fn_null_c", "MPI_CONVERSION_FN_NULL_C");

struct grequest {
    void (*query)(MPI_Aint *state, MPI_Status *status, int *ierror);
    void (*release)(MPI_Aint *state, int *ierror);
    void (*cancel)(MPI_Aint *state, int *complete, int *ierror);
    MPI_Aint state;
    MPI_Aint *variable;
};

void *grequest_state(subroutine *query, subroutine *release, subroutine *cancel, MPI_Aint *state) {
    struct grequest *request = allocate(sizeof *request);
    *request = (struct grequest){query, release, cancel, *state, state};
    return request;
}

/* The state is kept by value, since the program's variable may be gone. But other libraries pass
 * the variable itself, and a callback that assigns to it counts on that. */
static void keep_state(struct grequest *request, MPI_Aint state) {
    if (state != request->state) *request->variable = request->state = state;
}

int grequest_query_fn(void *state, MPI_Status *status) {
    struct grequest *request = state;
    int code = MPI_SUCCESS;
    MPI_Aint lent = request->state;
    request->query(&lent, status, &code);
    keep_state(request, lent);
    return code;
}

int grequest_free_fn(void *state) {
    struct grequest *request = state;
    int code = MPI_SUCCESS;
    MPI_Aint lent = request->state;
    request->release(&lent, &code);
    keep_state(request, lent);
    free(request);
    return code;
}

int grequest_cancel_fn(void *state, int complete) {
    struct grequest *request = state;
    int code = MPI_SUCCESS;
    MPI_Aint lent = request->state;
    request->cancel(&lent, &complete, &code);
    keep_state(request, lent);
    return code;
}
