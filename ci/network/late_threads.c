/* Two ranks exchange a long message, on a provider that starts a thread for each endpoint. Every
 * thread but the program's own must then have one of ripstop's names, and block signals. */
#include <glob.h>
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define BYTES (4 << 20)

/* Zero if one is a stranger. */
static size_t count_own_threads(void) {
    int strangers = 0;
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
        strangers += id != getpid() && (strncmp(name, "ripstop-", 8) || !(blocked >> (SIGUSR1 - 1) & 1));
    }
    size_t count = strangers ? 0 : threads.gl_pathc;
    globfree(&threads);
    return count;
}

/* A thread may not have run yet, and given itself its name. */
static size_t count_threads(void) {
    for (int tries = 0; tries < 1000; tries++, usleep(10000)) {
        size_t count = count_own_threads();
        if (count) return count;
    }
    fputs("a library's thread passes for one of the program's\n", stderr);
    return MPI_Abort(MPI_COMM_WORLD, 3);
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
