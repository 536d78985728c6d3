/* The adapters of generalized requests. */
#include <stdlib.h>

#include "binding.h"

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
