/* What the drivers share. Each takes the side of its problem as its argument. */
#include <math.h>

#include "../check.h"

static inline int begin(int argc, char **argv) {
    start(MPI_THREAD_SINGLE);
    CHECK(argc == 2 && atoi(argv[1]) >= 8);
    return atoi(argv[1]);
}

/* The solution that the linear systems are made to have. */
static inline double solution(int row) { return 1 + row % 7; }

/* A row of the Laplacian on a cube, diagonal first. Returns the number of its entries. */
static inline int laplacian_row(int side, int row, int columns[7], double values[7]) {
    int entries = 1;
    columns[0] = row;
    values[0] = 6;
    for (int step = 1; step <= side * side; step *= side) {
        int position = row / step % side;
        if (position > 0) columns[entries] = row - step, values[entries++] = -1;
        if (position < side - 1) columns[entries] = row + step, values[entries++] = -1;
    }
    return entries;
}

static inline double right_hand_side(int side, int row) {
    int columns[7];
    double values[7], sum = 0;
    for (int i = laplacian_row(side, row, columns, values); i-- > 0;)
        sum += values[i] * solution(columns[i]);
    return sum;
}

/* Checks the sum of all ranks' squared errors, in which a NaN survives, and says which MPI ran. */
static inline int end(const char *name, double squares, double tolerance) {
    char library[MPI_MAX_LIBRARY_VERSION_STRING];
    int length;
    OK(MPI_Allreduce(MPI_IN_PLACE, &squares, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD));
    OK(MPI_Get_library_version(library, &length));
    if (rank == 0)
        printf("%s: error %.1e on %d ranks of %s\n", name, sqrt(squares), size, strtok(library, " \n"));
    CHECK(sqrt(squares) < tolerance);
    return MPI_Finalize();
}
