# What only a wheel needs.

# The libraries are linked in, so their notices go with them. NOTICE says which they are.
set(notices ${SKBUILD_METADATA_DIR}/licenses/third-party)
get_property(packages GLOBAL PROPERTY TREADLE_PACKAGES)
foreach(package IN LISTS packages ITEMS libc6 libstdc++6)
  file(REAL_PATH /usr/share/doc/${package}/copyright notice)
  if(EXISTS ${notice})
    install(FILES ${notice} DESTINATION ${notices} RENAME ${package}.txt COMPONENT wheel)
  elseif(TREADLE_OLD_GLIBC)
    message(FATAL_ERROR "A release must hold ${notice}: install ${package} with its documents")
  endif()
endforeach()
foreach(licence Apache-2.0 GPL-2 GPL-3 LGPL-2.1 LGPL-3) # those notices refer to them by name
  install(FILES /usr/share/common-licenses/${licence} DESTINATION ${notices} OPTIONAL
          COMPONENT wheel)
endforeach()

# For a release, the usual objects are linked against glibc 2.28, so the linker refuses whatever
# that lacks. The static programs carry their own C library.
if(TREADLE_OLD_GLIBC)
  set(triplet ${CMAKE_SYSTEM_PROCESSOR}-conda-linux-gnu)
  set(sysroot ${TREADLE_OLD_GLIBC}/${triplet}/sysroot)
  # This machine's own unwinder calls _dl_find_object, of glibc 2.35.
  file(GLOB libgcc ${TREADLE_OLD_GLIBC}/lib/gcc/${triplet}/*)
  add_library(old_glibc OBJECT cmake/old_glibc.c)
  foreach(target treadle_cli treadle-gpus treadle_schemes_module treadle_python_module)
    target_link_options(${target} PRIVATE --sysroot=${sysroot} -B${sysroot}/usr/lib64
                        -L${sysroot}/usr/lib64 -L${sysroot}/lib64 -L${libgcc}
                        -Wl,--push-state,--no-as-needed,-lpthread,-ldl,-lrt,--pop-state)
    target_link_libraries(${target} PRIVATE old_glibc)
  endforeach()
endif()
