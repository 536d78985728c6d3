/* A program whose own data fills its address space but for the MiB that its argument gives.
 * Its calls must work or say that memory is short; a hang ends in SIGALRM. */
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "check.h"

enum { COUNT = 100000, MIB = 1 << 20 };

static void *reserve(size_t bytes) { return mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); }

int main(int argc, char **argv) {
    static int numbers[COUNT];
    CHECK(argc == 2);
    size_t spare = (size_t)atoi(argv[1]) * MIB;
    CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){2048L * MIB, 2048L * MIB}) == 0);
    start(MPI_THREAD_SINGLE);
    void *kept = reserve(spare);
    while (reserve(MIB) != MAP_FAILED) {}
    CHECK(munmap(kept, spare) == 0);
    alarm(60);

    numbers[0] = 1;
    int code = MPI_Allreduce(MPI_IN_PLACE, numbers, 10, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (code == MPI_SUCCESS) code = MPI_Bcast(numbers, COUNT, MPI_INT, 0, MPI_COMM_WORLD);
    if (code == MPI_SUCCESS) {
        CHECK(numbers[0] == size);
    } else {
        CHECK(class_of(code) == MPI_ERR_NO_MEM && mentions(code, "ulimit -v"));
    }
    MPI_Finalize();
    return 0;
}
