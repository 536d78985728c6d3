/* What the drivers share.
 *
 *   DRIVER SIDE [SECONDS]
 *
 * With SECONDS, a driver repeats its solve for about that long, and prints the mean time of all but
 * the first, and the share of it that the ranks spent in MPI.
 */
#include <math.h>

#include "../check.h"
#include "profile.h"

static struct {
    double wanted_seconds, begun, seconds, seconds_in_mpi;
    int solves;
} timing = {.solves = -1};

static inline int begin(int argc, char **argv) {
    start(MPI_THREAD_SINGLE);
    CHECK((argc == 2 || (argc == 3 && (timing.wanted_seconds = atof(argv[2])) > 0)) && atoi(argv[1]) >= 8);
    return atoi(argv[1]);
}

static inline void start_solve(void) {
    OK(MPI_Barrier(MPI_COMM_WORLD));
    seconds_in_mpi = 0;
    timing.begun = MPI_Wtime();
}

/* Ends a solve, and says whether to make another. It lasts as long as its slowest rank. */
static inline int solve_again(void) {
    double seconds = MPI_Wtime() - timing.begun, in_mpi = seconds_in_mpi / size;
    OK(MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD));
    OK(MPI_Allreduce(MPI_IN_PLACE, &in_mpi, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD));
    if (++timing.solves > 0) timing.seconds += seconds, timing.seconds_in_mpi += in_mpi;
    return timing.seconds < timing.wanted_seconds;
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
    if (rank == 0 && timing.solves > 0)
        printf("solve: %.6f ms, %.1f %% in MPI\n", 1e3 * timing.seconds / timing.solves,
               100 * timing.seconds_in_mpi / timing.seconds);
    CHECK(sqrt(squares) < tolerance);
    return MPI_Finalize();
}
