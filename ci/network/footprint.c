/* footprint [slow|death]: each rank prints how many sockets it holds, and its private KiB.
 * Before that the last rank computes while the others wait, or dies and the others recover.
 * With no argument the job only starts and finishes. */
#include <dirent.h>
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static int count_sockets(void) {
    int sockets = 0;
    struct stat status;
    DIR *files = opendir("/proc/self/fd");
    for (struct dirent *file; (file = readdir(files));)
        sockets += !fstatat(dirfd(files), file->d_name, &status, 0) && S_ISSOCK(status.st_mode);
    closedir(files);
    return sockets;
}

static long private_kib(void) {
    long kib = -1;
    char line[256];
    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status) && sscanf(line, "RssAnon: %ld", &kib) != 1) {}
    fclose(status);
    return kib;
}

int main(int argc, char **argv) {
    int rank, ranks, flag = 1;
    MPI_Comm comm = MPI_COMM_WORLD;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &ranks);
    if (argc > 1) {
        if (!strcmp(argv[1], "death")) {
            MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
            MPIX_Comm_agree(comm, &flag);
            if (rank == ranks - 1) raise(SIGKILL);
            if (MPI_Barrier(comm) == MPI_SUCCESS) MPI_Abort(comm, 2);
            MPIX_Comm_revoke(comm);
            if (MPIX_Comm_shrink(MPI_COMM_WORLD, &comm) != MPI_SUCCESS) MPI_Abort(MPI_COMM_WORLD, 3);
        } else {
            MPI_Barrier(comm);
            if (rank == ranks - 1) sleep(10);
        }
        if (MPI_Barrier(comm) != MPI_SUCCESS) MPI_Abort(comm, 4);
        printf("footprint %d %ld\n", count_sockets(), private_kib());
    }
    return MPI_Finalize();
}
