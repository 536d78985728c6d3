/* A tool that defines MPI_ names sees each of the program's calls once, and none of ripstop's. */
#include "check.h"

static int allreduces, others;

int MPI_Allreduce(const void *in, void *out, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm) {
    allreduces++;
    return PMPI_Allreduce(in, out, count, type, op, comm);
}

int MPI_Barrier(MPI_Comm comm) {
    others++;
    return PMPI_Barrier(comm);
}

int MPI_Wait(MPI_Request *request, MPI_Status *status) {
    others++;
    return PMPI_Wait(request, status);
}

int MPI_Comm_free(MPI_Comm *comm) {
    others++;
    return PMPI_Comm_free(comm);
}

int main(void) {
    MPI_Comm comm;
    MPI_Request request;
    double one = 1, sum;
    start(MPI_THREAD_SINGLE);
    OK(MPI_Comm_dup(MPI_COMM_WORLD, &comm));
    OK(MPI_Allreduce(&one, &sum, 1, MPI_DOUBLE, MPI_SUM, comm));
    CHECK(allreduces == 1 && sum == size);

    OK(PMPI_Allreduce(&one, &sum, 1, MPI_DOUBLE, MPI_SUM, comm));
    OK(MPI_Allreduce_c(&one, &sum, 1, MPI_DOUBLE, MPI_SUM, comm));
    OK(MPIX_Sum_exact(&one, 1, MPI_DOUBLE, &sum, comm));
    OK(MPI_Ibarrier(comm, &request));
    OK(MPI_Waitall(1, &request, MPI_STATUSES_IGNORE));
    OK(MPI_Comm_disconnect(&comm));
    OK(MPI_Finalize());
    CHECK(allreduces == 1 && others == 0);
    return 0;
}
