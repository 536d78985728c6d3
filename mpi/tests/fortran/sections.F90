! What only mpi_f08 has: sections with strides as buffers, and large counts.
#include "check.inc"

program sections
  use mpi_f08
  implicit none
  integer, asynchronous :: a(6, 5), b(6, 5)
  integer :: start(6, 5), expected(6, 5), rank, ranks, left, right, i

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)
  left = modulo(rank - 1, ranks)
  right = modulo(rank + 1, ranks)
  start = reshape([(i, i = 1, 30)], [6, 5])
  call whole_messages()
  call parts_of_sections()
  call collectives()
  call persistent_reduction()
  call one_sided()
  call other_arguments()
  call MPI_Finalize()
contains
  subroutine reset()
    a = start + 100 * rank
    b = -1
    expected = -1
  end subroutine

  subroutine whole_messages()
    type(MPI_Request) :: requests(2)
    type(MPI_Status) :: statuses(2)
    integer :: items
    call reset()
    call MPI_Irecv(b(6:1:-2, 2:5:3), 6, MPI_INTEGER, left, 1, MPI_COMM_WORLD, requests(1))
    call MPI_Isend(a(2:3, 1:5:2), 6, MPI_INTEGER, right, 1, MPI_COMM_WORLD, requests(2))
    call MPI_Waitall(2, requests, statuses)
    expected(6:1:-2, 2:5:3) = reshape(start(2:3, 1:5:2), [3, 2]) + 100 * left
    call MPI_Get_count(statuses(1), MPI_INTEGER, items)
    CHECK(all(b == expected) .and. all(requests == MPI_REQUEST_NULL))
    CHECK(items == 6 .and. statuses(1)%MPI_SOURCE == left)

    call MPI_Bcast(a(4, :), 5_MPI_COUNT_KIND, MPI_INTEGER, 0, MPI_COMM_WORLD)
    CHECK(all(a(4, :) == start(4, :)) .and. all(a(5, :) == start(5, :) + 100 * rank))
  end subroutine

  ! The rest of a section is the program's to use meanwhile.
  subroutine parts_of_sections()
    type(MPI_Request) :: request
    logical :: done
    call reset()
    call MPI_Irecv(b(1, :), 2, MPI_INTEGER, left, 2, MPI_COMM_WORLD, request)
    b(1, 5) = 77
    call MPI_Send(a(3, :), 2, MPI_INTEGER, right, 2, MPI_COMM_WORLD)
    done = .false.
    do while (.not. done)
      call MPI_Test(request, done, MPI_STATUS_IGNORE)
    end do
    expected(1, :) = [start(3, 1:2) + 100 * left, -1, -1, 77]
    CHECK(all(b == expected))
  end subroutine

  subroutine collectives()
    type(MPI_Request) :: request
    call reset()
    call MPI_Iallreduce(a(1, :), b(2:6, 3), 5, MPI_INTEGER, MPI_MAX, MPI_COMM_WORLD, request)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    expected(2:6, 3) = start(1, :) + 100 * (ranks - 1)
    call MPI_Iallgather(rank, 1, MPI_INTEGER, b(1, :), 1, MPI_INTEGER, MPI_COMM_WORLD, request)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    expected(1, :ranks) = [(i, i = 0, ranks - 1)]
    CHECK(all(b == expected))

    call MPI_Allreduce(MPI_IN_PLACE, a(::2, ::2), 9, MPI_INTEGER, MPI_MIN, MPI_COMM_WORLD)
    expected = start + 100 * rank
    expected(::2, ::2) = start(::2, ::2)
    CHECK(all(a == expected))
  end subroutine

  subroutine persistent_reduction()
    type(MPI_Request) :: request
    integer :: round
    call reset()
    call MPI_Allreduce_init(a(1, :), b(2, :), 5, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, MPI_INFO_NULL, request)
    do round = 1, 3
      a(1, :) = round * start(1, :)
      call MPI_Start(request)
      call MPI_Wait(request, MPI_STATUS_IGNORE)
      expected(2, :) = ranks * round * start(1, :)
      CHECK(all(b == expected))
    end do
    b = 0
    call MPI_Request_free(request)
    CHECK(all(b == 0))
  end subroutine

  subroutine one_sided()
    type(MPI_Win) :: window
    call reset()
    call MPI_Win_create(b, 120_MPI_ADDRESS_KIND, 4, MPI_INFO_NULL, MPI_COMM_WORLD, window)
    call MPI_Win_fence(0, window)
    call MPI_Put(a(2, :), 5, MPI_INTEGER, right, 0_MPI_ADDRESS_KIND, 5, MPI_INTEGER, window)
    call MPI_Win_fence(0, window)
    call MPI_Get_accumulate(a(3, :), 5, MPI_INTEGER, a(6, 5:1:-1), 5, MPI_INTEGER, right, 0_MPI_ADDRESS_KIND, 5, &
                            MPI_INTEGER, MPI_SUM, window)
    call MPI_Win_fence(0, window)
    expected(:5, 1) = start(2, :) + start(3, :) + 200 * left
    CHECK(all(b == expected) .and. all(a(6, 5:1:-1) == a(2, :)))
    call MPI_Win_free(window)
  end subroutine

  subroutine other_arguments()
    character(4) :: packed
    character(MPI_MAX_OBJECT_NAME) :: name
    integer(MPI_ADDRESS_KIND) :: position, first, second
    integer(MPI_COUNT_KIND) :: bytes
    type(MPI_Datatype) :: large
    integer :: length
    position = 0
    call MPI_Pack_external('external32  ', 65, 1, MPI_INTEGER, packed, 4_MPI_ADDRESS_KIND, position)
    CHECK(packed == repeat(achar(0), 3) // 'A')
    call MPI_Comm_get_name(MPI_COMM_WORLD, name, length)
    CHECK(name == 'MPI_COMM_WORLD')
    call MPI_Get_address(a(1, :), first)
    call MPI_Get_address(a(2, 1), second)
    CHECK(second - first == 4)
    call MPI_Type_contiguous(2_MPI_COUNT_KIND**33, MPI_REAL, large)
    call MPI_Type_size(large, bytes)
    CHECK(bytes == 2_8**35)
  end subroutine
end program
