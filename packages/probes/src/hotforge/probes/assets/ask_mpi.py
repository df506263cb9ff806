"""`ask_mpi.py LIBRARY version` or `ask_mpi.py LIBRARY world`, in a process that may crash."""

import ctypes
import os
import sys

MPICH_COMM_WORLD = 0x44000000

mpi = ctypes.CDLL(sys.argv[1], ctypes.RTLD_GLOBAL)
size = ctypes.c_int()
if sys.argv[2] == "version":
    text = ctypes.create_string_buffer(1 << 16)
    mpi.MPI_Get_library_version(text, ctypes.byref(size))
    os.write(1, text.value)
else:
    world = ctypes.c_void_p(MPICH_COMM_WORLD)
    if hasattr(mpi, "ompi_mpi_comm_world"):
        world = ctypes.cast(mpi.ompi_mpi_comm_world, ctypes.c_void_p)
    mpi.MPI_Init(None, None)
    mpi.MPI_Comm_size(world, ctypes.byref(size))
    mpi.MPI_Barrier(world)
    mpi.MPI_Finalize()
    os.write(1, b"world %d\n" % size.value)
