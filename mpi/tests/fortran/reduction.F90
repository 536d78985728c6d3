! Reductions with every sentinel, in the interface that INTERFACE names: 77, 90 or 2008.
! It is built twice: with LIBRARY as a shared library, and as a program that calls that too.
#if INTERFACE == 2008
#define HANDLE(kind) type(kind)
#else
#define HANDLE(kind) integer
#endif

#ifdef LIBRARY
#define CHECK(condition) if (.not. (condition)) call failed(__LINE__)
subroutine reduce_in_library()
#else
#include "check.inc"
program reduction
#endif
#if INTERFACE == 2008
  use mpi_f08
#elif INTERFACE == 90
  use mpi
#endif
  implicit none
#if INTERFACE == 77
  include 'mpif.h'
#endif
  integer :: rank, ranks, ierror, degree, ignored
  integer, volatile :: values(2)
  integer(MPI_ADDRESS_KIND) :: address(1)
  logical :: weighted, found
  HANDLE(MPI_Datatype) :: absolute
  HANDLE(MPI_Request) :: requests(1)
  HANDLE(MPI_Comm) :: ring

#ifndef LIBRARY
  call MPI_Init(ierror)
  call reduce_in_library()
#endif
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierror)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, ierror)

  values = [rank + 1, 1]
  ierror = -1
  call MPI_Allreduce(MPI_IN_PLACE, values, 2, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, ierror)
  CHECK(ierror == MPI_SUCCESS .and. all(values == [ranks * (ranks + 1) / 2, ranks]))

  values = rank
  call MPI_Iallreduce(MPI_IN_PLACE, values, 2, MPI_INTEGER, MPI_MAX, MPI_COMM_WORLD, requests(1), ierror)
  call MPI_Waitall(1, requests, MPI_STATUSES_IGNORE, ierror)
  CHECK(all(values == ranks - 1))

  call MPI_Get_address(values, address(1), ierror)
  call MPI_Type_create_hindexed(1, [2], address, MPI_INTEGER, absolute, ierror)
  call MPI_Type_commit(absolute, ierror)
  call MPI_Irecv(MPI_BOTTOM, 1, absolute, rank, 7, MPI_COMM_WORLD, requests(1), ierror)
  call MPI_Send([5, 6], 2, MPI_INTEGER, rank, 7, MPI_COMM_WORLD, ierror)
  call MPI_Wait(requests(1), MPI_STATUS_IGNORE, ierror)
  CHECK(all(values == [5, 6]))

  ! A sentinel that was taken for a status has been written to.
#if INTERFACE == 2008
  CHECK(MPI_STATUS_IGNORE%MPI_TAG == 0 .and. MPI_STATUSES_IGNORE(1)%MPI_TAG == 0)
#else
  CHECK(all(MPI_STATUS_IGNORE == 0) .and. all(MPI_STATUSES_IGNORE == 0))
#endif

  call MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, [modulo(rank - 1, ranks)], MPI_UNWEIGHTED, &
      1, [modulo(rank + 1, ranks)], MPI_UNWEIGHTED, MPI_INFO_NULL, .false., ring, ierror)
  call MPI_Dist_graph_neighbors_count(ring, degree, ignored, weighted, ierror)
  CHECK(degree == 1 .and. .not. weighted)

  ! This key has another value in MPICH's mpif.h.
  call MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, address(1), found, ierror)
  CHECK(found .and. address(1) >= 32767 .and. address(1) <= huge(0))
#ifndef LIBRARY
  call MPI_Finalize(ierror)
#endif
end
