# It is preloaded into programs of any glibc or musl, so it names no library and no symbol version.
add_library(treadle_listen MODULE listen.cc)
set_target_properties(treadle_listen PROPERTIES LINK_LIBRARIES "")
target_include_directories(treadle_listen PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_compile_options(treadle_listen PRIVATE -O2 -fno-exceptions -fno-stack-protector
                                              -fno-sanitize=all -U_FORTIFY_SOURCE)
target_link_options(treadle_listen PRIVATE -nostdlib -fno-sanitize=all -s)
install(TARGETS treadle_listen DESTINATION lib COMPONENT wheel)
