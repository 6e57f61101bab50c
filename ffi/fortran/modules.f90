! The modules mpi and mpi_f08. generate.py writes the included files that are not in this folder.

! What both have.
module shrimpi_types
  use, intrinsic :: iso_c_binding, only: c_int
  use, intrinsic :: iso_fortran_env, only: int8, int16, int32, int64, real32, real64, real128
  implicit none
  private :: c_int, int8, int16, int32, int64, real32, real64, real128
  include 'numbers.inc'

  type, bind(C) :: MPI_Status
    integer(c_int), private :: length(2)
    integer(c_int) :: MPI_SOURCE, MPI_TAG, MPI_ERROR
  end type

  include 'types.inc'
contains
  include 'operators.inc'
end module

module shrimpi_special
  use shrimpi_types, only: MPI_STATUS_SIZE
  implicit none
  include 'special.inc'
end module

! What the library's own procedures need. A program never uses it.
module shrimpi_sections
  use, intrinsic :: iso_c_binding, only: c_int, c_int64_t, c_ptr
  use shrimpi_types
  implicit none

  integer(c_int), bind(C) :: shrimpi_true = transfer(.true., 0_c_int)

  ! Room for a struct section.
  type, bind(C) :: section
    integer(c_int64_t) :: words(34)
  end type
contains
  subroutine describe(array, description)
    type(*), dimension(..), asynchronous :: array
    type(section) :: description
    interface
      subroutine shrimpi_describe(array, description) bind(C)
        import
        type(*), dimension(..), asynchronous :: array
        type(section) :: description
      end subroutine
    end interface
    call shrimpi_describe(array, description)
  end subroutine
end module

module mpi
  use, intrinsic :: iso_c_binding, only: c_ptr
  use shrimpi_types
  use shrimpi_special
  implicit none
  private :: c_ptr
  include 'handles.inc'
  include 'plain.inc'
  include 'interfaces.inc'

  interface
    subroutine MPI_F_sync_reg(buf)
      !GCC$ ATTRIBUTES NO_ARG_CHECK :: buf
      !DEC$ ATTRIBUTES NO_ARG_CHECK :: buf
      !DIR$ IGNORE_TKR buf
      type(*), dimension(*) :: buf
    end subroutine
  end interface
end module

module mpi_f08
  use, intrinsic :: iso_c_binding, only: c_ptr
  use shrimpi_types
  use shrimpi_special, only: MPI_BOTTOM, MPI_IN_PLACE, MPI_BUFFER_AUTOMATIC, MPI_ERRCODES_IGNORE, &
    MPI_UNWEIGHTED, MPI_WEIGHTS_EMPTY, MPI_ARGV_NULL, MPI_ARGVS_NULL
  implicit none
  private :: c_ptr
  logical, parameter :: MPI_SUBARRAYS_SUPPORTED = .true., MPI_ASYNC_PROTECTS_NONBLOCKING = .true.
  type(MPI_Status), bind(C, name='shrimpi_status_ignore'), target :: MPI_STATUS_IGNORE
  type(MPI_Status), bind(C, name='shrimpi_statuses_ignore'), target :: MPI_STATUSES_IGNORE(1)
  include 'typed_handles.inc'
  include 'callbacks.inc'
  include 'generics.inc'

  interface MPI_F_sync_reg
    subroutine MPI_F_sync_reg_f08ts(buf)
      type(*), dimension(..), asynchronous :: buf
    end subroutine
  end interface
end module
