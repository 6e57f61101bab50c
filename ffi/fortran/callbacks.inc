! What the program's own procedures look like in mpi_f08, and the predefined ones.
  abstract interface
    subroutine MPI_User_function(invec, inoutvec, len, datatype)
      import
      type(c_ptr), value :: invec, inoutvec
      integer :: len
      type(MPI_Datatype) :: datatype
    end subroutine
    subroutine MPI_Datarep_conversion_function(userbuf, datatype, count, filebuf, position, extra_state, ierror)
      import
      type(c_ptr), value :: userbuf, filebuf
      type(MPI_Datatype) :: datatype
      integer :: count
      integer(MPI_OFFSET_KIND) :: position
      integer(MPI_ADDRESS_KIND) :: extra_state
      integer :: ierror
    end subroutine
    subroutine MPI_User_function_c(invec, inoutvec, len, datatype)
      import
      type(c_ptr), value :: invec, inoutvec
      integer(MPI_COUNT_KIND) :: len
      type(MPI_Datatype) :: datatype
    end subroutine
    subroutine MPI_Datarep_conversion_function_c(userbuf, datatype, count, filebuf, position, extra_state, ierror)
      import
      type(c_ptr), value :: userbuf, filebuf
      type(MPI_Datatype) :: datatype
      integer(MPI_COUNT_KIND) :: count
      integer(MPI_OFFSET_KIND) :: position
      integer(MPI_ADDRESS_KIND) :: extra_state
      integer :: ierror
    end subroutine
    subroutine MPI_Datarep_extent_function(datatype, extent, extra_state, ierror)
      import
      type(MPI_Datatype) :: datatype
      integer(MPI_ADDRESS_KIND) :: extent, extra_state
      integer :: ierror
    end subroutine
    subroutine MPI_Comm_copy_attr_function(old, keyval, extra_state, value_in, value_out, flag, ierror)
      import
      type(MPI_Comm) :: old
      integer :: keyval, ierror
      integer(MPI_ADDRESS_KIND) :: extra_state, value_in, value_out
      logical :: flag
    end subroutine
    subroutine MPI_Comm_delete_attr_function(object, keyval, value, extra_state, ierror)
      import
      type(MPI_Comm) :: object
      integer :: keyval, ierror
      integer(MPI_ADDRESS_KIND) :: value, extra_state
    end subroutine
    subroutine MPI_Type_copy_attr_function(old, keyval, extra_state, value_in, value_out, flag, ierror)
      import
      type(MPI_Datatype) :: old
      integer :: keyval, ierror
      integer(MPI_ADDRESS_KIND) :: extra_state, value_in, value_out
      logical :: flag
    end subroutine
    subroutine MPI_Type_delete_attr_function(object, keyval, value, extra_state, ierror)
      import
      type(MPI_Datatype) :: object
      integer :: keyval, ierror
      integer(MPI_ADDRESS_KIND) :: value, extra_state
    end subroutine
    subroutine MPI_Win_copy_attr_function(old, keyval, extra_state, value_in, value_out, flag, ierror)
      import
      type(MPI_Win) :: old
      integer :: keyval, ierror
      integer(MPI_ADDRESS_KIND) :: extra_state, value_in, value_out
      logical :: flag
    end subroutine
    subroutine MPI_Win_delete_attr_function(object, keyval, value, extra_state, ierror)
      import
      type(MPI_Win) :: object
      integer :: keyval, ierror
      integer(MPI_ADDRESS_KIND) :: value, extra_state
    end subroutine
    subroutine MPI_Comm_errhandler_function(object, code)
      import
      type(MPI_Comm) :: object
      integer :: code
    end subroutine
    subroutine MPI_Win_errhandler_function(object, code)
      import
      type(MPI_Win) :: object
      integer :: code
    end subroutine
    subroutine MPI_File_errhandler_function(object, code)
      import
      type(MPI_File) :: object
      integer :: code
    end subroutine
    subroutine MPI_Session_errhandler_function(object, code)
      import
      type(MPI_Session) :: object
      integer :: code
    end subroutine
    subroutine MPI_Grequest_query_function(extra_state, status, ierror)
      import
      integer(MPI_ADDRESS_KIND) :: extra_state
      type(MPI_Status) :: status
      integer :: ierror
    end subroutine
    subroutine MPI_Grequest_free_function(extra_state, ierror)
      import
      integer(MPI_ADDRESS_KIND) :: extra_state
      integer :: ierror
    end subroutine
    subroutine MPI_Grequest_cancel_function(extra_state, complete, ierror)
      import
      integer(MPI_ADDRESS_KIND) :: extra_state
      logical :: complete
      integer :: ierror
    end subroutine
  end interface

  procedure(MPI_Comm_copy_attr_function) :: MPI_COMM_DUP_FN, MPI_COMM_NULL_COPY_FN
  procedure(MPI_Type_copy_attr_function) :: MPI_TYPE_DUP_FN, MPI_TYPE_NULL_COPY_FN
  procedure(MPI_Win_copy_attr_function) :: MPI_WIN_DUP_FN, MPI_WIN_NULL_COPY_FN
  procedure(MPI_Comm_delete_attr_function) :: MPI_COMM_NULL_DELETE_FN
  procedure(MPI_Type_delete_attr_function) :: MPI_TYPE_NULL_DELETE_FN
  procedure(MPI_Win_delete_attr_function) :: MPI_WIN_NULL_DELETE_FN
  procedure(MPI_Datarep_conversion_function) :: MPI_CONVERSION_FN_NULL
  procedure(MPI_Datarep_conversion_function_c) :: MPI_CONVERSION_FN_NULL_C
