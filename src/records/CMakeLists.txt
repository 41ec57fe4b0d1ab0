file(GLOB sources CONFIGURE_DEPENDS *.cc text/*.cc)
treadle_library(records SOURCES ${sources} USES treadle_fs dep::protozero dep::zlib)
