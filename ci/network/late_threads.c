/* Two ranks exchange a long message, on a provider that starts a thread for each endpoint. Every
 * thread but the program's own must then have one of ripstop's names, and block signals. */
#include <glob.h>
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define BYTES (4 << 20)

static size_t count_threads(void) {
    glob_t threads;
    if (glob("/proc/self/task/*/status", 0, NULL, &threads)) MPI_Abort(MPI_COMM_WORLD, 2);
    for (size_t i = 0; i < threads.gl_pathc; i++) {
        char line[256], name[32] = "";
        unsigned long long blocked = 0;
        int id = 0;
        FILE *status = fopen(threads.gl_pathv[i], "r");
        if (!status) continue;
        while (fgets(line, sizeof line, status)) {
            sscanf(line, "Name: %31s", name);
            sscanf(line, "Pid: %d", &id);
            sscanf(line, "SigBlk: %llx", &blocked);
        }
        fclose(status);
        if (id != getpid() && (strncmp(name, "ripstop-", 8) || !(blocked >> (SIGUSR1 - 1) & 1))) {
            fprintf(stderr, "the thread %s blocks the signals %llx\n", name, blocked);
            MPI_Abort(MPI_COMM_WORLD, 3);
        }
    }
    size_t count = threads.gl_pathc;
    globfree(&threads);
    return count;
}

int main(int argc, char **argv) {
    static char bytes[BYTES];
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    size_t before = count_threads();
    if (rank == 0) MPI_Send(bytes, BYTES, MPI_CHAR, 1, 0, MPI_COMM_WORLD);
    else MPI_Recv(bytes, BYTES, MPI_CHAR, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (count_threads() > before && rank == 0) puts("the threads that came later are ripstop's");
    MPI_Finalize();
    return 0;
}
