/* exchange [COMMAND]: every rank sends small and large messages to every other, and checks them.
 * Between two such rounds rank 0 runs COMMAND, while all connections are up. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static int rank, ranks;

static void exchange(int count) {
    int *out = malloc(sizeof(int) * count * ranks), *in = malloc(sizeof(int) * count * ranks);
    if (!out || !in) MPI_Abort(MPI_COMM_WORLD, 2);
    for (int i = 0; i < count * ranks; i++) out[i] = i * ranks + rank;
    MPI_Alltoall(out, count, MPI_INT, in, count, MPI_INT, MPI_COMM_WORLD);
    for (int i = 0; i < count * ranks; i++)
        if (in[i] != (rank * count + i % count) * ranks + i / count) MPI_Abort(MPI_COMM_WORLD, 3);
    free(out);
    free(in);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    for (int round = 0; round < 2; round++) {
        exchange(1);
        exchange(1 << 18);
        if (round == 0 && rank == 0 && argc > 1 && system(argv[1])) MPI_Abort(MPI_COMM_WORLD, 4);
    }
    MPI_Finalize();
    if (rank == 0) printf("%d ranks exchanged\n", ranks);
    return 0;
}
