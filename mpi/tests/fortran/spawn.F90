! Commands and lists of arguments, which Fortran pads with blanks and ends with a blank one.
#include "check.inc"

program spawn
  use mpi_f08
  implicit none
  type(MPI_Comm) :: parent, children
  character(200) :: own_path
  character(12) :: lists(2, 3), heard(2)

  call MPI_Init()
  call MPI_Comm_get_parent(parent)
  if (parent /= MPI_COMM_NULL) then
    call get_command_argument(1, heard(1))
    call get_command_argument(2, heard(2))
    call MPI_Send(trim(heard(1)) // '+' // heard(2) // repeat(' ', 12), 12, MPI_CHARACTER, 0, 0, parent)
    call MPI_Comm_disconnect(parent)
  else
    call get_command_argument(0, own_path)
    lists = reshape([character(12) :: 'one', 'three', ' t w o', '', '', 'never'], [2, 3])
    call MPI_Comm_spawn(own_path, MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_SELF, children, MPI_ERRCODES_IGNORE)
    call expect(['+'])
    call MPI_Comm_spawn(own_path, lists(1, :), 1, MPI_INFO_NULL, 0, MPI_COMM_SELF, children, MPI_ERRCODES_IGNORE)
    call expect(['one+t w o'])
    call MPI_Comm_spawn_multiple(2, [own_path, own_path], lists, [1, 1], [MPI_INFO_NULL, MPI_INFO_NULL], 0, &
                                 MPI_COMM_SELF, children, MPI_ERRCODES_IGNORE)
    call expect(['one+t w o', 'three+   '])
  end if
  call MPI_Finalize()
contains
  subroutine expect(words)
    character(*), intent(in) :: words(:)
    integer :: child
    do child = 1, size(words)
      call MPI_Recv(heard(1), 12, MPI_CHARACTER, child - 1, 0, children, MPI_STATUS_IGNORE)
      CHECK(heard(1) == words(child))
    end do
    call MPI_Comm_disconnect(children)
  end subroutine
end program
