/* Fortran's sentinels are variables in common blocks, laid out as MPICH has them, and are known by
 * their addresses. The loader merges the blocks of one name in a program and its libraries. */
#include "binding.h"

struct buffers {
    int bottom, in_place;
    MPI_Status status_ignore;
};
struct arrays {
    MPI_Status statuses_ignore;
    int errcodes_ignore;
};
struct arguments {
    char argvs_null, argv_null;
};

/* A block has a definition of its own for each mangling: were they aliases, a program's block
 * would replace only one of them. No compiler aligns a block further than this. */
#define BLOCK(type, lower, upper) \
    __attribute__((visibility("default"), aligned(64))) type lower##_, lower, lower##__, upper
BLOCK(struct buffers, mpipriv1, MPIPRIV1);
BLOCK(struct arrays, mpipriv2, MPIPRIV2);
BLOCK(struct arguments, mpiprivc, MPIPRIVC);
BLOCK(int, mpifcmb5, MPIFCMB5);
BLOCK(int, mpifcmb9, MPIFCMB9);
BLOCK(int, mpifcmba, MPIFCMBA);

#define IS(address, lower, upper, member)                          \
    (address == &lower##_ member || address == &lower member ||    \
     address == &lower##__ member || address == &upper member)

void *c_buffer(void *buffer) {
    if (IS(buffer, mpipriv1, MPIPRIV1, .in_place)) return MPI_IN_PLACE;
    if (IS(buffer, mpipriv1, MPIPRIV1, .bottom)) return MPI_BOTTOM;
    if (IS(buffer, mpifcmba, MPIFCMBA, )) return MPI_BUFFER_AUTOMATIC;
    return buffer;
}

MPI_Status *c_status(MPI_Status *status) {
    if (IS(status, mpipriv1, MPIPRIV1, .status_ignore)) return MPI_STATUS_IGNORE;
    if (IS(status, mpipriv2, MPIPRIV2, .statuses_ignore)) return MPI_STATUSES_IGNORE;
    return status;
}

int *c_integers(int *weights_or_codes) {
    if (IS(weights_or_codes, mpifcmb5, MPIFCMB5, )) return MPI_UNWEIGHTED;
    if (IS(weights_or_codes, mpifcmb9, MPIFCMB9, )) return MPI_WEIGHTS_EMPTY;
    if (IS(weights_or_codes, mpipriv2, MPIPRIV2, .errcodes_ignore)) return MPI_ERRCODES_IGNORE;
    return weights_or_codes;
}

/* C has one variable for each, so it learns of the usual mangling only. */
__attribute__((constructor)) static void tell_c_of_ignored_statuses(void) {
    MPI_F_STATUS_IGNORE = (MPI_Fint *)&mpipriv1_.status_ignore;
    MPI_F_STATUSES_IGNORE = (MPI_Fint *)&mpipriv2_.statuses_ignore;
    MPI_F08_STATUS_IGNORE = (MPI_F08_status *)&mpipriv1_.status_ignore;
    MPI_F08_STATUSES_IGNORE = (MPI_F08_status *)&mpipriv2_.statuses_ignore;
}
