/* Usage: settler [fork]
 * A short job for hard surroundings. With `fork`, ranks make children between and during calls. */
#include <sys/wait.h>
#include <unistd.h>

#include "mixed.h"

/* One child scribbles on the buffers of a transfer in flight and exits as a program does, running
 * the library's handlers; another runs a command. */
static void have_children(void) {
    MPI_Request request;
    int status;
    for (int i = 0; i < MOST_ITEMS; i++) input[i] = items(0, rank, rank, i);
    OK(MPI_Iallreduce(input, output, MOST_ITEMS, MPI_UINT32_T, MPI_SUM, MPI_COMM_WORLD, &request));
    pid_t child = fork();
    if (child == 0) {
        memset(input, 0, sizeof input);
        memset(output, 0, sizeof output);
        exit(0);
    }
    CHECK(child > 0 && waitpid(child, &status, 0) == child && status == 0);
    CHECK(system("true") == 0);
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    for (int i = 0; i < MOST_ITEMS; i++) CHECK(output[i] == items(0, 0, size - 1, i));
}

int main(int argc, char **argv) {
    int forks = argc > 1 && strcmp(argv[1], "fork") == 0;
    start(MPI_THREAD_SINGLE);
    for (int call = 0; call < 40; call++) {
        if (forks && call % 20 == 0) have_children();
        OK(mixed_call(MPI_COMM_WORLD, call, KINDS, 18));
    }
    OK(MPI_Finalize());
    puts("settled");
}
