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
    VISIBLE __attribute__((aligned(64))) type lower##_, lower, lower##__, upper
BLOCK(struct buffers, mpipriv1, MPIPRIV1);
BLOCK(struct arrays, mpipriv2, MPIPRIV2);
BLOCK(struct arguments, mpiprivc, MPIPRIVC);
BLOCK(int, mpifcmb5, MPIFCMB5);
BLOCK(int, mpifcmb9, MPIFCMB9);
BLOCK(int, mpifcmba, MPIFCMBA);

/* In MPICH's mpi_f08 they are variables of a module. */
#define IN_MODULE(name) __mpi_f08_link_constants_MOD_mpi_##name
VISIBLE int MPIR_F08_MPI_BOTTOM, MPIR_F08_MPI_IN_PLACE, IN_MODULE(buffer_automatic);
VISIBLE MPI_Status MPIR_F08_MPI_STATUS_IGNORE_OBJ, MPIR_F08_MPI_STATUSES_IGNORE_OBJ;
VISIBLE int IN_MODULE(unweighted), IN_MODULE(weights_empty), IN_MODULE(errcodes_ignore);
VISIBLE char IN_MODULE(argv_null), IN_MODULE(argvs_null);

#define IS(address, lower, upper, member)                          \
    (address == &lower##_ member || address == &lower member ||    \
     address == &lower##__ member || address == &upper member)

void *c_buffer(void *buffer) {
    if (IS(buffer, mpipriv1, MPIPRIV1, .in_place)) return MPI_IN_PLACE;
    if (IS(buffer, mpipriv1, MPIPRIV1, .bottom)) return MPI_BOTTOM;
    if (IS(buffer, mpifcmba, MPIFCMBA, )) return MPI_BUFFER_AUTOMATIC;
    if (buffer == &MPIR_F08_MPI_IN_PLACE) return MPI_IN_PLACE;
    if (buffer == &MPIR_F08_MPI_BOTTOM) return MPI_BOTTOM;
    if (buffer == &IN_MODULE(buffer_automatic)) return MPI_BUFFER_AUTOMATIC;
    return buffer;
}

MPI_Status *c_status(MPI_Status *status) {
    if (IS(status, mpipriv1, MPIPRIV1, .status_ignore)) return MPI_STATUS_IGNORE;
    if (IS(status, mpipriv2, MPIPRIV2, .statuses_ignore)) return MPI_STATUSES_IGNORE;
    if (status == &MPIR_F08_MPI_STATUS_IGNORE_OBJ) return MPI_STATUS_IGNORE;
    if (status == &MPIR_F08_MPI_STATUSES_IGNORE_OBJ) return MPI_STATUSES_IGNORE;
    return status;
}

int *c_integers(int *weights_or_codes) {
    if (IS(weights_or_codes, mpifcmb5, MPIFCMB5, )) return MPI_UNWEIGHTED;
    if (IS(weights_or_codes, mpifcmb9, MPIFCMB9, )) return MPI_WEIGHTS_EMPTY;
    if (IS(weights_or_codes, mpipriv2, MPIPRIV2, .errcodes_ignore)) return MPI_ERRCODES_IGNORE;
    if (weights_or_codes == &IN_MODULE(unweighted)) return MPI_UNWEIGHTED;
    if (weights_or_codes == &IN_MODULE(weights_empty)) return MPI_WEIGHTS_EMPTY;
    if (weights_or_codes == &IN_MODULE(errcodes_ignore)) return MPI_ERRCODES_IGNORE;
    return weights_or_codes;
}

bool is_no_arguments(const char *text) {
    return IS(text, mpiprivc, MPIPRIVC, .argv_null) || IS(text, mpiprivc, MPIPRIVC, .argvs_null) ||
           text == &IN_MODULE(argv_null) || text == &IN_MODULE(argvs_null);
}

/* C has one variable for each, so it learns of the usual mangling only. */
__attribute__((constructor)) static void tell_c_of_ignored_statuses(void) {
    MPI_F_STATUS_IGNORE = (MPI_Fint *)&mpipriv1_.status_ignore;
    MPI_F_STATUSES_IGNORE = (MPI_Fint *)&mpipriv2_.statuses_ignore;
    MPI_F08_STATUS_IGNORE = (MPI_F08_status *)&mpipriv1_.status_ignore;
    MPI_F08_STATUSES_IGNORE = (MPI_F08_status *)&mpipriv2_.statuses_ignore;
}
