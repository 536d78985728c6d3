! What the runtime still holds for a file and for standard output must survive MPI_Abort.
program last_words
  use mpi
  implicit none
  integer :: log, rank, ierror
  call MPI_Init(ierror)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierror)
  if (rank == 1) then
    open(newunit=log, file='last_words.log')
    write(log, *) 'the mesh is tangled'
    print *, 'see the log'
    call MPI_Abort(MPI_COMM_WORLD, 7, ierror)
  end if
  call MPI_Finalize(ierror)
end program
