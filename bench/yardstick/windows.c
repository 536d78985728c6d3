/* Times one-sided operations the same way for any MPI library, and checks what they do.
 *
 *   windows OPERATION,... [MAX_BYTES]
 *
 * Prints "OPERATION BYTES MICROSECONDS" by the method of harness.h, on a window from
 * MPI_Win_allocate. In all but `fence`, rank 0 makes the operation and flushes it, under
 * MPI_Win_lock_all, while rank 1 waits in a collective. In `fence` each rank puts to the other.
 */
#include <mpi.h>
#include <stdio.h>
#include <string.h>

#include "harness.h"

static int rank;
static double *part, *ones, *fetched;
static MPI_Win window;
/* How often rank 0 has added, since the part was cleared. */
static long additions;

static void put(int n) {
    if (rank) return;
    MPI_Put(ones, n, MPI_DOUBLE, 1, 0, n, MPI_DOUBLE, window);
    MPI_Win_flush(1, window);
}

static void get(int n) {
    if (rank) return;
    MPI_Get(fetched, n, MPI_DOUBLE, 1, 0, n, MPI_DOUBLE, window);
    MPI_Win_flush(1, window);
}

static void accumulate(int n) {
    additions++;
    if (rank) return;
    MPI_Accumulate(ones, n, MPI_DOUBLE, 1, 0, n, MPI_DOUBLE, MPI_SUM, window);
    MPI_Win_flush(1, window);
}

static void fetch_and_op(int n) {
    additions += n;
    if (rank) return;
    MPI_Fetch_and_op(ones, fetched, MPI_DOUBLE, 1, 0, MPI_SUM, window);
    MPI_Win_flush(1, window);
}

static void fence(int n) {
    MPI_Put(ones, n, MPI_DOUBLE, 1 - rank, 0, n, MPI_DOUBLE, window);
    MPI_Win_fence(0, window);
}

static void measure(const char *name, void (*call)(int), int n) {
    for (int i = 0; i < n; i++) ones[i] = 1, fetched[i] = 0, part[i] = call == get;
    additions = 0;
    MPI_Barrier(MPI_COMM_WORLD);
    call == fence ? MPI_Win_fence(0, window) : MPI_Win_lock_all(0, window);
    double seconds = median_seconds(call, n);
    call == fence ? MPI_Win_fence(MPI_MODE_NOSUCCEED, window) : MPI_Win_unlock_all(window);
    MPI_Barrier(MPI_COMM_WORLD);

    const double *result = call == get ? fetched : part;
    for (int i = 0; i < n && rank == (call != get); i++) {
        if (result[i] == (additions ? additions : 1)) continue;
        fprintf(stderr, "%s of %d items left %g at %d\n", name, n, result[i], i);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    if (rank == 0) printf("%s %ld %.4f\n", name, n * 8L, seconds * 1e6);
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*call)(int);
    } operations[] = {{"put", put}, {"get", get}, {"accumulate", accumulate}, {"fetch_and_op", fetch_and_op}, {"fence", fence}};
    static const long sizes[] = {8, 64, 512, 4 << 10, 32 << 10, 256 << 10, 1 << 20, 4 << 20};
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    long most = argc > 2 ? atol(argv[2]) : 4 << 20;
    ones = malloc(most), fetched = malloc(most);
    MPI_Win_allocate(most, sizeof *part, MPI_INFO_NULL, MPI_COMM_WORLD, &part, &window);
    for (size_t o = 0; o < sizeof operations / sizeof *operations; o++) {
        if (argc > 1 && strcmp(argv[1], "all") && !strstr(argv[1], operations[o].name)) continue;
        for (size_t s = 0; s < sizeof sizes / sizeof *sizes && sizes[s] <= most; s++) {
            if (s == 0 || operations[o].call != fetch_and_op) measure(operations[o].name, operations[o].call, sizes[s] / 8);
        }
    }
    MPI_Win_free(&window);
    return MPI_Finalize();
}
