file(GLOB sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX "/gssapi\\.cc$")
treadle_library(hadoop SOURCES ${sources} USES treadle_net dep::protozero dep::pugixml)
treadle_library(gssapi USES treadle_base dep::gssapi ${CMAKE_DL_LIBS} SOURCES gssapi.cc)
