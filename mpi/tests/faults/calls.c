/* Each of the fault-tolerance calls, in a job whose rank 0 is killed. */
#include <signal.h>

#include "../check.h"

/* The world rank of the group's one member, or -1 if it has none. Frees the group. */
static int only_member(MPI_Group group) {
    MPI_Group world;
    int members, first = 0, found = -1;
    OK(MPI_Group_size(group, &members));
    CHECK(members <= 1);
    OK(MPI_Comm_group(MPI_COMM_WORLD, &world));
    if (members) OK(MPI_Group_translate_ranks(group, 1, &first, world, &found));
    OK(MPI_Group_free(&world));
    OK(MPI_Group_free(&group));
    return found;
}

static void notice_the_death(MPI_Comm comm) {
    MPI_Group group;
    MPI_Request requests[2];
    MPI_Status statuses[2];
    int flag = 1, values[2];
    OK(MPIX_Comm_get_failed(comm, &group));
    CHECK(only_member(group) == -1);
    OK(MPI_Irecv(&values[0], 1, MPI_INT, 0, 0, comm, &requests[0]));
    OK(MPI_Irecv(&values[1], 1, MPI_INT, MPI_ANY_SOURCE, 0, comm, &requests[1]));
    MPIX_Comm_agree(comm, &flag);
    if (rank == 0) raise(SIGKILL);

    FAILS(MPI_ERR_IN_STATUS, MPI_Waitall(2, requests, statuses));
    for (int i = 0; i < 2; i++) FAILS(MPIX_ERR_PROC_FAILED, statuses[i].MPI_ERROR);
    int code = MPI_Barrier(comm);
    CHECK(class_of(code) == MPIX_ERR_PROC_FAILED && mentions(code, "rank 0 was killed by SIGKILL"));
    FAILS(MPIX_ERR_PROC_FAILED, MPI_Probe(MPI_ANY_SOURCE, 0, comm, MPI_STATUS_IGNORE));
    FAILS(MPIX_ERR_PROC_FAILED, MPI_Send(values, 1, MPI_INT, 0, 0, comm));
    OK(MPIX_Comm_get_failed(comm, &group));
    CHECK(only_member(group) == 0);
}

static void acknowledge(MPI_Comm comm) {
    MPI_Group group;
    int flag = ~(1 << rank), count;
    FAILS(MPIX_ERR_PROC_FAILED, MPIX_Comm_agree(comm, &flag));
    CHECK(~flag == (1 << size) - 2);
    FAILS(MPI_ERR_ARG, MPIX_Comm_ack_failed(comm, -1, &count));
    OK(MPIX_Comm_ack_failed(comm, 0, &count));
    OK(MPIX_Comm_failure_get_acked(comm, &group));
    CHECK(count == 0 && only_member(group) == -1);

    OK(rank % 2 ? MPIX_Comm_ack_failed(comm, size, &count) : MPIX_Comm_failure_ack(comm));
    OK(MPIX_Comm_ack_failed(comm, 0, &count));
    OK(MPIX_Comm_failure_get_acked(comm, &group));
    CHECK(count == 1 && only_member(group) == 0);
    OK(MPI_Iprobe(MPI_ANY_SOURCE, 0, comm, &flag, MPI_STATUS_IGNORE));
    OK(MPIX_Comm_is_revoked(comm, &flag));
    CHECK(!flag);
    OK(MPIX_Comm_agree(comm, &flag));
}

static void revoke_and_shrink(MPI_Comm comm) {
    MPI_Comm shrunk;
    int flag, place, sum;
    if (rank == size - 1) OK(MPIX_Comm_revoke(comm));
    FAILS(MPIX_ERR_REVOKED, MPI_Recv(&sum, 1, MPI_INT, size - 1, 0, comm, MPI_STATUS_IGNORE));
    FAILS(MPIX_ERR_REVOKED, MPI_Bcast(&sum, 1, MPI_INT, rank, comm));
    OK(MPIX_Comm_is_revoked(comm, &flag));
    CHECK(flag);

    OK(MPIX_Comm_shrink(comm, &shrunk));
    OK(MPI_Comm_rank(shrunk, &place));
    OK(MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, shrunk));
    CHECK(place == rank - 1 && sum == size * (size - 1) / 2);
    OK(MPI_Comm_free(&shrunk));
}

int main(void) {
    start(MPI_THREAD_SINGLE);
    notice_the_death(MPI_COMM_WORLD);
    acknowledge(MPI_COMM_WORLD);
    revoke_and_shrink(MPI_COMM_WORLD);
    OK(MPI_Finalize());
    printf("one of %d survivors\n", size - 1);
}
