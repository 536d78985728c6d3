/* The C half of mixed.F90: a profiler that counts calls, and a user of Fortran's objects. */
#include "../check.h"

static int allreduces, attribute_reads, type_commits;

int MPI_Allreduce(const void *in, void *out, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm) {
    allreduces++;
    return PMPI_Allreduce(in, out, count, type, op, comm);
}

int MPI_Comm_get_attr(MPI_Comm comm, int key, void *value, int *flag) {
    attribute_reads++;
    return PMPI_Comm_get_attr(comm, key, value, flag);
}

/* The program commits no type, though its strided broadcast needs one. */
int MPI_Type_commit(MPI_Datatype *type) {
    type_commits++;
    return PMPI_Type_commit(type);
}

void use_from_c(MPI_Fint *op, int *key, MPI_F08_status *status, MPI_F08_status *ignored,
                MPI_Fint *duplicate) {
    int total = 0, found, count;
    MPI_Aint *value;
    MPI_Comm comm;
    MPI_Status converted;
    OK(MPI_Comm_size(MPI_COMM_WORLD, &size));
    OK(MPI_Allreduce(MPI_IN_PLACE, &total, 1, MPI_INT, MPI_Op_f2c(*op), MPI_COMM_WORLD));
    CHECK(total == size - 1);

    OK(MPI_Comm_dup(MPI_COMM_WORLD, &comm));
    OK(MPI_Comm_get_attr(comm, *key, &value, &found));
    CHECK(found && *value == 42);
    *duplicate = MPI_Comm_c2f(comm);

    OK(MPI_Status_f082c(status, &converted));
    OK(MPI_Get_count(&converted, MPI_INTEGER, &count));
    CHECK(converted.MPI_TAG == 5 && count == 4 && ignored == MPI_F08_STATUS_IGNORE);
    converted.MPI_TAG = 6;
    OK(MPI_Status_c2f08(&converted, status));
}

/* One reduction from each of Fortran's three interfaces, and one from C. */
void check_counts(void) { CHECK(allreduces == 4 && attribute_reads == 2 && type_commits == 0); }
