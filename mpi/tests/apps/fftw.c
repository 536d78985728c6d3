/* FFTW transforms a plane wave on a cube into one peak, after ten round trips. */
#include <complex.h>
#include <fftw3-mpi.h>

#include "driver.h"

int main(int argc, char **argv) {
    ptrdiff_t side = begin(argc, argv), planes, first, wave[] = {5, 2, 3};
    double volume = side * side * side, squares = 0;
    fftw_mpi_init();
    fftw_complex *data =
        fftw_alloc_complex(fftw_mpi_local_size_3d(side, side, side, MPI_COMM_WORLD, &planes, &first));
    fftw_plan forward = fftw_mpi_plan_dft_3d(side, side, side, data, data, MPI_COMM_WORLD,
                                             FFTW_FORWARD, FFTW_ESTIMATE);
    fftw_plan backward = fftw_mpi_plan_dft_3d(side, side, side, data, data, MPI_COMM_WORLD,
                                              FFTW_BACKWARD, FFTW_ESTIMATE);
    ptrdiff_t points = planes * side * side, offset = first * side * side;
    do {
        for (ptrdiff_t i = 0; i < points; i++) {
            ptrdiff_t x = (offset + i) / side / side, y = i / side % side, z = i % side;
            data[i] = cexp(2 * M_PI * I * ((wave[0] * x + wave[1] * y + wave[2] * z) % side) / side);
        }
        start_solve();
        for (int trip = 0; trip < 10; trip++) {
            fftw_execute(forward);
            fftw_execute(backward);
            for (ptrdiff_t i = 0; i < points; i++) data[i] /= volume;
        }
        fftw_execute(forward);
    } while (solve_again());

    ptrdiff_t peak = (wave[0] * side + wave[1]) * side + wave[2];
    for (ptrdiff_t i = 0; i < points; i++) squares += pow(cabs(data[i] / volume - (offset + i == peak)), 2);
    fftw_destroy_plan(forward);
    fftw_destroy_plan(backward);
    return end("FFTW", squares, 1e-12);
}
