/* One checked allreduce of as many MiB as the argument says, for counting the bytes that it sends. */
#include <mpi.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    int rank, ranks, count = atoi(argv[1]) << 18;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    int *values = malloc((count + 1) * sizeof *values);
    for (int i = 0; i < count; i++) values[i] = i + rank;
    MPI_Allreduce(MPI_IN_PLACE, values, count, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    for (int i = 0; i < count; i++)
        if (values[i] != i * ranks + ranks * (ranks - 1) / 2) MPI_Abort(MPI_COMM_WORLD, 1);
    free(values);
    MPI_Finalize();
    return 0;
}
