/* A job that does nothing. With an argument, rank 0 prints the ranks' mean peak memory in KiB. */
#include <mpi.h>
#include <stdio.h>
#include <sys/resource.h>

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    if (argc > 1) {
        struct rusage usage;
        int rank, ranks;
        long total;
        getrusage(RUSAGE_SELF, &usage);
        MPI_Comm_rank(MPI_COMM_WORLD, &rank);
        MPI_Comm_size(MPI_COMM_WORLD, &ranks);
        MPI_Reduce(&usage.ru_maxrss, &total, 1, MPI_LONG, MPI_SUM, 0, MPI_COMM_WORLD);
        if (!rank) printf("%ld\n", total / ranks);
    }
    MPI_Finalize();
    return 0;
}
