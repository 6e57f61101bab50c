! A library that plugins.c loads twice, by two names.
integer(c_int) function count_ranks() bind(C)
  use, intrinsic :: iso_c_binding, only: c_int
  use mpi
  implicit none
  integer :: ierror
  count_ranks = 1
  call MPI_Allreduce(MPI_IN_PLACE, count_ranks, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, ierror)
end function
