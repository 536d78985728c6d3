! Fortran's types in reductions, and exact sums.
#include "check.inc"

! Reduces one MINE from each rank and compares the result with EXPECTED.
#define REDUCES(declaration, datatype, op, mine, relation, expected) \
  block; declaration :: x(3), y(3); x = mine; \
  call MPI_Allreduce(x, y, 3, datatype, op, MPI_COMM_WORLD); x = expected; \
  CHECK(all(y relation x)); end block
#define SUMS(declaration, datatype, unit) \
  REDUCES(declaration, datatype, MPI_SUM, unit * (rank + 1), ==, unit * (ranks * (ranks + 1) / 2))
#define COMBINES(declaration, datatype) \
  REDUCES(declaration, datatype, MPI_LOR, rank == 1, .eqv., .true.); \
  REDUCES(declaration, datatype, MPI_LAND, rank /= 1, .eqv., .false.)
#define LOCATES(declaration, datatype) \
  block; declaration :: x(2); x = [-abs(rank - 1), rank]; \
  call MPI_Allreduce(MPI_IN_PLACE, x, 1, datatype, MPI_MAXLOC, MPI_COMM_WORLD); \
  CHECK(all(x == [0, 1])); end block

program types
  use mpi_f08
  implicit none
  ! Too fine for C's long double on x86.
  real(16), parameter :: fine = 1 + 2.0_16**(-100)
  integer :: rank, ranks, bytes
  type(MPI_Datatype) :: matched
  real(8) :: values(3), total

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)

  SUMS(integer, MPI_INTEGER, (-70000))
  SUMS(integer(1), MPI_INTEGER1, (-3))
  SUMS(integer(2), MPI_INTEGER2, (-300))
  SUMS(integer(4), MPI_INTEGER4, (-70000))
  SUMS(integer(8), MPI_INTEGER8, (-3_8**30))
  SUMS(integer(16), MPI_INTEGER16, (-3_16**70))
  SUMS(real, MPI_REAL, 0.5)
  SUMS(real(4), MPI_REAL4, 0.5)
  SUMS(real(8), MPI_REAL8, 0.5d0)
  SUMS(double precision, MPI_DOUBLE_PRECISION, 0.5d0)
  SUMS(real(16), MPI_REAL16, fine)
  SUMS(complex, MPI_COMPLEX, cmplx(1, -2))
  SUMS(complex(4), MPI_COMPLEX8, cmplx(1, -2))
  SUMS(complex(8), MPI_COMPLEX16, cmplx(1, -2))
  SUMS(complex(8), MPI_DOUBLE_COMPLEX, cmplx(1, -2))
  SUMS(complex(16), MPI_COMPLEX32, cmplx(fine, -fine, 16))
  REDUCES(real(16), MPI_REAL16, MPI_MAX, merge(fine, 1.0_16, rank == 1), ==, fine)
  REDUCES(complex(8), MPI_DOUBLE_COMPLEX, MPI_PROD, cmplx(1, 1), ==, cmplx(1, 1)**ranks)
  COMBINES(logical, MPI_LOGICAL)
  COMBINES(logical(1), MPI_LOGICAL1)
  COMBINES(logical(2), MPI_LOGICAL2)
  COMBINES(logical(4), MPI_LOGICAL4)
  COMBINES(logical(8), MPI_LOGICAL8)
  COMBINES(logical(16), MPI_LOGICAL16)
  LOCATES(integer, MPI_2INTEGER)
  LOCATES(real, MPI_2REAL)
  LOCATES(double precision, MPI_2DOUBLE_PRECISION)

  call MPI_Sizeof(fine, bytes)
  call MPI_Type_match_size(MPI_TYPECLASS_REAL, bytes, matched)
  CHECK(matched == MPI_REAL16)
  call MPI_Type_create_f90_real(30, MPI_UNDEFINED, matched)
  SUMS(real(selected_real_kind(30)), matched, fine)

  values = [1d100, 1d0, -1d100]
  call MPIX_Sum_exact(values, 3_MPI_COUNT_KIND, MPI_DOUBLE_PRECISION, total, MPI_COMM_WORLD)
  CHECK(total == ranks)
  call MPIX_Dot_exact(values, [3d0, 2d0, 3d0], 3_MPI_COUNT_KIND, MPI_REAL8, total, MPI_COMM_WORLD)
  CHECK(total == 2 * ranks)
  call MPI_Finalize()
end program
