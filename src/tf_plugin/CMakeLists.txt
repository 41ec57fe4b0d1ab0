treadle_library(tf_plugin SOURCES operations.cc status.cc writer.cc USES treadle_fs)
treadle_module(schemes SOURCES plugin.cc USES treadle_tf_plugin ${CMAKE_DL_LIBS})
