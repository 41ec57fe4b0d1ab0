# An image has no Treadle, so a manifest carries the program that guards TensorBoard.
set(guard ${PROJECT_SOURCE_DIR}/python/treadle/_task/guarded_tensorboard.py)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${guard})
file(READ ${guard} text)
file(CONFIGURE OUTPUT guarded_tensorboard.inc CONTENT [[R"python(@text@)python"]] @ONLY)

treadle_library(render USES treadle_backend_api treadle_pack dep::yaml)
target_include_directories(treadle_render SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
