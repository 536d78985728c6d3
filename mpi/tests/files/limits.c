/* Usage: limits large | full
 * One call that moves more than 4 GiB; or writing to a file system of less than 16 MiB.
 */
#include "files.h"

#include <sys/resource.h>

static long peak_bytes(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss << 10;
}

/* Rank 0 has nearly all of it: in one run, and then in records between those of the other ranks. */
static void large(void) {
    long count = rank == 0 ? (1L << 29) + 1000 : 1000, *numbers = malloc(count * sizeof(long));
    MPI_Status status;
    for (long i = 0; i < count; i++) numbers[i] = i * size + rank;
    long before = peak_bytes();
    for (int is_interleaved = 0; is_interleaved < 2; is_interleaved++) {
        MPI_File file = opened("large", CREATING | TEMPORARY, "");
        MPI_Offset offset = is_interleaved || rank == 0 ? 0 : (5L << 30) + rank * 8000;
        if (is_interleaved) interleave(file, 1 << 16, rank, size);
        OK(MPI_File_write_at_all(file, offset, numbers, count, MPI_LONG, &status));
        CHECK(bytes_in(&status) == count * 8 && size_of(file) > 1L << 32);
        OK(MPI_File_read_at_all(file, offset, memset(numbers, 0, count * 8), count, MPI_LONG, &status));
        CHECK(bytes_in(&status) == count * 8);
        for (long i = 0; i < count; i++) CHECK(numbers[i] == i * size + rank);
        OK(MPI_File_close(&file));
    }
    CHECK(peak_bytes() - before < 100 << 20);
    free(numbers);
}

static void full(void) {
    static char data[16 << 20];
    MPI_File file = opened("full", CREATING | TEMPORARY, "cb_buffer_size=1048576");
    FAILS(MPI_ERR_NO_SPACE, MPI_File_preallocate(file, sizeof data));
    FAILS(MPI_ERR_NO_SPACE, MPI_File_write(file, data, sizeof data, MPI_BYTE, MPI_STATUS_IGNORE));
    OK(MPI_File_set_size(file, 0));
    interleave(file, 64, rank, size);
    FAILS(MPI_ERR_NO_SPACE, MPI_File_write_all(file, data, sizeof data, MPI_BYTE, MPI_STATUS_IGNORE));
    CHECK(mentions(MPI_ERR_NO_SPACE, "file \"full\", rank") && mentions(MPI_ERR_NO_SPACE, "No space left on device"));
    OK(MPI_File_close(&file));
}

int main(int argc, char **argv) {
    start(MPI_THREAD_SINGLE);
    CHECK(argc == 2);
    if (strcmp(argv[1], "large") == 0) large();
    else full();
    return MPI_Finalize();
}
