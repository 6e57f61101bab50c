! The module mpi: buffers of any type and rank, sentinels, indices, strings and logicals.
program plain
  use mpi
  implicit none
  integer :: ierror, rank, size, index, requests(3), info, length, grid, datatype, dims(2), coords(2), got
  integer, volatile :: cell
  integer(MPI_ADDRESS_KIND) :: address(1)
  real :: block(2, 2, 2)
  complex :: wave
  logical :: flag, periods(2)
  character(len=12) :: text
  character(len=MPI_MAX_OBJECT_NAME) :: name

  call MPI_Init(ierror)
  call PMPI_Comm_rank(MPI_COMM_WORLD, rank, ierror)
  call MPI_Comm_size(MPI_COMM_WORLD, size, ierror)
  block = rank + 1
  wave = cmplx(rank, 2)
  call MPI_Bcast(block, 8, MPI_REAL, 0, MPI_COMM_WORLD, ierror)
  call MPI_Bcast(wave, 1, MPI_COMPLEX, 0, MPI_COMM_WORLD, ierror)
  if (any(nint(block) /= 1) .or. abs(wave - (0, 2)) > 0) error stop 'buffers'
  flag = rank == 0
  call MPI_Allreduce(MPI_IN_PLACE, flag, 1, MPI_LOGICAL, MPI_LOR, MPI_COMM_WORLD, ierror)
  if (.not. flag) error stop 'in place'

  cell = rank + 5
  call MPI_Get_address(cell, address(1), ierror)
  call MPI_Type_create_hindexed(1, [1], address, MPI_INTEGER, datatype, ierror)
  call MPI_Type_commit(datatype, ierror)
  call MPI_Bcast(MPI_BOTTOM, 1, datatype, 0, MPI_COMM_WORLD, ierror)
  if (cell /= 5) error stop 'bottom'

  requests = MPI_REQUEST_NULL
  call MPI_Irecv(got, 1, MPI_INTEGER, 0, 0, MPI_COMM_SELF, requests(3), ierror)
  call MPI_Send(rank, 1, MPI_INTEGER, 0, 0, MPI_COMM_SELF, ierror)
  call MPI_Waitany(3, requests, index, MPI_STATUS_IGNORE, ierror)
  if (index /= 3) error stop 'index'
  call MPI_Waitany(3, requests, index, MPI_STATUS_IGNORE, ierror)
  if (index /= MPI_UNDEFINED) error stop 'undefined index'

  call MPI_Info_create(info, ierror)
  call MPI_Info_set(info, '  key ', ' a b   ', ierror)
  text = repeat('x', 12)
  call MPI_Info_get(info, 'key', 12, text, flag, ierror)
  if (.not. flag .or. text /= 'a b') error stop 'strings'
  call MPI_Comm_get_name(MPI_COMM_WORLD, name, length, ierror)
  if (name /= 'MPI_COMM_WORLD' .or. length /= 14) error stop 'name'

  call MPI_Cart_create(MPI_COMM_WORLD, 2, [size, 1], [.true., .false.], .true., grid, ierror)
  call MPI_Cart_get(grid, 2, dims, periods, coords, ierror)
  if (any(periods .neqv. [.true., .false.])) error stop 'logicals'

  call MPI_Comm_set_errhandler(grid, MPI_ERRORS_RETURN, ierror)
  call MPI_Send(rank, 1, MPI_INTEGER, size, 0, grid, ierror)
  call MPI_Error_class(ierror, got, length)
  if (got /= MPI_ERR_RANK) error stop 'error'
  call MPI_Finalize(ierror)
end program
