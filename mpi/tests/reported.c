/* A threaded program whose report must name its own calls, and give a wait to the call waited for. */
#include <unistd.h>

#include "check.h"

int main(void) {
    MPI_Request request;
    int count, index;
    start(MPI_THREAD_MULTIPLE);
    OK(MPI_Ibarrier(MPI_COMM_WORLD, &request));
    OK(MPI_Waitsome(1, &request, &count, &index, MPI_STATUSES_IGNORE));
    if (rank == 0) sleep(2);
    OK(MPI_Ibarrier(MPI_COMM_WORLD, &request));
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    return MPI_Finalize();
}
