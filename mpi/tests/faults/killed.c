/* Usage: killed SEED
 * Makes mixed calls while one rank is killed at a random moment and, for odd seeds, a second one
 * during the recovery. The rest shrink, go on, and must all have seen the same history. */
#include "death.h"

enum { CALLS_IN_A_ROUND = 6, SIZE_BITS = 18, DELAY_BITS = 14, POISON = 0x5a };

int main(int argc, char **argv) {
    CHECK(argc == 2);
    uint64_t seed = strtoull(argv[1], NULL, 10), history = 0;
    start(MPI_THREAD_SINGLE);
    int first = draw(seed, 0) % size, second = -1, left = size;
    /* The lowest rank leads an agreement, so its death is the hardest. */
    if (seed % 2 && size > 2) second = draw(seed, 1) % 2 && first ? 0 : (first + 1) % size;
    int survivors = size - 1 - (second >= 0);

    MPI_Comm team = MPI_COMM_WORLD, shrunk;
    int flag = 1;
    /* No rank dies before all have started. Those slow to leave this may already hear of it. */
    MPIX_Comm_agree(team, &flag);
    for (uint64_t round = 0;; round++) {
        int class = 0;
        for (uint64_t call = 0; call < CALLS_IN_A_ROUND && !class; call++) {
            if (rank == first && round == 0 && call == draw(seed, 2) % CALLS_IN_A_ROUND)
                die_soon(draw(seed, 3), DELAY_BITS);
            class = mixed_call(team, draw(draw(seed, 4 + round), call), KINDS, SIZE_BITS);
        }
        if (class) {
            CHECK(class == MPIX_ERR_PROC_FAILED || class == MPIX_ERR_REVOKED);
            memset(output, POISON, sizeof output);
            if (rank == second && draw(seed, 5) % 2) die_soon(draw(seed, 6), DELAY_BITS);
            OK(MPIX_Comm_revoke(team));
        }
        flag = !class;
        int agreed = class_of(MPIX_Comm_agree(team, &flag));
        CHECK(agreed == MPI_SUCCESS || agreed == MPIX_ERR_PROC_FAILED);
        history = draw(history, 2 * agreed + flag);
        if (flag && !agreed) {
            if (left == survivors) break;
            continue;
        }

        if (rank == second) die_soon(draw(seed, 6), DELAY_BITS);
        OK(MPIX_Comm_shrink(team, &shrunk));
        if (team != MPI_COMM_WORLD) OK(MPI_Comm_free(&team));
        team = shrunk;
        OK(MPI_Comm_size(team, &left));
        CHECK(left >= survivors);
        history = draw(history, left);
        /* Nothing may write to the buffer of a call that has failed. */
        for (int i = 0; class && i < MOST_ITEMS; i++) CHECK(output[i] == 0x01010101u * POISON);
    }

    uint64_t greatest;
    OK(MPI_Allreduce(&history, &greatest, 1, MPI_UINT64_T, MPI_MAX, team));
    CHECK(history == greatest && rank != first && rank != second);
    OK(MPI_Finalize());
    printf("one of %d survivors\n", survivors);
}
