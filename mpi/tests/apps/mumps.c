/* MUMPS, which calls MPI from Fortran, solves Poisson's equation on a cube by factoring. */
#include <dmumps_c.h>

#include "driver.h"

enum { INITIALIZE = -1, TERMINATE = -2, ANALYSE = 1, FACTOR_AND_SOLVE = 5 };

static void run(DMUMPS_STRUC_C *mumps, int job) {
    mumps->job = job;
    dmumps_c(mumps);
    CHECK(mumps->infog[0] >= 0);
}

int main(int argc, char **argv) {
    int side = begin(argc, argv), rows = side * side * side;
    DMUMPS_STRUC_C mumps = {.par = 1, .comm_fortran = MPI_Comm_c2f(MPI_COMM_WORLD)};
    run(&mumps, INITIALIZE);
    /* No statistics. */
    mumps.icntl[2] = 0;
    if (rank == 0) {
        mumps.n = rows;
        mumps.irn = calloc(7 * rows, sizeof(int));
        mumps.jcn = calloc(7 * rows, sizeof(int));
        mumps.a = calloc(7 * rows, sizeof(double));
        mumps.rhs = calloc(rows, sizeof(double));
        for (int row = 0; row < rows; row++) {
            int entries = laplacian_row(side, row, mumps.jcn + mumps.nnz, mumps.a + mumps.nnz);
            for (; entries > 0; entries--, mumps.nnz++) {
                mumps.irn[mumps.nnz] = row + 1;
                mumps.jcn[mumps.nnz]++;
            }
        }
    }
    run(&mumps, ANALYSE);
    do {
        for (int row = 0; rank == 0 && row < rows; row++) mumps.rhs[row] = right_hand_side(side, row);
        start_solve();
        run(&mumps, FACTOR_AND_SOLVE);
    } while (solve_again());

    double squares = 0;
    for (int row = 0; rank == 0 && row < rows; row++) squares += pow(mumps.rhs[row] - solution(row), 2);
    run(&mumps, TERMINATE);
    return end("MUMPS", squares, 1e-9);
}
