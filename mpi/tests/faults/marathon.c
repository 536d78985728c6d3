/* Usage: marathon CALLS
 * Mixed collectives with random delays. Every result is exact, and memory stays flat. */
#include <unistd.h>

#include "mixed.h"

enum { SMALL_BITS = 8, LARGE_BITS = 16, ALLOWED_GROWTH_KIB = 1024 };

/* Leaves out shared memory, whose size is fixed but which counts only as it is first touched. */
static long private_kib(void) {
    FILE *status = fopen("/proc/self/status", "r");
    char line[256];
    long kib = 0;
    CHECK(status);
    while (fgets(line, sizeof line, status) && sscanf(line, "RssAnon: %ld", &kib) != 1) {}
    fclose(status);
    CHECK(kib > 0);
    return kib;
}

int main(int argc, char **argv) {
    CHECK(argc == 2);
    long calls = atol(argv[1]), warm = 0, growth, most;
    start(MPI_THREAD_SINGLE);
    memset(input, 1, sizeof input);
    memset(output, 1, sizeof output);
    for (long call = 0; call < calls; call++) {
        if (call == calls / 4) warm = private_kib();
        if (draw(call, 8 + rank) % 512 == 0) usleep(of_any_scale(call + rank, 11));
        int bits = call % 64 ? SMALL_BITS : LARGE_BITS;
        OK(mixed_call(MPI_COMM_WORLD, call, COLLECTIVES, bits));
    }
    growth = private_kib() - warm;
    OK(MPI_Allreduce(&growth, &most, 1, MPI_LONG, MPI_MAX, MPI_COMM_WORLD));
    if (rank == 0) printf("%ld collectives on %d ranks; memory grew %ld KiB\n", calls, size, most);
    fflush(stdout);
    CHECK(most <= ALLOWED_GROWTH_KIB);
    OK(MPI_Finalize());
}
