treadle_module(collective SOURCES c_interface.cc kernels.cc planning.cc tensorflow_api.cc
               USES treadle_collective treadle_partition ${CMAKE_DL_LIBS})
