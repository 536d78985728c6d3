/* hypre solves Poisson's equation on a cube, by conjugate gradients with algebraic multigrid. */
#include <HYPRE.h>
#include <HYPRE_parcsr_ls.h>

#include "driver.h"

static HYPRE_IJVector new_vector(int first, int last, HYPRE_ParVector *object) {
    HYPRE_IJVector vector;
    OK(HYPRE_IJVectorCreate(MPI_COMM_WORLD, first, last, &vector));
    OK(HYPRE_IJVectorSetObjectType(vector, HYPRE_PARCSR));
    OK(HYPRE_IJVectorInitialize(vector));
    OK(HYPRE_IJVectorGetObject(vector, (void **)object));
    return vector;
}

int main(int argc, char **argv) {
    int side = begin(argc, argv);
    long rows = side * side * side;
    int first = rows * rank / size, last = rows * (rank + 1) / size - 1;
    HYPRE_IJMatrix matrix;
    HYPRE_ParCSRMatrix a;
    HYPRE_ParVector b, x;
    OK(HYPRE_Initialize());
    OK(HYPRE_IJMatrixCreate(MPI_COMM_WORLD, first, last, first, last, &matrix));
    OK(HYPRE_IJMatrixSetObjectType(matrix, HYPRE_PARCSR));
    OK(HYPRE_IJMatrixInitialize(matrix));
    HYPRE_IJVector known = new_vector(first, last, &b), unknown = new_vector(first, last, &x);
    for (int row = first; row <= last; row++) {
        int columns[7];
        double values[7], value = right_hand_side(side, row);
        int entries = laplacian_row(side, row, columns, values);
        OK(HYPRE_IJMatrixSetValues(matrix, 1, &entries, &row, columns, values));
        OK(HYPRE_IJVectorSetValues(known, 1, &row, &value));
    }
    OK(HYPRE_IJMatrixAssemble(matrix));
    OK(HYPRE_IJVectorAssemble(known));
    OK(HYPRE_IJVectorAssemble(unknown));
    OK(HYPRE_IJMatrixGetObject(matrix, (void **)&a));

    HYPRE_Solver solver, multigrid;
    OK(HYPRE_BoomerAMGCreate(&multigrid));
    OK(HYPRE_BoomerAMGSetMaxIter(multigrid, 1));
    OK(HYPRE_BoomerAMGSetTol(multigrid, 0));
    OK(HYPRE_ParCSRPCGCreate(MPI_COMM_WORLD, &solver));
    OK(HYPRE_ParCSRPCGSetTol(solver, 1e-13));
    OK(HYPRE_ParCSRPCGSetPrecond(solver, HYPRE_BoomerAMGSolve, HYPRE_BoomerAMGSetup, multigrid));
    OK(HYPRE_ParCSRPCGSetup(solver, a, b, x));
    do {
        OK(HYPRE_ParVectorSetConstantValues(x, 0));
        start_solve();
        OK(HYPRE_ParCSRPCGSolve(solver, a, b, x));
    } while (solve_again());

    double squares = 0;
    for (int row = first; row <= last; row++) {
        double value;
        OK(HYPRE_IJVectorGetValues(unknown, 1, &row, &value));
        squares += pow(value - solution(row), 2);
    }
    OK(HYPRE_Finalize());
    return end("hypre", squares, 1e-7);
}
