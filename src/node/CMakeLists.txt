file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(treadle-node ${sources})
target_link_libraries(treadle-node PRIVATE treadle_agent treadle_coordinator treadle_local
                                           treadle_kubernetes_provisioner treadle_slurm treadle_spark
                                           treadle_yarn_provisioner)
add_dependencies(treadle-node treadle-boot treadle-gpus treadle_listen)
if(NOT TREADLE_SANITIZE)
  # It is uploaded to every cluster, and runs where there is no library at all.
  target_compile_definitions(treadle-node PRIVATE TREADLE_STATIC)
  target_link_options(treadle-node PRIVATE -static $<$<CONFIG:Release>:-s>)
  # The linker warns of getaddrinfo and dlopen in a static program; main.cc makes both safe.
endif()
install(TARGETS treadle-node DESTINATION bin COMPONENT wheel)
